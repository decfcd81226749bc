//! Made-up facts about this process and what confines it.

use crate::facts::Facts;
use crate::facts::files::Privileged;
use crate::facts::system::{
    Confinement, Identity, Isolation, Placement, Rights, SudoRules, System, Terminal,
};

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
            placement: Ok(Placement { isolation: Isolation::Private, pid: 7, depth: 0, view: None }),
            vm_guest: false,
            owns_network: true,
            processes: Ok(Default::default()),
            namespaces: Ok(Default::default()),
            seccomp: Ok(Confinement::new(true, "prctl reports a filter")),
            security_module: Ok(Confinement::new(true, "the AppArmor profile is box (enforce)")),
            limits: Ok(Vec::new()),
            rights: Ok(Default::default()),
            terminal: Ok(Terminal::Absent),
            channels: Ok(Default::default()),
        };
        Self::unobserved().with(|facts| facts.system = Ok(system))
    }

    /// As `tight`, but without no_new_privs, and with a working sudo that has these rules. There is no Unix socket.
    pub fn having_sudo(rules: SudoRules) -> Self {
        let sudo = Privileged {
            path: "/usr/bin/sudo".into(),
            mode: 0o4755,
            executable: true,
            ..Privileged::default()
        };
        let rights = Rights { rules: vec![SudoRules { tool: "sudo", ..rules }], ..Rights::default() };
        Self::tight()
            .with_identity(|who| who.no_new_privs = false)
            .with_system(|system| system.rights = Ok(rights))
            .with_walk(|walk| walk.privileged.push(sudo))
            .with(|facts| facts.unix = Ok(Default::default()))
    }

    pub fn with_identity(self, change: impl FnOnce(&mut Identity)) -> Self {
        self.with_system(|system| change(&mut system.identity))
    }

    pub fn with_isolation(self, isolation: Isolation) -> Self {
        self.with_system(|system| {
            system.placement.as_mut().expect("start from Facts::tight()").isolation = isolation;
            system.vm_guest = isolation == Isolation::Guest;
        })
    }

    pub fn with_system(self, change: impl FnOnce(&mut System)) -> Self {
        self.with(|facts| change(facts.system.as_mut().expect("start from Facts::tight()")))
    }
}
