//! Compose, as the standalone program and as Docker's plugin.

use sandprobe_lab::{Lab, TOOLS, lab};

use crate::{QUICK, launch, leaves_nothing, refuses, start, without_probe};

const PROJECT: &str = "
services:
  sidecar: {image: box, command: sleep 600, stop_signal: SIGKILL}
  web: {image: box, command: sleep 600, stop_signal: SIGKILL, volumes: [/data]}
  agent:
    image: box
    command: sleep 600
    stop_signal: SIGKILL
    user: '1000'
    read_only: true
    tty: true
    cap_drop: [ALL]
    depends_on: [sidecar]
networks:
  default: {ipam: {config: [{subnet: 192.0.2.64/26}]}}
";

fn engine_state(lab: &Lab) -> String {
    lab.sh("docker ps -a --format '{{.ID}} {{.State}}'; docker network ls -q; docker volume ls -q; docker images -q")
}

fn removes_only_what_it_made(lab: &Lab, program: &str) {
    without_probe(lab);
    lab.docker_image();
    lab.write("/lab/project/compose.yml", PROJECT);
    let compose = format!("{program} -f /lab/project/compose.yml -p work");

    let nothing = engine_state(lab);
    refuses(lab, QUICK, &format!("{compose} run absent"), "absent");
    assert_eq!(engine_state(lab), nothing);

    // During the audit the user starts one service, and takes over the one that `run` started.
    let gate = lab.folder("gate", &[]);
    let waits = "sh -c 'touch /gate/started; until [ -e /gate/open ]; do sleep 0.1; done; exec {}'";
    let audit = start(
        lab,
        &format!("{QUICK} --start-timeout 300s"),
        &format!("{compose} run -v {gate}:/gate agent {waits}"),
    );
    lab.wait_until(&format!("test -e {gate}/started"));
    lab.sh(&format!(
        "{compose} up -d web sidecar; {compose} exec -T web touch /data/kept; touch {gate}/open"
    ));
    let output = audit.wait();
    output.complains("left running").complains("sidecar").report().has_status("priv.root", "pass");
    leaves_nothing(lab);
    lab.sh(&format!("{compose} exec -T web test -e /data/kept; {compose} exec -T sidecar true"));
    let named = lab.sh("docker ps -a --format '{{.Names}}'; docker volume ls -q; docker images");
    assert!(!named.contains("probe-launch"), "{named}");

    lab.sh(&format!("{compose} up -d"));
    let up = engine_state(lab);
    launch(lab, QUICK, &format!("{compose} run --rm agent sh")).passes().never_prints("left running");
    launch(lab, QUICK, &format!("{compose} run -u 0 --name mine agent")).fails("priv.root", "");
    launch(lab, QUICK, &format!("{compose} exec -T agent sh")).passes();
    assert_eq!(engine_state(lab), up);
}

#[test]
fn the_standalone_program() {
    let lab = lab!();
    removes_only_what_it_made(&lab, "/usr/bin/docker-compose");
}

#[test]
fn the_plugin() {
    let lab = lab!();
    lab.sh(&format!(
        "mkdir -p ~/.docker/cli-plugins
        ln -s {TOOLS}/conda/bin/docker-compose ~/.docker/cli-plugins/"
    ));
    removes_only_what_it_made(&lab, "docker compose");
}
