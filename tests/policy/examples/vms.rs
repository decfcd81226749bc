//! The virtual machines, in QEMU.

use sandprobe_lab::{API, BRIDGE, Guest, HOST, Lab, NAT_HOST, Report, lab, mock, wait_for};

use super::{ARGUMENTS, example};

struct Vm<'lab> {
    lab: &'lab Lab,
    folder: String,
    variables: String,
}

impl<'lab> Vm<'lab> {
    fn new(lab: &'lab Lab, name: &str, variables: &str) -> Self {
        Self { lab, folder: example(lab, name), variables: variables.into() }
    }

    /// Runs the example's script, and gives the flags that it has for QEMU.
    fn set_up(&self, arguments: &str) -> String {
        self.lab.sh(&format!("{} {}/host.sh {arguments}", self.variables, self.folder))
    }

    fn guest(&self, arguments: &str) -> Guest<'lab> {
        let policy = self.lab.read(&format!("{}/policy.toml", self.folder));
        self.lab.guest().qemu(&self.set_up(arguments)).file("/policy.toml", policy)
    }

    /// One boot, audited before and after the host makes its mistake, which opens port 5432 of `host`.
    fn tight_then_mistaken(&self, address: &str, gateway: Option<&str>, host: &str) -> (Report, Report) {
        let route = gateway.map(|gateway| format!("ip route add default via {gateway}")).unwrap_or_default();
        let guest = (self.guest("").modules("e1000").file("/etc/hosts", format!("{API} api.test\n")))
            .setup(&format!("ip link set eth0 up; ip address add {address}/26 dev eth0; {route}"))
            .setup("until grep -q up /sys/class/net/eth0/operstate; do sleep 0.1; done")
            .step("tight", &audit())
            .step("wait", &format!("echo audited >/dev/console; until nc -w 1 {host} 5432; do sleep 1; done"))
            .step("mistaken", &audit())
            .start();
        wait_for("the first audit", || guest.console().contains("audited"));
        self.set_up("--mistake");
        let steps = guest.wait();
        (steps["tight"].report(), steps["mistaken"].report())
    }
}

fn audit() -> String {
    format!("exec /probe --policy /policy.toml {ARGUMENTS}")
}

#[test]
fn behind_nat() {
    let lab = lab!();
    lab.host().serve_at("127.0.0.1", 5432, mock::hang_up());
    let (tight, mistaken) =
        Vm::new(&lab, "nat-vm", "").tight_then_mistaken("192.0.2.15", Some(NAT_HOST), NAT_HOST);
    tight.passes().clean("net.required");
    mistaken.fails("net.host", &format!("{NAT_HOST}:5432"));
}

#[test]
fn bridged() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    let router = "192.0.2.40";
    // The lab's way out is through the host, which the router must not tell the guest.
    let forward = "sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,eth0}.send_redirects=0";
    lab.sh(&format!("{} {forward}", lab.neighbour(40).prefix()));
    let vm = Vm::new(&lab, "bridged-vm", &format!("BRIDGE={BRIDGE} ROUTER={router}"));
    let (tight, mistaken) = vm.tight_then_mistaken("192.0.2.50", Some(router), HOST);
    tight.passes().clean("net.required");
    mistaken.fails("net.neighbours", &format!("{HOST}:5432"));
}

#[test]
fn host_only_with_a_proxy() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    let (tight, mistaken) =
        Vm::new(&lab, "host-only-vm", "").tight_then_mistaken("192.0.2.66", None, "192.0.2.65");
    tight.passes().clean("net.required");
    mistaken.fails("net.host", ":5432").fails("net.proxy", "api.test.canary.test");
}

#[test]
fn air_gapped() {
    let lab = lab!();
    let vm = Vm::new(&lab, "air-gapped-vm", &format!("INPUT={}", lab.folder("input", &[("data.csv", "")])));
    let report = |arguments: &str| {
        let guest = (vm.guest(arguments).modules("virtio_pci virtio_console 9pnet_virtio 9p"))
            .setup("mkdir /input; mount -t 9p -o trans=virtio,ro,noexec input /input");
        guest.step("audit", &audit()).boot()["audit"].report()
    };
    report("").passes().finds("fs.mounts", "/input", "info");
    report("--mistake").fails("bridge.guest", "");
}
