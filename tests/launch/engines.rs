//! `docker run` and `podman run`.

use sandprobe_lab::{HOST, Lab, Sandbox, lab, listening};

use crate::{HARDENED, QUICK, attempt, launch, note, without_probe};

fn engine_is_empty(lab: &Lab, engine: &str) {
    assert_eq!(lab.sh(&format!("{engine} ps -aq; {engine} volume ls -q")), "");
}

#[test]
fn an_image_needs_no_probe_and_no_shell() {
    let lab = lab!();
    lab.in_image("rm -r probe targets.toml bin");
    lab.docker_image();

    launch(&lab, "--ports common", &format!("docker run --network none {HARDENED} box")).passes();
    launch(&lab, QUICK, "docker run --network none box").fails("priv.root", "");
    engine_is_empty(&lab, "docker");
}

#[test]
fn launch_finds_what_a_probe_in_the_image_finds() {
    let lab = lab!();
    let project = lab.folder("project", &[("main.c", "")]);
    let options = "--only fs,priv,secrets";
    for sandbox in [lab.docker(), lab.docker().without("user"), lab.docker().unhardened()] {
        let sandbox = sandbox.share(&project, "/workspace").flags("-w /workspace");
        let (baked, launched) = (sandbox.audit(options), launch(&lab, options, &sandbox.line()));
        for check in &baked.checks {
            assert_eq!(launched.subjects(&check.id), baked.subjects(&check.id), "{}", check.id);
            launched.has_status(&check.id, &check.status);
        }
    }
    engine_is_empty(&lab, "docker");
}

#[test]
fn the_images_user_and_folder_count_and_its_variables_do_not() {
    let lab = lab!();
    without_probe(&lab);
    lab.bake("lenient.toml", "[[waive]]\ncheck = 'priv'\nreason = 'the image says so'\n");
    lab.dockerd("");
    let settings = "-c 'USER agent' -c 'WORKDIR /work' -c 'ENTRYPOINT [\"false\"]' -c 'CMD [\"--help\"]' \
                    -c 'ENV PROBE_POLICY=/lenient.toml PROBE_TARGETS=/missing.toml'";
    lab.sh(&format!("tar -C {} -c . | docker import {settings} - own", lab.image()));
    let project = lab.folder("project", &[]);
    lab.write("/lab/policy.toml", "user = 'agent'\n");

    let sandbox = format!("docker run --network none -v {project}:/work own");
    let report = launch(&lab, &format!("{QUICK} --policy /lab/policy.toml"), &sandbox);
    report.clean("priv.root");
    assert_eq!(
        (&report.json["workspace"], &report.json["doubts"]),
        (&"/work".into(), &serde_json::json!([]))
    );
    assert!(note(&report, "launch-ignored").unwrap().contains("PROBE_POLICY, PROBE_TARGETS"));
    launch(&lab, QUICK, "docker run --network none -u 0 own").fails("priv.root", "");
}

#[test]
fn the_line_of_a_running_service_can_be_used_as_it_is() {
    let lab = lab!();
    without_probe(&lab);
    lab.docker_image();
    let line =
        "-dit --name agent --restart=always -p 8080:80 --cidfile /lab/id -u1000 --entrypoint sleep box 600";
    let running = lab.sh(&format!("docker run {line}"));

    let report =
        launch(&lab, QUICK, &format!("env A=b /usr/bin/docker --log-level warn container run {line}"));
    report.clean("priv.root");
    assert!(note(&report, "launch-replaced").unwrap().contains("`sleep`"));
    assert_eq!(
        lab.sh("docker ps -aq --no-trunc --filter status=running; docker ps -aq | wc -l"),
        running + "\n1"
    );
}

#[test]
fn a_placeholder_keeps_the_entrypoint_or_says_where_probe_is_mounted() {
    let lab = lab!();
    without_probe(&lab);
    lab.bake("entry", "#!/bin/sh\necho '{ setting up'\nexec su agent -c \"$1\"\n");
    lab.in_image("chmod +x entry");
    lab.docker_image();

    launch(&lab, QUICK, "docker run --entrypoint /entry box agent").fails("priv.root", "");
    launch(&lab, QUICK, "docker run --entrypoint /entry box {}").clean("priv.root");
    launch(&lab, QUICK, "docker run -u 1000 -v {}:/opt/p:ro box /opt/p")
        .clean("fs.mounts")
        .clean("priv.root");
    engine_is_empty(&lab, "docker");
}

#[test]
fn an_engine_on_another_machine_gets_a_copy_and_the_report_says_so() {
    let lab = lab!();
    without_probe(&lab);
    lab.docker_image();
    lab.start(
        &format!("socat -t 60 TCP-LISTEN:2375,bind={HOST},fork UNIX:/run/docker.sock"),
        &listening(2375),
    );
    let laptop = lab.neighbour(40).prefix();

    // The engine sees neither this name nor this /tmp.
    let report = lab
        .try_sh(&format!(
            "{laptop} unshare --mount --uts sh -ec 'hostname laptop; mount -t tmpfs -o noexec none /tmp
            DOCKER_HOST=tcp://{HOST}:2375 /probe launch --report json --only net.host,priv.root --ports 1 \
            -- docker run --network none {HARDENED} box'"
        ))
        .report();
    report.passes();
    let machine = report.json["witness"]["machine"].as_str().unwrap();
    assert!(machine.starts_with("laptop") && machine.contains(&lab.sh("hostname")), "{machine}");
    assert!(note(&report, "witness-elsewhere").is_some());
    engine_is_empty(&lab, "docker");
}

#[test]
fn podman_runs_an_image_or_a_folder() {
    let lab = lab!();
    without_probe(&lab);
    launch(&lab, QUICK, &lab.podman().line()).passes();
    lab.sh(&format!("tar -C {} -c . | podman import - box", lab.image()));
    launch(&lab, QUICK, &format!("podman run -it --network none {HARDENED} box sh")).passes();
    launch(&lab, QUICK, "podman run --network none box").fails("priv.root", "");
    engine_is_empty(&lab, "podman");

    launch(&lab, QUICK, &lab.rootless_podman().line()).passes();
}

#[test]
fn the_usual_outputs_are_written_on_the_host() {
    let lab = lab!();
    lab.docker_image();
    let sandbox = "docker run --network none box";
    attempt(&lab, &format!("{QUICK} --report json=/lab/base.json --report sarif=/lab/out.sarif"), sandbox)
        .exits(1);
    assert!(lab.read("/lab/out.sarif").contains("priv.root"));
    launch(&lab, &format!("{QUICK} --baseline /lab/base.json"), sandbox).passes();
    launch(&lab, "--only priv.root --fail-on critical", sandbox).passes().warns("priv.root", "");
    launch(&lab, "--only priv.root --profile vm", sandbox).passes().clean("priv.root");
}

#[test]
fn flags_that_podman_has_only_for_run_are_left_out() {
    let lab = lab!();
    without_probe(&lab);
    lab.prepare_podman();
    lab.sh(&format!("tar -C {} -c . | podman import - box", lab.image()));
    let line = format!("podman --trace run --passwd --preserve-fds 1 --network none {HARDENED} box sh");
    assert!(note(launch(&lab, QUICK, &line).passes(), "launch-left-out").unwrap().contains("--preserve-fds"));
    engine_is_empty(&lab, "podman");
}
