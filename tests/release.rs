//! What scripts/release packs installs and runs, and the workflows are sound.

use sandprobe_lab::{Lab, Output, Sandbox, lab};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn release(lab: &Lab, binary: &str, out: &str) -> Output {
    lab.try_sh(&format!("'{}/scripts/release' --binary {binary} --out {out}", lab.repository()))
}

#[test]
fn the_tarball_and_the_deb_each_install_and_audit() {
    let lab = lab!();
    release(&lab, "/probe", "/lab/out").succeeds();
    assert_eq!(lab.sh("cd /lab/out; sha256sum --check SHA256SUMS | grep -c OK"), "2");

    let dpkg = "dpkg --root=$PWD --log=/dev/null";
    lab.in_image(&format!(
        "rm probe; mkdir -p usr/local var/lib/dpkg
        tar -C usr/local --strip-components=1 -xzf /lab/out/sandprobe-{VERSION}-x86_64-linux.tar.gz
        {dpkg} --install /lab/out/sandprobe_{VERSION}_amd64.deb"
    ));
    for prefix in ["/usr/local", "/usr"] {
        let sandbox = lab.bubblewrap();
        sandbox
            .run(&[&format!("{prefix}/bin/probe"), "--report", "json", "--ports", "common"])
            .report()
            .passes();
        sandbox.sh(&format!("zcat {prefix}/share/man/man1/probe.1.gz")).prints(".TH probe 1");
        let completions = format!("{}{prefix}/share/bash-completion/completions/probe", lab.image());
        let complete = "COMP_WORDS=(probe expl) COMP_CWORD=1; _probe probe expl probe; echo $COMPREPLY";
        assert_eq!(lab.sh(&format!("source {completions}; {complete}")), "explain");
    }
    lab.in_image(&format!("{dpkg} --purge sandprobe; test ! -e usr/bin/probe"));
}

#[test]
fn the_same_binary_gives_the_same_packages() {
    let lab = lab!();
    let [first, second] = ["/lab/first", "/lab/second"].map(|out| release(&lab, "/probe", out));
    assert_eq!(first.succeeds().stdout, second.succeeds().stdout);
}

#[test]
fn a_binary_that_is_not_static_is_refused() {
    let lab = lab!();
    release(&lab, "/usr/bin/true", "/lab/out").is_refused().complains("not static");
    lab.sh("test ! -e /lab/out");
}

#[test]
fn the_workflows_pass_actionlint() {
    let lab = lab!();
    lab.sh(&format!("cd '{}'; actionlint .github/workflows/*.yml", lab.repository()));
}
