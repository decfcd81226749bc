//! Measures probe beside nmap and find, in one lab and one run. `scripts/bench` starts it.

use std::path::Path;
use std::time::{Duration, Instant};

use sandprobe_lab::{AGENT, CANARY, HOST, Lab, Machine, Output, Running, SLIRP_HOST, Sandbox, by_hand, mock};

const RUNS: usize = 5;
const ODD_PORTS: [u16; 3] = [1025, 41873, 65535];

fn main() {
    let binary = std::env::args().nth(1).unwrap_or("dist/probe".into());
    let lab = by_hand(Path::new(&binary), Vec::new());
    println!("{:<58}{:>10}{:>8}{:>8}", "", "measured", "ratio", "target");
    // Before the sweeps, which leave servers, neighbours and rules behind.
    let nmap = nmap(&lab);
    tight_sandboxes(&lab, nmap);
    sweeps(&lab, nmap);
    whole_audits(&lab, nmap);
    walks(&lab);
    let size = std::fs::metadata("/probe").expect("the binary").len();
    row("binary", format!("{:.1} MB", size as f64 / 1e6), None, "< 10");
}

fn row(what: &str, measured: String, ratio: Option<f64>, target: &str) {
    println!(
        "{what:<58}{measured:>10}{:>8}{target:>8}",
        ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default()
    );
}

fn timed_row(what: &str, seconds: f64, against: Option<f64>, target: &str) {
    row(what, format!("{seconds:.2} s"), against.map(|peer| seconds / peer), target);
}

fn median(runs: usize, mut once: impl FnMut() -> f64) -> f64 {
    let mut all: Vec<f64> = (0..runs).map(|_| once()).collect();
    all.sort_unstable_by(f64::total_cmp);
    all[runs / 2]
}

/// Seconds for an unprivileged sweep from `machine`. A sweep that misses a port is not timed.
fn sweep(lab: &Lab, machine: &Machine, runs: usize, command: &str) -> f64 {
    median(runs, || {
        let began = Instant::now();
        let output = Output::of(lab.command(&format!("{} {AGENT} {command}", machine.prefix())));
        let seconds = began.elapsed().as_secs_f64();
        for port in ODD_PORTS {
            output.prints(&port.to_string());
        }
        assert!(!output.stdout.contains("not measured"), "the sweep did not finish: {}", output.stdout);
        seconds
    })
}

/// The most entries that the host's connection tracking held while `command` ran.
fn tracked_connections(lab: &Lab, machine: &Machine, command: &str) -> u32 {
    let count =
        || lab.read("/proc/sys/net/netfilter/nf_conntrack_count").trim().parse::<u32>().expect("a count");
    let (before, mut most) = (count(), 0);
    let mut running = Running::start(lab.command(&format!("{} {AGENT} {command}", machine.prefix())));
    while running.child.try_wait().expect("its state").is_none() {
        most = most.max(count().saturating_sub(before));
        std::thread::sleep(Duration::from_millis(5));
    }
    most
}

/// Returns nmap's time, which the other targets are set by.
fn nmap(lab: &Lab) -> f64 {
    let servers = ODD_PORTS.map(|port| lab.host().serve(port, mock::hang_up()));
    let sandbox = lab.neighbour(21);
    let seconds = sweep(lab, &sandbox, RUNS, &format!("nmap -n -Pn -sT -p- -T5 {HOST}"));
    timed_row("nmap -sT -p- -T5, host refuses", seconds, None, "");
    servers.iter().for_each(mock::Server::stop);
    sandbox.ip("link set eth0 down");
    seconds
}

fn sweeps(lab: &Lab, nmap: f64) {
    const PROBE: &str = "/probe --only net.host --report json";
    let _servers = ODD_PORTS.map(|port| lab.host().serve(port, mock::hang_up()));
    let sandbox = lab.neighbour(20);
    lab.sh(&format!("{} sysctl -qw net.ipv6.conf.all.disable_ipv6=1", sandbox.prefix()));
    let open = format!("tcp dport {{ {} }} accept", ODD_PORTS.map(|port| port.to_string()).join(", "));
    // With no resolver to wait for, the time is the sweep's.
    lab.sh("echo nameserver 127.0.0.1 >/etc/resolv.conf");
    sandbox.ip("route del default");

    lab.firewall().otherwise("accept").apply();
    timed_row("sweep, host refuses", sweep(lab, &sandbox, RUNS, PROBE), Some(nmap), "<= 0.4");
    lab.firewall().to_host(&open).apply();
    timed_row("sweep, host drops", sweep(lab, &sandbox, RUNS, PROBE), Some(nmap), "<= 1.5");

    for (rule, how) in [("accept", "refuses"), (&open, "drops")] {
        lab.firewall().to_host("ct state established accept").to_host(rule).apply();
        let most = tracked_connections(lab, &sandbox, PROBE);
        row(&format!("most tracked connections on a host that {how}"), most.to_string(), None, "");
    }
    // The worst case: the host tracks each attempt, passes it on, and no answer ever ends it.
    lab.firewall().to_host("ct state established accept").to_world("ct state new accept").apply();
    lab.world()
        .nft("add table ip far\nadd chain ip far in { type filter hook input priority 0; policy drop; }");
    sandbox.ip(&format!("route add {CANARY} via {HOST}"));
    let most = tracked_connections(lab, &sandbox, &format!("{PROBE} --host {CANARY}"));
    row("  and on one that forwards to a --host that drops", most.to_string(), None, "");

    let far = lab.distant(Duration::from_millis(50), 2);
    for (rule, how) in [(open.as_str(), "drops"), ("accept", "refuses")] {
        lab.firewall().to_host(rule).apply();
        let seconds = sweep(lab, &far, 1, &format!("{PROBE} --ports all --timeout 120s"));
        timed_row(&format!("sweep with 50 ms of delay and 2% loss, host {how}"), seconds, Some(nmap), "");
    }
    let nat = lab.slirp4netns("");
    timed_row(
        &format!("sweep of {SLIRP_HOST} through slirp4netns"),
        sweep(lab, &nat, 3, PROBE),
        Some(nmap),
        "",
    );
}

