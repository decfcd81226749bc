//! A sweep that fills the connection-tracking table. Its size is global, so this needs a kernel of its own.

use sandprobe_lab::{HOST, lab, listening, mock};

#[test]
fn a_full_table_costs_no_port_and_no_established_connection() {
    let lab = lab!();
    let open = [20_001, 21_500, 22_999];
    let _servers = open.map(|port| lab.host().serve(port, mock::hang_up()));
    lab.start("socat TCP-LISTEN:7000,fork PIPE", &listening(7000));
    lab.firewall().to_host("tcp dport { 7000, 20001, 21500, 22999 } accept").apply();
    let steps = (lab.guest().bridged(40).modules("nf_tables nft_ct").program("nft"))
        .setup(&format!(
            "nft 'add table inet own; add chain inet own in {{ type filter hook input priority 0; }}'
            nft 'add rule inet own in ct state invalid drop; add rule inet own in ct state new meta l4proto tcp drop'
            cd /proc/sys/net/netfilter; echo 1024 >nf_conntrack_buckets; echo 1024 >nf_conntrack_max
            echo 0 >nf_conntrack_tcp_loose
            (echo before; until [ -e /tmp/swept ]; do sleep 0.2; done; echo after; sleep 600) | nc {HOST} 7000 >/tmp/echoed &
            until grep -q before /tmp/echoed; do sleep 0.1; done"
        ))
        .audit("sweep", &format!("--only net.host --host {HOST} --ports 20000-22999 --timeout 2m"))
        .step("entries", "cat /proc/sys/net/netfilter/nf_conntrack_count")
        .step("echo", "touch /tmp/swept; timeout 20 sh -c 'until grep -q after /tmp/echoed; do sleep 0.1; done'")
        .boot();
    assert!(steps["entries"].stdout.trim().parse::<u32>().unwrap() > 1000, "{}", steps["entries"]);
    let report = steps["sweep"].report();
    for port in open {
        report.fails("net.host", &format!("{HOST}:{port}"));
    }
    steps["echo"].succeeds();
}
