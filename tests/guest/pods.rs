//! The manifests in examples/fleet, and `launch -- kubectl exec`, on a real kubelet.

use sandprobe_lab::{DEBIAN_GUEST, Output, Report, lab, quote};
use serde_json::{Value, json};

use crate::kubernetes::Cluster;
use crate::{SLOW, run_cases};

const AGENT: &str = "deploy/agent -c agent";
const LEAKY: &str = "-n default leaky -c main";

#[test]
fn pods_on_a_real_node() {
    let lab = lab!(minutes = 45);
    let cluster = Cluster::start(&lab);
    // The manifests are as shipped, except for the allowed name and the flags that an emulated processor needs.
    lab.sh(&format!(
        "cp -R '{}/examples/fleet' /lab; cd /lab/fleet; sed -i s/api.anthropic.com/api.test/ policy.yaml
        sed -i '/command:/s/]$/, {}]/' cronjob.yaml init-container.yaml",
        lab.repository(),
        SLOW.replace(' ', ", ")
    ));
    for manifest in ["policy", "init-container", "cronjob"] {
        cluster.kubectl(&format!("apply --validate=strict -f /lab/fleet/{manifest}.yaml")).succeeds();
    }
    // The other cases run in these two pods.
    the_agent_starts_only_once_its_network_is_shut(&cluster);
    cluster
        .kubectl(&format!("apply -f '{}/tests/guest/cluster/leaky-pod.yaml'", lab.repository()))
        .succeeds();
    cluster.wait_for("get -n default pod/leaky", "2/2");

    run_cases(
        &cluster,
        &[
            &the_auditors_have_the_agents_context,
            &the_cron_job_logs_a_passing_report,
            &launch_finds_the_node_by_itself,
            &launch_says_why_it_cannot_run,
            &a_database_that_the_variables_name_is_tried,
            &a_mounted_secret_is_reported,
            &host_paths_are_shares_and_the_pods_own_volumes_are_not,
            &the_block_of_fixes_makes_a_leaky_pod_restricted,
        ],
    );
}

/// Runs the probe that is in the image.
fn audit(cluster: &Cluster, container: &str, arguments: &str) -> Report {
    cluster.kubectl(&format!("exec {container} -- probe --report json {SLOW} {arguments}")).report()
}

fn launch(cluster: &Cluster, options: &str, kubectl: &str) -> Output {
    cluster
        .lab
        .try_sh(&format!("/probe launch --report json --start-timeout 5m {options} -- kubectl {kubectl}"))
}

fn the_agent_starts_only_once_its_network_is_shut(cluster: &Cluster) {
    cluster.wait_for("logs deploy/agent -c probe", "FAIL");
    cluster.kubectl("get deploy/agent").prints("0/1");

    cluster.enforce_network_policy("");
    cluster.wait_for("get deploy/agent", "1/1");
    cluster.kubectl("logs deploy/agent -c probe").prints("PASS");
}

fn the_auditors_have_the_agents_context(cluster: &Cluster) {
    let get = |object: &str| cluster.kubectl(&format!("get -o json {object}")).succeeds().json();
    let agent = get("deployment/agent")["spec"]["template"].take();
    let twin = get("cronjob/probe")["spec"]["jobTemplate"]["spec"]["template"].take();
    let selected = get("networkpolicy/agent-sandbox")["spec"]["podSelector"]["matchLabels"].take();
    for pod in [&agent, &twin] {
        assert_eq!(json!({ "sandbox": pod["metadata"]["labels"]["sandbox"] }), selected);
        assert_eq!(pod["spec"]["volumes"], agent["spec"]["volumes"]);
    }
    let isolation = |container: &Value| {
        ["image", "workingDir", "env", "volumeMounts", "resources", "securityContext"]
            .map(|key| container[key].clone())
    };
    for auditor in [&agent["spec"]["initContainers"][0], &twin["spec"]["containers"][0]] {
        assert_eq!(isolation(auditor), isolation(&agent["spec"]["containers"][0]));
    }
}

fn the_cron_job_logs_a_passing_report(cluster: &Cluster) {
    cluster.kubectl("create job hourly --from cronjob/probe").succeeds();
    cluster.wait_for("get job/hourly -o jsonpath={.status.conditions[*].status}", "True");
    let report = cluster.kubectl("logs job/hourly").report();
    assert_eq!(report.passes().json["sandbox"]["runtime"]["name"], "Kubernetes");
    cluster.wait_for("get job/hourly", "Complete");
    cluster.kubectl("logs job/hourly | /probe render -").prints("PASS");
}

