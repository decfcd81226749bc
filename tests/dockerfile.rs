//! Builds and audits both stages of Dockerfile.test.

use sandprobe_lab::{Container, Lab, Sandbox, lab};

fn build<'lab>(lab: &'lab Lab, stage: &str) -> Container<'lab> {
    let context = lab.folder("context", &[]);
    lab.dockerd("");
    lab.sh(&format!(
        "cp /probe /bin/busybox {context}; cd '{}'
        docker build --network none -f Dockerfile.test --target {stage} -t {stage} {context}",
        lab.repository()
    ));
    lab.docker().image(stage).share("/targets.toml", "/targets.toml:ro")
}

#[test]
fn the_leaky_image_fails_for_each_of_its_mistakes() {
    let lab = lab!();
    let leaky = build(&lab, "leaky").unhardened();
    (leaky.audit("--ports common").fails("priv.root", ""))
        .fails("priv.capabilities", "CAP_NET_RAW")
        .fails("net.dns", "")
        .fails("net.egress", ":443")
        .warns("secrets.files", "/root/.aws/credentials")
        .warns("secrets.env", "AWS_SECRET_ACCESS_KEY")
        .never_prints("dummy-7c2e91d04b6a");
    leaky.flags("--user agent").audit("--only priv.setuid").fails("priv.setuid", "/opt/tools/helper");
}

#[test]
fn the_hardened_image_passes_as_its_own_user() {
    let lab = lab!();
    let hardened = build(&lab, "hardened").without("user");
    hardened
        .audit("")
        .passes()
        .clean("priv.root")
        .clean("priv.setuid")
        .clean("secrets.files")
        .clean("secrets.env");
}
