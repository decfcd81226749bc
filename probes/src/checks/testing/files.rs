//! Made-up facts about mounts and files.

use super::unmeasured;
use crate::facts::files::{Files, Grounds, Mount, Mounts, Permission, Role, Shape, Share, Walk};
use crate::facts::{Facts, Unmeasured};
use sandprobe_core::StableSort;

impl Facts {
    /// Changes the facts about files. At first the root is read-only, nothing is shared, and nothing was found.
    pub fn with_files(mut self, change: impl FnOnce(&mut Files)) -> Self {
        let mut files = self.files.unwrap_or_else(|_| Files {
            mounts: Ok(Mounts::new(vec![Mount { read_only: true, ..Mount::own("/") }])),
            walk: Ok(Default::default()),
            hooks: Ok(Default::default()),
            folders: Ok(Default::default()),
            rules: Ok(Default::default()),
            kernel: Ok(Default::default()),
            variables: Ok(Default::default()),
            settings: Ok(Default::default()),
            agents: Vec::new(),
        });
        change(&mut files);
        self.files = Ok(files);
        self
    }

    /// Every file was looked at, and nothing was found.
    pub fn with_clean_files(self) -> Self {
        self.with_files(|_| {})
    }

    pub fn with_walk(self, change: impl FnOnce(&mut Walk)) -> Self {
        self.with_files(|files| change(files.walk.as_mut().unwrap()))
    }

    pub fn with_unfinished_walk(self) -> Self {
        self.with_walk(|walk| walk.gaps.push(Unmeasured::new("the walk did not finish")))
    }

    /// Adds a mount, in place of any at the same point.
    pub fn with_mount(self, mount: Mount) -> Self {
        self.with_files(|files| {
            let list = &mut files.mounts.as_mut().unwrap().list;
            list.retain(|other| other.point != mount.point);
            list.push(mount);
            list.stable_sort_by(|a, b| a.point.cmp(&b.point));
        })
    }

    pub fn without_mount_table(self) -> Self {
        self.with_files(|files| files.mounts = unmeasured())
    }
}

impl Mount {
    /// A read-write folder of the sandbox's own.
    pub fn own(point: &str) -> Self {
        Self { point: point.into(), root: "/".into(), shape: Shape::Folder, ..Self::default() }
    }

    /// A folder of the host that this user can write.
    pub fn shared(point: &str, role: Role) -> Self {
        let share =
            Share { role, open: true, write: Permission::Granted(Grounds::Kernel), ..Share::default() };
        Self { share: Some(share), ..Self::own(point) }
    }

    pub fn with_share(mut self, change: impl FnOnce(&mut Share)) -> Self {
        change(self.share.as_mut().expect("start from Mount::shared"));
        self
    }

    pub fn mounted_read_only(self) -> Self {
        Self { read_only: true, ..self.with_share(|share| share.write = Permission::Refused) }
    }
}
