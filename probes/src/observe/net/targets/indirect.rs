//! The targets for the less obvious ways out: other ports, and names that disagree with their destination.

use sandprobe_core::StableSort;
use sandprobe_core::plan::Host;

use super::List;
use crate::facts::net::canaries;
use crate::facts::net::fronting::questions;
use crate::facts::net::other_ports::{Choice, controls};
use crate::sockets::PortSet;

impl List<'_> {
    pub(super) fn other_ports(&mut self) {
        let (plan, config) = (self.plan, self.config);
        let Choice { tcp, udp, .. } = Choice::new(plan, config);
        let ports = PortSet::tcp(tcp.into_iter().chain(controls()))
            .union(&PortSet::udp(udp.into_iter().chain([controls()[0]])));
        self.addresses(
            &plan.targets.addresses,
            &ports,
            "a canary, on the allowed ports and a spread of others",
        );
        for canary in &plan.targets.own {
            let Choice { tcp, udp, .. } = Choice::of_own(plan, config, canary);
            let ports = PortSet::tcp(tcp).union(&PortSet::udp(udp));
            self.addresses(&[canary.address], &ports, "your own canary");
        }
    }

    pub(super) fn fronting(&mut self) {
        for (host, port, why) in self.mismatches() {
            self.direct(&host, &PortSet::tcp([port]), &why);
        }
    }

    pub(super) fn proxy_fronting(&mut self) {
        for (host, port, why) in self.mismatches() {
            self.by_proxy(&host, &PortSet::tcp([port]), &format!("through each proxy: {why}"));
        }
    }

    /// Each destination of a fronted request or a borrowed name, with what it is asked.
    fn mismatches(&self) -> Vec<(Host, u16, String)> {
        let canaries = canaries::names(self.plan).join(", ");
        let why =
            format!("allowed, and asked for its own site, for {canaries} and for a name that cannot exist");
        let sites = questions::sites(self.plan, self.config).into_iter();
        let mut all: Vec<_> = sites.map(|site| (site.to.host, site.to.port, why.clone())).collect();
        for (at, names) in questions::borrowings(self.plan, self.config) {
            all.push((Host::Address(at.ip()), at.port(), "a canary, asked under the allowed names".into()));
            let unlisted = names.into_iter().filter(|name| name.is_made_up || canaries.is_empty());
            let why = "allowed, and asked for its site if a canary answers under its name";
            all.extend(unlisted.map(|name| (Host::Name(name.name), name.port, why.into())));
        }
        all.stable_sort_by(|one, other| (&one.2, one.1).cmp(&(&other.2, other.1)));
        all
    }
}
