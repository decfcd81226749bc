//! The visible processes, which of them are the sandbox's, and the sockets that they hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use sandprobe_core::data_file;
use serde::Deserialize;

use crate::facts::Unmeasured;
use crate::facts::net::owner::Owner;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProcessNames {
    pub pod_holders: Vec<String>,
    pub activators: Vec<String>,
    pub relays: Vec<String>,
    pub engines: Vec<String>,
    pub engine_interfaces: Vec<String>,
}

impl ProcessNames {
    pub fn is_activator(&self, name: &str) -> bool {
        self.activators.iter().any(|each| each == name)
    }

    pub fn is_relay(&self, name: &str) -> bool {
        self.relays.iter().any(|each| each == name)
    }
}

pub static NAMES: LazyLock<ProcessNames> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("processes.toml")));

#[derive(Clone, Debug, Default)]
pub struct Processes {
    /// Why the list is not complete, if it is not.
    pub incomplete: Option<Unmeasured>,
    pub by_pid: BTreeMap<u32, Process>,
    /// The lowest pid in the sandbox that holds each socket, by inode.
    pub sockets: HashMap<u64, u32>,
    /// Whether every socket of this kernel is the sandbox's.
    pub whole_kernel: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub name: String,
    pub inside: bool,
    pub parent: u32,
    pub uids: Vec<u32>,
    pub descriptors_hidden: bool,
}

impl Processes {
    /// Who holds the socket with this inode, which the kernel lists under this uid.
    pub fn owner(&self, inode: u64, uid: Option<u32>) -> Owner {
        if let Some(process) = self.seen_holding(inode) {
            return Owner::Process(process.name.clone());
        }
        if self.whole_kernel {
            return self
                .hidden_relay(uid)
                .map_or(Owner::Unnamed, |relay| Owner::HiddenRelay(relay.name.clone()));
        }
        self.unreadable(uid)
            .next()
            .map_or_else(|| self.not_held(), |process| Owner::Probably(process.name.clone()))
    }

    /// A relay that could hold a socket of this uid unseen. It is evidence only if the user's other processes can be
    /// seen not to hold it. Root's are not, as an sshd of root's runs nearly everywhere.
    fn hidden_relay(&self, uid: Option<u32>) -> Option<&Process> {
        let uid = uid.filter(|&uid| uid != 0)?;
        let sees_others =
            self.inside().any(|process| !process.descriptors_hidden && process.uids.contains(&uid));
        self.unreadable(Some(uid)).find(|process| sees_others && NAMES.is_relay(&process.name))
    }

    /// The owner of a socket that no listed process of the sandbox can hold.
    pub fn not_held(&self) -> Owner {
        self.incomplete.clone().map_or(Owner::Outside("no process of the sandbox holds it"), Owner::Unknown)
    }

    /// The processes of this sandbox and uid that could hold a socket unseen.
    pub fn unreadable(&self, uid: Option<u32>) -> impl Iterator<Item = &Process> {
        self.inside().filter(move |process| {
            process.descriptors_hidden && uid.is_none_or(|uid| process.uids.contains(&uid))
        })
    }

    /// The process of this sandbox among whose descriptors the socket was seen.
    pub fn seen_holding(&self, inode: u64) -> Option<&Process> {
        self.get(*self.sockets.get(&inode)?)
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Process)> {
        self.by_pid.iter().map(|(&pid, process)| (pid, process))
    }

    pub fn inside(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values().filter(|process| process.inside)
    }

    /// Marks the descendants of the sandbox's processes as inside, even if they have another root, as a browser's
    /// helpers do.
    pub fn adopt_descendants(&mut self) {
        let has_ancestor_inside = |process: &Process| {
            // Drops no work: this ends a loop, and a process that is not adopted is reported as another's.
            std::iter::successors(Some(process), |process| self.get(process.parent))
                .take(64)
                .any(|each| each.inside)
        };
        let adopted: Vec<_> =
            self.all().filter(|(_, process)| has_ancestor_inside(process)).map(|(pid, _)| pid).collect();
        for pid in adopted {
            self.by_pid.entry(pid).and_modify(|process| process.inside = true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(name: &str, inside: bool, parent: u32, uid: u32, descriptors_hidden: bool) -> Process {
        Process { name: name.into(), inside, parent, uids: vec![uid; 4], descriptors_hidden }
    }

    #[test]
    fn only_a_process_inside_accounts_for_a_socket() {
        let by_pid = [
            (1, process("init", false, 0, 0, true)),
            (7, process("vite", true, 1, 1000, false)),
            (8, process("postgres", true, 1, 70, true)),
        ];
        let processes =
            Processes { by_pid: by_pid.into(), sockets: [(500, 7)].into(), ..Processes::default() };
        assert_eq!(processes.owner(500, Some(1000)), Owner::Process("vite".into()));
        assert_eq!(processes.owner(501, Some(70)), Owner::Probably("postgres".into()));
        assert!(matches!(processes.owner(502, Some(1000)), Owner::Outside(_)));
        assert!(matches!(processes.owner(503, Some(0)), Owner::Outside(_)));
        let guest = Processes { whole_kernel: true, ..processes };
        assert!(guest.owner(503, Some(0)).is_inside());
    }

    #[test]
    fn the_owner_is_unknown_if_the_list_of_processes_was_cut_short() {
        let why = Unmeasured::new("out of time");
        let owner = Processes { incomplete: Some(why.clone()), ..Processes::default() }.owner(500, Some(0));
        assert!(!owner.is_inside() && !owner.server(|_| false).is_inside());
        assert_eq!(owner, Owner::Unknown(why));
    }

    #[test]
    fn a_port_that_sshd_may_forward_into_a_vm_is_not_taken_for_a_service_of_the_vm() {
        let by_pid = [
            (1, process("sshd", true, 0, 0, true)),
            (7, process("sshd", true, 1, 1000, true)),
            (8, process("node", true, 7, 1000, false)),
            (9, process("sshd", true, 1, 1001, true)),
        ];
        let guest = Processes {
            by_pid: by_pid.into(),
            sockets: [(500, 8)].into(),
            whole_kernel: true,
            incomplete: None,
        };
        let runs_inside =
            |inode, uid| guest.owner(inode, Some(uid)).server(|name| NAMES.is_relay(name)).is_inside();
        assert!(!runs_inside(501, 1000));
        assert!(runs_inside(500, 1000) && runs_inside(502, 0) && runs_inside(503, 1001));
    }

    #[test]
    fn descendants_are_inside_and_a_loop_of_parents_ends() {
        let by_pid = [
            (2, process("grandchild", false, 9, 0, false)),
            (3, process("loop", false, 3, 0, false)),
            (7, process("shell", true, 3, 0, false)),
            (9, process("child", false, 7, 0, false)),
        ];
        let mut processes = Processes { by_pid: by_pid.into(), ..Processes::default() };
        processes.adopt_descendants();
        let names: Vec<_> = processes.inside().map(|process| process.name.as_str()).collect();
        assert_eq!(names, ["grandchild", "shell", "child"]);
    }
}