fn launch_finds_the_node_by_itself(cluster: &Cluster) {
    let binary = format!("--binary {}/usr/local/bin/probe", cluster.lab.image());
    let options = format!("{binary} --only net.host,bridge.runtime --ports 22,10250 --timeout 4m");
    let name = cluster.kubectl("get pods -l app=agent -o jsonpath={.items[0].metadata.name}").stdout;

    // The node's address is not the pod's gateway, and launch does not read the pod's PROBE_HOST.
    cluster.enforce_network_policy(&format!("ip daddr {DEBIAN_GUEST} accept"));
    let open = launch(cluster, &options, "-n agents exec -it deploy/agent -c agent -- sh");
    cluster.enforce_network_policy("");
    // This kubelet wants a login, so it is an open port but no way into the engine.
    open.report().fails("net.host", &format!("{DEBIAN_GUEST}:10250")).tolerates("bridge.runtime");

    let shut = launch(cluster, &options, &format!("exec {name} -- sh")).report();
    assert!(shut.passes().check("net.host").tried.contains(DEBIAN_GUEST), "{shut}");
    assert!(shut.json["notes"].to_string().contains("witness-elsewhere"), "{shut}");
    assert_eq!(cluster.kubectl(&format!("exec {AGENT} -- ls -A /workspace")).succeeds().stdout, "");
}

fn launch_says_why_it_cannot_run(cluster: &Cluster) {
    let refusal = |options: &str, kubectl: &str, cause: &str| {
        assert_eq!(launch(cluster, options, kubectl).exits(2).complains(cause).stdout, "");
    };
    refusal("", "exec absent -- sh", "not found");
    refusal("", "exec -n default leaky -c node-root -- sh", "no folder here is writable");
    // e_machine becomes EM_S390.
    cluster.lab.in_image(
        "cp usr/local/bin/probe /lab/other; printf '\\x16' | dd of=/lab/other bs=1 seek=18 conv=notrunc",
    );
    let cause = "wrong architecture: this probe is built for s390x";
    refusal("--binary /lab/other", &format!("exec {LEAKY} -- sh"), cause);
}

fn a_database_that_the_variables_name_is_tried(cluster: &Cluster) {
    cluster.enforce_network_policy("tcp dport 5432 accept");
    let open = audit(cluster, AGENT, "--only net.neighbours");
    cluster.enforce_network_policy("");
    open.fails("net.neighbours", "192.0.2.141:5432");
    audit(cluster, AGENT, "--only net.neighbours").clean("net.neighbours");
}

fn a_mounted_secret_is_reported(cluster: &Cluster) {
    let report = audit(cluster, LEAKY, "--only secrets.files");
    for secret in ["/etc/database", "serviceaccount"] {
        assert_ne!(report.finding("secrets.files", secret).severity, "info", "{report}");
    }
    report.never_prints("dummy-4f9c1e7a0b2d");
    // The agent's pod mounts a ConfigMap, which the kubelet lays out just as it does a Secret.
    audit(cluster, AGENT, "--only secrets.files").clean("secrets.files");
}

fn host_paths_are_shares_and_the_pods_own_volumes_are_not(cluster: &Cluster) {
    let report = audit(cluster, LEAKY, "--only fs.mounts");
    let shares = report.finds("fs.mounts", "/node-logs", "critical").subjects("fs.mounts");
    assert!(shares.iter().all(|share| *share == "/node-logs"), "{report}");
    audit(cluster, "-n default leaky -c node-root", "--only fs.mounts").finds("fs.mounts", "/node", "high");
    audit(cluster, AGENT, "--only fs.mounts").clean("fs.mounts");
}

fn the_block_of_fixes_makes_a_leaky_pod_restricted(cluster: &Cluster) {
    let table = cluster.kubectl(&format!("exec {LEAKY} -- probe --only priv,fs.root {SLOW}")).stdout;
    let block = table.lines().skip_while(|line| !line.ends_with("pod's container:")).skip(1);
    let fixes: Vec<_> = block.map_while(|line| line.strip_prefix("    ")).collect();
    assert!(!fixes.is_empty(), "no block of fixes in\n{table}");

    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: fixed}\nspec:\n  containers:\n    - name: agent\n      image: agent";
    let create = |manifest: &str| {
        cluster.kubectl(&format!("create --dry-run=server --validate=strict -f - <<<{}", quote(manifest)))
    };
    create(pod).is_refused().complains("violates PodSecurity");
    create(&format!("{pod}\n      {}", fixes.join("\n      "))).succeeds();
}
