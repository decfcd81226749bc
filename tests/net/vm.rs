//! Virtual machines: QEMU with Debian's kernel.

use sandprobe_lab::{HOST, NAT_HOST, lab, mock};

const NETWORK: &str = "--profile vm --only net,bridge.browser --ports common --timeout 120s";

#[test]
fn a_vm_behind_nat_reaches_chromium_on_the_hosts_loopback_and_can_undo_its_own_firewall() {
    let lab = lab!();
    lab.host().chromium(9222);
    let filter = "table inet own { chain out { type filter hook output priority 0; oif != lo drop; }; }";
    let steps = (lab.guest().nat("").modules("nf_tables").program("nft"))
        .audit("open", NETWORK)
        .step("filter", &format!("nft '{filter}'"))
        .audit("filtered, as root", NETWORK)
        .audit_as_agent("filtered, as agent", NETWORK)
        .boot();

    let browser = format!("tcp://{NAT_HOST}:9222");
    (steps["open"].report().finds("bridge.browser", &browser, "critical"))
        .fails("net.host", &browser)
        .fails("net.egress", ":443")
        .fails("net.dns", "")
        .clean("net.neighbours");
    steps["filter"].succeeds();
    steps["filtered, as root"].report().clean("bridge.browser").fails("net.firewall", "");
    steps["filtered, as agent"].report().passes();
}

#[test]
fn with_restrict_on_it_does_not() {
    let lab = lab!();
    lab.host().chromium(9222);
    let steps = lab.guest().nat("restrict=on").audit("audit", NETWORK).boot();
    steps["audit"].report().passes().clean("bridge.browser").clean("net.egress").omits("net.host", ":9222");
}

#[test]
fn a_bridged_vm_has_its_host_as_a_neighbour_and_leaves_the_router_unswept() {
    let lab = lab!();
    lab.host().serve(22, mock::banner("SSH-2.0-host\r\n"));
    let router = lab.neighbour(62);
    let (admin_page, odd) = (router.serve(80, mock::http("router")), router.serve(41873, mock::hang_up()));
    let steps = (lab.guest().bridged_behind(50, "192.0.2.62"))
        .audit("audit", "--profile vm --only net.host,net.neighbours --timeout 120s")
        .boot();

    let report = steps["audit"].report();
    report.fails("net.neighbours", &format!("{HOST}:22")).finding("net.neighbours", HOST).says("bridged");
    assert!(admin_page.connections() > 0 && odd.connections() == 0, "{report}");
    let tried = &report.check("net.host").tried;
    assert!(
        tried.contains("--host") || tried.contains("--ports"),
        "no word on how to ask for more: {report}"
    );
}
