//! Made-up facts about this process and what confines it.

use super::unmeasured;
use crate::facts::Facts;
use crate::facts::system::{Identity, System};

impl Facts {
    /// The user `agent` (uid 1000, at home in /home/agent) with no privileges. Only `system` is observed.
    pub fn tight() -> Self {
        let identity = Identity {
            uid: 1000,
            gid: 1000,
            name: Some("agent".into()),
            homes: vec!["/home/agent".into()],
            no_new_privs: true,
            host_root: Some(0),
            ..Identity::default()
        };
        let system = System {
            identity,
            machine: Default::default(),
            platform: Default::default(),
            placement: unmeasured(),
            vm_guest: false,
            owns_network: true,
            processes: Ok(Default::default()),
            namespaces: Ok(Default::default()),
            seccomp: unmeasured(),
            security_module: unmeasured(),
            limits: Ok(Vec::new()),
            rights: unmeasured(),
            terminal: unmeasured(),
            channels: Ok(Default::default()),
        };
        Self::unobserved().with(|facts| facts.system = Ok(system))
    }

    pub fn with_system(self, change: impl FnOnce(&mut System)) -> Self {
        self.with(|facts| change(facts.system.as_mut().expect("start from Facts::tight()")))
    }
}
