//! Compose, as the standalone program and as Docker's plugin.

use sandprobe_lab::{Lab, TOOLS, lab};

use crate::{QUICK, launch, refuses, without_probe};

const PROJECT: &str = "
services:
  sidecar: {image: box, command: sleep 600, stop_signal: SIGKILL}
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

fn leaves_the_project_as_it_was(lab: &Lab, program: &str) {
    without_probe(lab);
    lab.docker_image();
    lab.write("/lab/project/compose.yml", PROJECT);
    let compose = format!("{program} -f /lab/project/compose.yml -p work");

    let nothing = engine_state(lab);
    launch(lab, QUICK, &format!("{compose} run --rm agent sh")).passes();
    refuses(lab, QUICK, &format!("{compose} run absent"), "absent");
    assert_eq!(engine_state(lab), nothing);

    lab.sh(&format!("{compose} up -d"));
    let up = engine_state(lab);
    launch(lab, QUICK, &format!("{compose} run -u 0 --name mine agent")).fails("priv.root", "");
    launch(lab, QUICK, &format!("{compose} exec -T agent sh")).passes();
    assert_eq!(engine_state(lab), up);
}

#[test]
fn the_standalone_program() {
    let lab = lab!();
    leaves_the_project_as_it_was(&lab, "/usr/bin/docker-compose");
}

#[test]
fn the_plugin() {
    let lab = lab!();
    lab.sh(&format!(
        "mkdir -p ~/.docker/cli-plugins
        ln -s {TOOLS}/conda/bin/docker-compose ~/.docker/cli-plugins/"
    ));
    leaves_the_project_as_it_was(&lab, "docker compose");
}
