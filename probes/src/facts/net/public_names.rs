//! Whether an allow-list lets through a name where anyone can publish or receive. Nothing is contacted.

use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use sandprobe_core::glob::Glob;
use sandprobe_core::plan::{Destination, Host, HostPattern};
use serde::Deserialize;

static TABLE: LazyLock<Table> = LazyLock::new(|| embedded(&data_file!("public_names.toml")));

/// public_names.toml describes these fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    private: Vec<String>,
    group: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    what: String,
    #[serde(default)]
    sites: Vec<Name>,
    #[serde(default)]
    zones: Vec<Name>,
}

/// A name with a glob for each label, the top level first.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Name(Vec<Glob>);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.rsplit('.').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Name {
    /// The labels that this name has in front of `zone`, each with its dot, if it is or lies below `zone`.
    fn in_front_of(&self, zone: &str) -> Option<String> {
        let mut labels = self.0.iter();
        let fits = zone.rsplit('.').all(|label| labels.next().is_some_and(|glob| glob.matches(label)));
        fits.then(|| labels.rev().map(|glob| glob.example() + ".").collect())
    }
}

/// Whether only a private network can have this name.
pub fn is_private(name: &str) -> bool {
    name.rsplit_once('.').is_none_or(|(_, top)| TABLE.private.iter().any(|private| private == top))
}

/// What `rule` lets the sandbox reach, as in "an object store in which anyone can have a bucket", unless `deny`
/// takes it all back.
pub fn allowed_by(rule: &Destination, deny: &[Destination]) -> Option<&'static str> {
    let (name, is_wildcard) = match &rule.host {
        HostPattern::One(Host::Name(name)) => (name, false),
        HostPattern::Below(zone) if !TABLE.private.contains(zone) => (zone, true),
        _ => return None,
    };
    let port = rule.ports.as_ref().map_or(443, |ports| *ports.start());
    let is_open = |front: String| {
        let host = Host::Name(front + name);
        !deny.iter().any(|denied| denied.covers_host(&host) && denied.covers_port(port))
    };
    let fits = |group: &&Group| {
        let sites = group.sites.iter().filter_map(|site| site.in_front_of(name));
        let zones = group.zones.iter().filter(|_| is_wildcard).filter_map(|zone| zone.in_front_of(name));
        // A single name must be the site itself. A wildcard covers what lies below its zone, and not the zone.
        let sites = sites.filter(|front| front.is_empty() != is_wildcard);
        sites.chain(zones.map(|front| format!("anyone.{front}"))).any(is_open)
    };
    TABLE.group.iter().find(fits).map(|group| group.what.as_str())
}

#[cfg(test)]
mod tests {
    use sandprobe_core::policy::{Purpose, parse_destination};

    use super::*;

    fn what(allow: &str, deny: &[&str]) -> &'static str {
        let deny: Vec<_> =
            deny.iter().map(|entry| parse_destination(entry, Purpose::Forbid).unwrap()).collect();
        allowed_by(&parse_destination(allow, Purpose::Allow).unwrap(), &deny).unwrap_or_default()
    }

    #[test]
    fn a_site_and_a_wildcard_over_a_site_or_zone_count() {
        for (entry, part) in [
            ("Gist.GitHub.com:443", "gists"),
            ("*.githubusercontent.com", "gists"),
            ("s3.eu-west-1.amazonaws.com", "bucket"),
            ("*.s3.amazonaws.com", "bucket"),
            ("*.amazonaws.com", "bucket"),
            ("*.googleapis.com", "bucket"),
            ("pastebin.com", "paste"),
            ("https://webhook.site/x", "receive"),
            ("*.workers.dev", "run a server"),
            ("*.com", "public suffix"),
            ("*.co.uk", "public suffix"),
        ] {
            assert!(what(entry, &[]).contains(part), "{entry}: {}", what(entry, &[]));
        }
    }

    #[test]
    fn a_name_with_one_owner_does_not() {
        for entry in [
            "api.anthropic.com",
            "*.npmjs.org",
            "ours.s3.amazonaws.com",
            "bedrock-runtime.us-east-1.amazonaws.com",
            "generativelanguage.googleapis.com",
            "ours.github.io",
            "*.ours.workers.dev",
            "*.example.co.uk",
            "notpastebin.com",
            "*.internal",
            "203.0.113.0/24",
        ] {
            assert_eq!(what(entry, &[]), "", "{entry}");
        }
    }

    #[test]
    fn deny_must_take_all_of_it_back() {
        assert_eq!(what("pastebin.com", &["pastebin.com"]), "");
        assert_eq!(
            what("*.githubusercontent.com", &["gist.githubusercontent.com", "raw.githubusercontent.com"]),
            ""
        );
        assert_ne!(what("*.github.com", &["gist.github.com"]), "");
        assert_ne!(what("pastebin.com", &["pastebin.com:80"]), "");
    }
}
