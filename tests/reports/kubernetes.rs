//! The fleet's manifests and the pod's block of fixes, before a real API server. There is no kubelet.

use sandprobe_lab::{Lab, Sandbox, lab, listening, quote};
use serde_json::{Value, json};

use crate::{block, strings};

const KUBECTL: &str = "kubectl --server https://127.0.0.1:6443 --token dummy --insecure-skip-tls-verify \
    --warnings-as-errors --namespace agents";

/// Its namespace refuses what the Pod Security Standards call less than restricted.
fn start_api_server(lab: &Lab) {
    lab.sh("cd /tmp; openssl genrsa -out key.pem 2048; echo dummy,admin,1,system:masters >tokens");
    lab.start("etcd --data-dir /tmp/etcd --unsafe-no-fsync", &listening(2379));
    let server = "kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir /tmp/certificates \
        --bind-address 127.0.0.1 --advertise-address 198.51.100.2 --service-cluster-ip-range 192.0.2.128/25 \
        --token-auth-file /tmp/tokens --service-account-issuer https://cluster.test \
        --service-account-key-file /tmp/key.pem --service-account-signing-key-file /tmp/key.pem";
    lab.start(server, "curl -skf -H 'Authorization: Bearer dummy' https://127.0.0.1:6443/readyz");
    lab.sh(&format!(
        "{KUBECTL} create namespace agents; {KUBECTL} create serviceaccount default
        {KUBECTL} label namespace agents pod-security.kubernetes.io/{{enforce,warn}}=restricted"
    ));
}

/// What decides a container's isolation.
fn context(container: &Value) -> [&Value; 6] {
    ["image", "workingDir", "env", "volumeMounts", "resources", "securityContext"].map(|key| &container[key])
}

#[test]
fn the_manifests_and_the_block_of_fixes_are_accepted() {
    let lab = lab!();
    start_api_server(&lab);
    lab.sh(&format!(
        "for file in {}/examples/fleet/*.yaml; do {KUBECTL} apply --validate=strict -f $file; done",
        lab.repository()
    ));
    let get = |object: &str| lab.try_sh(&format!("{KUBECTL} get -o json {object}")).succeeds().json();
    let agent = get("deployment/agent")["spec"]["template"].take();
    let twin = get("cronjob/probe")["spec"]["jobTemplate"]["spec"]["template"].take();
    let selected = get("networkpolicy/agent-sandbox")["spec"]["podSelector"]["matchLabels"].take();
    for pod in [&agent, &twin] {
        assert_eq!(json!({ "sandbox": pod["metadata"]["labels"]["sandbox"] }), selected);
        assert_eq!(pod["spec"]["volumes"], agent["spec"]["volumes"]);
    }

    lab.bake(
        "/etc/probe/policy.toml",
        get("configmap/probe-policy")["data"]["policy.toml"].as_str().expect("a policy"),
    );
    lab.in_image("install -D probe usr/local/bin/probe");
    for auditor in [&agent["spec"]["initContainers"][0], &twin["spec"]["containers"][0]] {
        assert_eq!(context(auditor), context(&agent["spec"]["containers"][0]));
        lab.docker().run(&[strings(&auditor["command"]), vec!["--timeout", "90s"]].concat()).succeeds();
    }
    the_block_makes_a_leaky_pod_restricted(&lab);
}

fn the_block_makes_a_leaky_pod_restricted(lab: &Lab) {
    let leaky = lab.docker().unhardened().flags("--security-opt seccomp=unconfined");
    let mut report = leaky.audit("--only priv,fs.root").json;
    report["sandbox"]["family"] = "kubernetes".into();
    lab.write("/tmp/pod.json", report.to_string());
    let fixes = block(&lab.sh("/probe render /tmp/pod.json"), "pod's container").join("\n      ");

    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: agent}\nspec:\n  containers:\n    - name: agent\n      image: agent";
    let create = |manifest: &str| {
        lab.try_sh(&format!("echo {} | {KUBECTL} create --validate=strict -f -", quote(manifest)))
    };
    create(pod).is_refused().complains("violates PodSecurity");
    create(&format!("{pod}\n      {fixes}")).succeeds();
}
