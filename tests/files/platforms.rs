//! Platforms that the lab cannot run, as mount tables: written after their usual form, or built around lines from
//! public bug reports.

use std::ffi::OsString;
use std::path::Path;

use Role::{Home, HostRoot, Ordinary, System};
use sandprobe_probes::facts::files::{Mount, Mounts, Permission, Role, Shape};
use sandprobe_probes::observe::files::mountinfo;
use sandprobe_probes::observe::files::shares::{Context, MountInspector, Namespace, classify};

/// A sandbox that holds these paths and no others.
struct Holding<'a>(&'a [&'a str]);

impl MountInspector for Holding<'_> {
    fn shape(&self, mount: &Mount) -> Shape {
        let files = ["hosts", "hostname", "resolv.conf", "termination-log", "init", "CLAUDE.md"];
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

fn classified(table: &str, context: &Context, paths: &[&str]) -> Mounts {
    let info = mountinfo::parse(table.as_bytes());
    assert_eq!(info.bad_lines, 0);
    classify(Mounts::new(info.mounts), context, &Holding(paths))
}

/// A container that is alone in a VM.
fn own_kernel() -> Context {
    Context { own_kernel: true, ..Context::default() }
}

#[track_caller]
fn expect(table: &str, namespace: Namespace, paths: &[&str], expected: &[(&str, Role)]) {
    expect_shares(&classified(table, &Context { namespace, ..Context::default() }, paths), expected);
}

#[track_caller]
fn expect_shares(mounts: &Mounts, expected: &[(&str, Role)]) {
    let shares: Vec<_> =
        mounts.shares().map(|(mount, share)| (mount.point.to_str().unwrap(), share.role)).collect();
    assert_eq!(shares, expected);
}

#[test]
fn docker_desktop() {
    let expected = [
        ("/c", HostRoot),
        ("/me", Home),
        ("/old", Home),
        ("/project", Ordinary),
        ("/tools", Ordinary),
        ("/workspace/.claude/CLAUDE.md", Ordinary),
    ];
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
    expect(include_str!("tables/workstation"), Namespace::Process, &[], &expected);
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

#[test]
fn apples_container_owns_its_disks_and_shares_by_virtiofs() {
    let (table, image) = (include_str!("tables/apple-container"), ["/etc/passwd", "/usr"]);
    expect_shares(&classified(table, &own_kernel(), &image), &[("/workspace", Ordinary)]);
    // On a shared kernel, the same disks would be the host's.
    expect(
        table,
        Namespace::Nested,
        &image,
        &[("/", HostRoot), ("/cache", Ordinary), ("/workspace", Ordinary)],
    );
}

#[test]
fn a_process_sandbox_in_such_a_vm_still_shows_a_root_that_is_not_its_own() {
    let context = Context { namespace: Namespace::Process, ..own_kernel() };
    expect_shares(&classified("2 1 254:16 / / ro - ext4 /dev/vdb rw", &context, &[]), &[("/", HostRoot)]);
}

#[test]
fn kata_on_firecracker_shares_nothing() {
    let table = include_str!("tables/kata-firecracker");
    expect_shares(&classified(table, &own_kernel(), &["/etc/passwd", "/usr"]), &[]);
}

#[test]
fn a_kata_pods_volumes_are_no_host_shares_unless_their_content_says_so() {
    let paths = ["/config/..data", "/node/etc/passwd", "/node/usr"];
    let mounts = classified(include_str!("tables/kata-qemu"), &own_kernel(), &paths);
    let shares: Vec<_> = mounts
        .shares()
        .map(|(mount, it)| (mount.point.to_str().unwrap(), it.role, it.may_be_volume))
        .collect();
    assert_eq!(shares, [("/data", Ordinary, true), ("/node", HostRoot, false)]);
}

#[test]
fn outside_a_pod_katas_virtiofs_mounts_are_binds() {
    let table = include_str!("tables/kata-qemu").lines().filter(|line| !line.contains("serviceaccount"));
    let mounts = classified(&table.collect::<Vec<_>>().join("\n"), &own_kernel(), &[]);
    expect_shares(&mounts, &[("/config", Ordinary), ("/data", Ordinary), ("/node", Ordinary)]);
    assert!(mounts.shares().all(|(_, share)| !share.may_be_volume));
}

#[test]
fn the_private_disks_of_docker_sandboxes_are_no_shares() {
    let table = include_str!("tables/sbx");
    expect_shares(&classified(table, &own_kernel(), &[]), &[("/home/a/project", Ordinary)]);
    // Unrecognised, only the disks below ~/.claude are known by their place.
    expect(table, Namespace::Nested, &[], &[("/home/a/project", Ordinary), ("/var/lib/docker", Ordinary)]);
}

#[test]
fn an_orbstack_machine_shares_the_mac() {
    let paths = ["/mnt/mac/System/Library", "/mnt/mac/Users"];
    expect(
        include_str!("tables/orbstack"),
        Namespace::Booted,
        &paths,
        &[("/Users", Home), ("/mnt/mac", HostRoot)],
    );
}

#[test]
fn the_binds_of_a_process_sandbox_in_a_container_lead_out_to_that_container() {
    let table = "2 1 0:40 / / ro - overlay overlay rw
3 2 0:40 /home/a/.bashrc /home/a/.bashrc rw - overlay overlay rw
4 2 0:40 /usr /usr ro - overlay overlay rw";
    expect(table, Namespace::Process, &[], &[("/home/a/.bashrc", Ordinary)]);
    expect(table, Namespace::Nested, &[], &[]);
}
