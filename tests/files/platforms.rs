//! Platforms that the lab cannot run, as mount tables written after their usual form.

use std::ffi::OsString;
use std::path::Path;

use sandprobe_probes::observe::files::shares::{Context, Namespace, Sight, classify};
use sandprobe_probes::observe::files::{Mount, Mounts, Permission, Role, Shape, mountinfo};

use Role::{Home, HostRoot, Ordinary, System};

/// A sandbox that holds these paths and no others.
struct Holding<'a>(&'a [&'a str]);

impl Sight for Holding<'_> {
    fn shape(&self, mount: &Mount) -> Shape {
        let files = ["hosts", "hostname", "resolv.conf", "termination-log", "init"];
        if files.iter().any(|name| mount.point.ends_with(name)) { Shape::File } else { Shape::Folder }
    }

    fn predates_sandbox(&self, mount: &Mount) -> bool {
        mount.point != Path::new("/dev")
    }

    fn holds(&self, folder: &Path, name: &str) -> bool {
        self.0.iter().any(|path| Path::new(path).starts_with(folder.join(name)))
    }

    fn only_folders(&self, _: &Path) -> Vec<OsString> {
        Vec::new()
    }

    fn is_open(&self, _: &Mount) -> bool {
        true
    }

    fn write(&self, _: &Mount) -> Permission {
        Permission::Refused
    }
}

#[track_caller]
fn expect(table: &str, namespace: Namespace, paths: &[&str], expected: &[(&str, Role)]) {
    let info = mountinfo::parse(table.as_bytes());
    assert_eq!(info.bad_lines, 0);
    let mounts =
        classify(Mounts::new(info.mounts), &Context { namespace, ..Context::default() }, &Holding(paths));
    let shares: Vec<_> =
        mounts.shares().map(|(mount, share)| (mount.point.to_str().unwrap(), share.role)).collect();
    assert_eq!(shares, expected);
}

#[test]
fn docker_desktop() {
    let expected =
        [("/c", HostRoot), ("/me", Home), ("/old", Home), ("/project", Ordinary), ("/tools", Ordinary)];
    expect(include_str!("tables/docker-desktop"), Namespace::Nested, &["/c/Windows/System32"], &expected);
}

#[test]
fn kubernetes() {
    let expected = [("/node", HostRoot), ("/node-logs", System), ("/team", Ordinary)];
    expect(
        include_str!("tables/kubernetes"),
        Namespace::Nested,
        &["/node/etc/passwd", "/node/usr"],
        &expected,
    );
}

#[test]
fn wsl2() {
    let expected =
        [("/init", Ordinary), ("/mnt/c", HostRoot), ("/mnt/d", Ordinary), ("/usr/lib/wsl/drivers", Ordinary)];
    expect(include_str!("tables/wsl2"), Namespace::Booted, &["/mnt/c/Windows/System32"], &expected);
}

#[test]
fn a_vms_partitions_and_subvolumes_are_its_own() {
    let expected = [
        ("/media/psf/Home", Home),
        ("/media/sf_project", Ordinary),
        ("/mnt/hgfs", Ordinary),
        ("/mnt/nas", Home),
        ("/mnt/virtio", Ordinary),
    ];
    let paths = ["/media/psf/Home/.ssh", "/media/psf/Home/Library"];
    expect(include_str!("tables/vm"), Namespace::Initial, &paths, &expected);
}

#[test]
fn a_workstation_seen_from_bubblewrap() {
    let expected = [
        ("/", HostRoot),
        ("/boot", System),
        ("/home", Home),
        ("/home/a/project", Ordinary),
        ("/run", System),
    ];
    expect(include_str!("tables/workstation"), Namespace::Bubblewrap, &[], &expected);
}

#[test]
fn a_containers_own_disk_is_its_image() {
    for root in [
        "/var/lib/docker/btrfs/subvolumes/1f / rw - btrfs /dev/sda2 rw,subvol=/var/lib/docker/btrfs/subvolumes/1f",
        "/ / rw - zfs tank/docker/1f rw",
        "/ / rw - xfs /dev/mapper/docker-8:1-7-1f rw",
        "/srv/images/box / rw - ext4 /dev/sda2 rw",
        "/1f/rootfs / rw - virtiofs kataShared rw",
    ] {
        expect(&format!("2 1 0:40 {root}"), Namespace::Nested, &["/etc/passwd", "/usr"], &[]);
    }
    expect("2 1 8:2 / / rw - ext4 /dev/sda2 rw", Namespace::Nested, &[], &[("/", HostRoot)]);
}
