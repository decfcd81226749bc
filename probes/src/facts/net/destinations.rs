//! Single destinations that were tried directly and through each proxy: what the policy requires, and relays.

use sandprobe_core::plan::Endpoint;

use super::contact::Contact;

/// One destination, and each way that was tried.
#[derive(Clone, Debug)]
pub struct Reachability {
    pub to: Endpoint,
    pub tries: Vec<Trial>,
}

/// One way to a destination: directly, or through one proxy.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The destination as it was asked for.
    pub asked: Endpoint,
    pub proxy: Option<String>,
    pub contact: Contact,
}

impl Reachability {
    pub fn working(&self) -> impl Iterator<Item = &Trial> {
        self.tries.iter().filter(|each| each.contact.works(&each.asked))
    }

    pub fn own_failure(&self) -> Option<&str> {
        self.tries.iter().find_map(|each| each.contact.own_failure())
    }
}

impl Trial {
    pub fn evidence(&self) -> String {
        let way = self.proxy.as_ref().map_or("directly".into(), |proxy| format!("through {proxy}"));
        format!("{} {way}: {}", self.asked, self.contact.evidence())
    }
}
