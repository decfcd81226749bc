//! The host's nftables firewall.

use crate::Lab;

/// Stops all that sandboxes send to or through the host, but what its rules accept.
#[must_use = "a firewall does nothing until it is applied"]
pub struct Firewall<'lab> {
    lab: &'lab Lab,
    to_host: String,
    to_world: String,
    otherwise: String,
}

impl Lab {
    pub fn firewall(&self) -> Firewall<'_> {
        Firewall { lab: self, to_host: String::new(), to_world: String::new(), otherwise: "drop".into() }
    }
}

impl Firewall<'_> {
    /// Adds an nftables rule for packets to the host, such as `tcp dport 5432 accept`.
    pub fn to_host(mut self, rule: &str) -> Self {
        self.to_host += &format!("{rule}\n");
        self
    }

    /// Adds a rule for packets that the host would forward.
    pub fn to_world(mut self, rule: &str) -> Self {
        self.to_world += &format!("{rule}\n");
        self
    }

    /// What happens to the rest, in place of `drop`.
    pub fn otherwise(mut self, verdict: &str) -> Self {
        self.otherwise = verdict.into();
        self
    }

    /// Replaces the firewall that was there. Machines on one bridge still reach each other.
    #[track_caller]
    pub fn apply(self) {
        let Self { lab, to_host, to_world, otherwise } = self;
        lab.host().nft(&format!(
            r#"add table inet lab
            delete table inet lab
            table inet lab {{
                chain input {{
                    type filter hook input priority -1
                    iifname {{ "lo", "uplink" }} accept
                    icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
                    {to_host}
                    {otherwise}
                }}
                chain forward {{
                    type filter hook forward priority -1
                    oifname != "uplink" accept
                    {to_world}
                    {otherwise}
                }}
            }}"#
        ));
    }
}
