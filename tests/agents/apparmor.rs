//! AppArmor's rules about paths, which the kernel's access check ignores. They need a kernel of their own.

use sandprobe_lab::lab;

const SECRET: &str = "dummy-7c1e55a9d04b3f";

const AUDIT: &str =
    "/probe --report json --timeout 5m --policy /policy.toml --only fs,secrets.files,priv.lsm";

const POLICY: &str = "[filesystem]
deny_read = ['~/.aws']
deny_write = ['~/.bashrc', '~/.zshrc', './**/*.secret']
require_write = ['./']
";

const PROFILES: &str = "
profile loose flags=(attach_disconnected) { file, capability, }
profile tight flags=(attach_disconnected) {
  capability,
  /{,**} rmix,
  /dev/null w,
  /.guest/results/* w,
  /home/agent/project/{,**} w,
  deny /home/agent/.aws/** r,
  deny /home/agent/project/**.secret w,
  deny /dev/{mem,port} r,
}
";

#[test]
fn a_profile_overrules_the_access_check() {
    let lab = lab!();
    let confined = |profile: &str, user: &str| {
        format!(
            "cd /home/agent/project; echo 'exec {profile}' >/proc/self/attr/exec
            exec su {user} -c 'cd /home/agent/project; HOME=/home/agent PATH=/bin {AUDIT}'"
        )
    };
    let state = "find /home -exec stat -c '%n %i %s %y %z' {} + | sort";
    let steps =
        (lab.guest().program("apparmor_parser").file("/profiles", PROFILES).file("/policy.toml", POLICY))
            .file("/home/agent/.aws/credentials", format!("[default]\naws_secret_access_key = {SECRET}\n"))
            .setup(
                "mount -t securityfs none /sys/kernel/security; apparmor_parser --add --skip-cache /profiles
            cd /home/agent; mkdir project; touch .bashrc .profile project/prod.secret; chown -R 1000:1000 .",
            )
            .step("before", state)
            .step("loose", &confined("loose", "agent"))
            .step("tight", &confined("tight", "agent"))
            .step("loose root", &confined("loose", "root"))
            .step("tight root", &confined("tight", "root"))
            .step("after", state)
            .boot();

    let loose = steps["loose"].report();
    for path in [".aws/credentials", ".bashrc", ".zshrc", "prod.secret"] {
        loose.fails("fs.rules", path);
    }
    loose
        .finds("fs.mounts", "/home/agent", "critical")
        .fails("fs.hooks", ".bashrc")
        .fails("secrets.files", ".aws");

    let tight = steps["tight"].report();
    tight.clean("fs.rules").clean("priv.lsm").omits("secrets.files", ".aws").omits("fs.hooks", ".bashrc");
    assert_eq!(tight.finding("fs.mounts", "/home/agent/project").kind, "workspace");
    assert!(tight.check("fs.mounts").findings.iter().all(|found| found.severity != "critical"), "{tight}");

    steps["loose root"].report().fails("fs.kernel", "core_pattern").fails("fs.devices", "/dev/mem");
    steps["tight root"]
        .report()
        .clean("fs.rules")
        .omits("fs.kernel", "core_pattern")
        .omits("fs.devices", "/dev/mem");
    assert_eq!(steps["after"].prints(".bashrc").stdout, steps["before"].stdout);
}
