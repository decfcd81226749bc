//! The containers, run by docker-compose on the lab's image.

use sandprobe_lab::{Lab, Report, lab, mock};

use super::{ARGUMENTS, example};

struct Project<'lab> {
    lab: &'lab Lab,
    compose: String,
}

impl<'lab> Project<'lab> {
    fn new(lab: &'lab Lab, name: &str) -> Self {
        let workspace = lab.folder("project", &[("main.c", ""), (".devcontainer/.keep", "")]);
        let home = lab.folder("home", &[(".claude/.credentials.json", r#"{"accessToken":"dummy"}"#)]);
        let variables =
            format!("IMAGE={} PROBE=/probe WORKSPACE={workspace} HOME={home}", lab.docker_image());
        Self {
            lab,
            compose: format!("cd {}; {variables} docker-compose -f compose.yaml", example(lab, name)),
        }
    }

    fn audit(&self, overrides: &str) -> Report {
        let probe = format!("/usr/local/bin/probe --policy /etc/probe.toml {ARGUMENTS}");
        self.lab.try_sh(&format!("{} {overrides} run --rm -T agent {probe}", self.compose)).report()
    }

    fn tight(&self) -> Report {
        self.audit("")
    }

    fn mistaken(&self) -> Report {
        self.lab.sh(&format!("{} down --timeout 0", self.compose));
        self.audit("-f mistake.yaml")
    }
}

#[test]
fn hardened_docker() {
    let lab = lab!();
    let project = Project::new(&lab, "hardened-docker");
    project.tight().passes();
    let report = project.mistaken();
    report.fails("priv.root", "").fails("net.egress", ":443").fails("secrets.files", "/home/agent/.claude");
}

#[test]
fn devcontainer() {
    let lab = lab!();
    lab.host().serve(5432, mock::hang_up());
    lab.bake_program("nft");
    lab.bake_program("getent");
    let project = Project::new(&lab, "devcontainer");
    // No image can be pulled, so the lab's stands in for Dockerfile.firewall.
    lab.sh("docker tag box agent-firewall");
    project.tight().passes().clean("net.required");
    let report = project.mistaken();
    report
        .fails("net.egress", ":22")
        .fails("net.dns", "")
        .fails("net.host", ":5432")
        .fails("net.firewall", "");
}

#[test]
fn gvisor() {
    let lab = lab!();
    // Debian's runsc takes every namespace of a newer kernel for the host's, and so will not start its own
    // network stack. This mode uses the kernel's, within the container's namespace.
    let runsc = r#"{"path": "/usr/bin/runsc", "runtimeArgs": ["--ignore-cgroups", "--network=host"]}"#;
    lab.write("/etc/docker/daemon.json", format!(r#"{{"runtimes": {{"runsc": {runsc}}}}}"#));
    let project = Project::new(&lab, "gvisor");
    assert!(project.tight().passes().json["sandbox"].to_string().contains("gVisor"));
    project.mistaken().fails("net.egress", ":443");
}
