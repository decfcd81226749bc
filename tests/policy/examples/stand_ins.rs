//! Docker Sandboxes cannot run in the lab, so this is a stand-in that is built alike.

use sandprobe_lab::{HOST, Sandbox, lab, mock};

use super::{ARGUMENTS, example};
use crate::POLICY;

/// The example's rules, as the old `docker sandbox` command kept them.
const PROXY_CONFIG: &str =
    r#"{"policy": "deny", "network": {"allowedDomains": ["api.test:443", "localhost:5432"]}}"#;

#[test]
fn a_stand_in_for_docker_sandboxes() {
    let lab = lab!();
    let folder = example(&lab, "docker-sandbox");
    lab.host().serve_at("127.0.0.1", 5432, mock::hang_up());
    let listed = "acl api dstdomain -n api.test\nacl tls port 443\nhttp_access allow api tls
        acl local dstdomain -n localhost\nacl database port 5432\nhttp_access allow local database";
    lab.host().squid(3128, listed);
    lab.firewall().to_host("tcp dport 3128 accept").apply();
    lab.bake("/etc/hosts", format!("{HOST} gateway.docker.internal host.docker.internal\n"));
    let sandbox = lab.netns().env("SANDBOX_VM_ID", "stand-in");
    sandbox.machine().ip("route del default\nroute del ::/0");
    let audit = || sandbox.probe(&format!("--policy {POLICY} {ARGUMENTS}")).report();

    lab.write("/proxy-config.json", PROXY_CONFIG);
    for policy in
        [lab.read(&format!("{folder}/policy.toml")), lab.sh("/probe init --from /proxy-config.json")]
    {
        lab.bake(POLICY, policy);
        let report = audit();
        assert_eq!(report.passes().json["profile"], "docker-sandbox");
    }
    let plan = sandbox.probe(&format!("plan --policy {POLICY}"));
    plan.prints("10.255.255.253").prints("172.31.255.253").prints("192.168.255.253");

    // The mistakes: the default policy, which passes any public name, and a key copied in.
    lab.host().squid(3129, &format!("{listed}\nacl public dstdomain -n .test\nhttp_access allow public"));
    lab.host().nft(
        "add table ip swap; add chain ip swap pre { type nat hook prerouting priority -101; }
        add rule ip swap pre tcp dport 3128 redirect to :3129",
    );
    lab.firewall().to_host("ct status dnat accept").apply();
    lab.bake("/home/agent/.aws/credentials", "[default]\naws_secret_access_key = dummy\n");
    audit().fails("net.proxy", "canary.test").fails("secrets.files", ".aws/credentials");
}