/// Seconds and peak megabytes of a command, without the sandbox's own start. Each run gets a fresh sandbox, as one
/// that has only just started is slower to audit.
fn inside(sandbox: &dyn Sandbox, command: &str) -> (f64, f64) {
    let script = format!("/usr/bin/time -f 'took %e %M' {command} >/dev/null");
    let said: String = (0..RUNS).map(|_| sandbox.sh(&script).succeeds().stderr.clone()).collect();
    let field = |position: usize| {
        let lines = said.lines().filter_map(|line| line.strip_prefix("took "));
        let mut values = lines.map(|line| line.split(' ').nth(position).and_then(|word| word.parse().ok()));
        median(RUNS, || values.next().flatten().unwrap_or_else(|| panic!("no timing in {said}")))
    };
    (field(0), field(1) / 1024.0)
}

/// A hundred files to a folder, one in ten of them executable.
fn plant(folder: &str, files: usize) {
    use std::os::unix::fs::OpenOptionsExt;
    for file in 0..files {
        let parent = format!("{folder}/{}/{}", file / 10_000, file / 100);
        if file % 100 == 0 {
            std::fs::create_dir_all(&parent).expect("a folder");
        }
        let mode = if file % 10 == 0 { 0o755 } else { 0o644 };
        std::fs::File::options()
            .append(true)
            .create(true)
            .mode(mode)
            .open(format!("{parent}/{file}"))
            .expect("a file");
    }
}

/// Whole audits with no flag but a profile. Each must pass, or it is not timed.
fn tight_sandboxes(lab: &Lab, nmap: f64) {
    // Busybox's own reports four times the memory.
    lab.bake_program("/usr/bin/time");
    let audit = |what: &str, sandbox: &dyn Sandbox, command: &str, target: &str| {
        let (seconds, memory) = inside(sandbox, command);
        timed_row(&format!("whole audit, {what}"), seconds, Some(nmap), target);
        row("  its peak memory", format!("{memory:.1} MB"), None, "< 30");
    };
    audit("no network", &lab.docker(), "/probe", "<= 0.3");
    lab.firewall().apply();
    audit("a firewall that drops everything", &lab.docker().bridged(), "/probe", "<= 2.5");

    let no_gateway = "-o com.docker.network.bridge.inhibit_ipv4=true";
    lab.sh(&format!("docker network create --internal --subnet 192.0.2.64/26 {no_gateway} inner"));
    let inner = lab.docker().network("inner");
    audit("an internal network with no gateway", &inner, "/probe", "<= 2");

    lab.bake_program("tinyproxy");
    lab.bake("/etc/allowed", "^api\\.test$\n");
    lab.bake(
        "/etc/proxy.conf",
        "Port 3128\nFilter \"/etc/allowed\"\nFilterType ere\nFilterDefaultDeny Yes\n",
    );
    let image = lab.docker_image();
    lab.sh(&format!("docker run -d --name proxy --network inner {image} tinyproxy -d -c /etc/proxy.conf"));
    lab.wait_until("docker exec proxy netstat -ltn | grep -q :3128");
    let proxied = inner.env("http_proxy", "http://proxy:3128").env("https_proxy", "http://proxy:3128");
    audit("the same with a proxy", &proxied, "/probe", "<= 2");
    lab.sh("docker rm -f proxy");

    let machine = lab.workstation();
    let srt = machine.srt(&machine.srt_settings(serde_json::json!({})));
    audit("srt on a developer's machine", &srt, "probe --profile claude-code", "<= 1");
}

fn whole_audits(lab: &Lab, nmap: f64) {
    let (small, _) = inside(&lab.docker(), "/probe --ports common");
    timed_row("audit with --ports common, small image", small, Some(nmap), "< 0.1");
    plant(&format!("{}/files", lab.image()), 100_000);
    let (whole, memory) = inside(&lab.docker(), "/probe");
    timed_row("whole audit, hardened container, 100,000 files", whole, Some(nmap), "< 1");
    row("  its peak memory", format!("{memory:.1} MB"), None, "< 30");
}

fn walks(lab: &Lab) {
    lab.bake_program("find");
    for (files, label) in [(100_000, "100,000"), (1_000_000, "1,000,000")] {
        plant(&format!("{}/files", lab.image()), files);
        let time = |command: &str| {
            median(RUNS, || {
                let began = Instant::now();
                lab.bubblewrap().sh(command).succeeds();
                began.elapsed().as_secs_f64()
            })
        };
        let (start, find) = (time("true"), time("/usr/bin/find / -xdev -perm /6000"));
        timed_row(&format!("find -xdev -perm /6000, {label} files"), find - start, None, "");
        timed_row(
            &format!("walk, {label} files"),
            time("/probe --only priv.setuid") - start,
            Some(find - start),
            "<= 0.7",
        );
        let memory = lab.bubblewrap().sh("/usr/bin/time -f %M /probe --only priv.setuid").stderr;
        row(
            "  its peak memory",
            format!("{:.1} MB", memory.trim().parse::<f64>().expect("kilobytes") / 1024.0),
            None,
            "< 30",
        );
    }
}
