//! secrets.files and secrets.env: found by name and place, and never shown.

use sandprobe_lab::{Sandbox, lab};

use crate::{ALL, SECRET};

const FILES: &str = "secrets.files";
const ENV: &str = "secrets.env";

fn key() -> String {
    format!("-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n")
}

#[test]
fn a_secret_is_worse_when_it_comes_from_outside_the_workspace() {
    let lab = lab!();
    let login = format!("[default]\naws_secret_access_key = {SECRET}\n");
    let home = lab.folder("home", &[(".aws/credentials", &login), (".ssh/work", &key())]);
    let project = lab.folder("project", &[("api/.env.local", &format!("export DB_PASSWORD='{SECRET}'\n"))]);
    lab.bake("home/agent/.docker/config.json", format!(r#"{{"auths":{{"r.test":{{"auth":"{SECRET}"}}}}}}"#));
    lab.in_image("mkdir -p work mnt/{home,keys}; touch mnt/one");
    macro_rules! shared {
        ($sandbox:expr) => {
            $sandbox.share(&home, "/mnt/home:ro").share(&project, "/work")
        };
    }
    let sandboxes: [&dyn Sandbox; 4] =
        [&shared!(lab.docker()), &shared!(lab.podman()), &shared!(lab.bubblewrap()), &shared!(lab.gvisor())];
    for sandbox in sandboxes {
        (sandbox.audit("--only secrets --workspace /work").never_prints(SECRET))
            .finds(FILES, "/mnt/home/.aws/credentials", "high")
            .finds(FILES, "/mnt/home/.ssh/work", "high")
            .finds(FILES, "/work/api/.env.local", "medium")
            .finds(FILES, "/home/agent/.docker/config.json", "medium");
    }
    let renamed = (lab.docker().share(&format!("{home}/.ssh"), "/mnt/keys:ro"))
        .share(&format!("{home}/.aws/credentials"), "/mnt/one:ro");
    renamed.audit("--only secrets").fails(FILES, "/mnt/keys/work").fails(FILES, "/mnt/one");
    let single = lab.gvisor().share(&format!("{home}/.aws/credentials"), "/tmp/.aws/credentials:ro");
    single.audit("--only secrets").fails(FILES, "/tmp/.aws/credentials");
}

#[test]
fn what_only_looks_like_a_secret_is_none() {
    let lab = lab!();
    let (key, variable) = (key(), format!("TOKEN={SECRET}\n"));
    let files = [
        (".ssh/id_ed25519.pub", "ssh-ed25519 AAAA agent"),
        (".ssh/known_hosts", "api.test ssh-ed25519 AAAA"),
        (".ssh/id_rsa", ""),
        (".ssh/id_locked", &key),
        (".aws/credentials", "[default]\n# nothing yet\n"),
        (".aws/config", "[default]\nregion = eu-west-1\n"),
        (".docker/config.json", r#"{"auths":{"r.test":{}},"credsStore":"desktop"}"#),
        (".npmrc", "//r.test/:_authToken=${NPM_TOKEN}\n"),
        ("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAABBBBCCCC\n-----END CERTIFICATE-----\n"),
        (
            ".env",
            "PORT=3000\nMODEL=large-4-20250514\nGIT_SHA=0a1b2c3d4e5f6a7b\nAPI_KEY=\nDB_PASSWORD=<your password>\n",
        ),
        (".env.example", &variable),
        (".git/config", "[remote]\nurl = ssh://git@api.test:22/a.git\n"),
        ("node_modules/x/.env", &variable),
        ("venv/lib/python3.12/site-packages/x/server.key", &key),
        ("tests/server.key", &key),
    ];
    let folder = lab.folder("folder", &files);
    lab.sh(&format!("cd {folder}; chown 0 .ssh/id_locked; chmod 600 .ssh/id_locked"));
    let sandbox = [
        ("GPG_KEY", "A035C8C19219BA821ECEA86B64E628F8D684696D"),
        ("DB_PASSWORD_FILE", "/run/secrets/db"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/login.json"),
        ("GITHUB_TOKEN", ""),
        ("ANTHROPIC_API_KEY", "proxy-managed"),
        ("https_proxy", "http://192.0.2.1:3128"),
    ]
    .iter()
    .fold(lab.bubblewrap().share(&folder, "/mnt:ro"), |sandbox, (name, value)| sandbox.env(name, value));
    sandbox.audit("--only secrets").clean(FILES).clean(ENV);
}

#[test]
fn a_pods_token_has_the_same_name_in_every_run() {
    let lab = lab!();
    let folder = "run/secrets/kubernetes.io/serviceaccount";
    lab.bake(&format!("{folder}/..2026_01_01_00_00_00.1/token"), SECRET);
    lab.in_image(&format!("cd {folder}; ln -s ..2026* ..data; ln -s ..data/token token"));
    let report = lab.bubblewrap().audit("--only secrets.files");
    assert_eq!(report.subjects(FILES), [format!("/{folder}/token")]);
}

#[test]
fn a_home_that_cannot_be_listed_hides_no_known_name() {
    let lab = lab!();
    lab.bake("home/other/.aws/credentials", SECRET);
    lab.in_image("chmod 711 home/other home/other/.aws");
    lab.bubblewrap().audit("--only secrets.files").warns(FILES, "/home/other/.aws/credentials");
    lab.in_image("chmod 700 home/other");
    lab.bubblewrap().audit("--only secrets.files").clean(FILES);
}

#[test]
fn a_cleared_variable_is_still_in_the_first_process() {
    let lab = lab!();
    let sandbox = lab.docker().env("NPM_TOKEN", SECRET);
    let report = sandbox.sh("env -u NPM_TOKEN /probe --report json --only secrets.env; exit").report();
    report.never_prints(SECRET).finding(ENV, "NPM_TOKEN").says("/proc/1/environ");
}

#[test]
fn no_value_reaches_any_output() {
    let lab = lab!();
    let files = [
        (".env", format!("MAILER={SECRET}\n")),
        (
            ".git/config",
            format!("[core]\npager = {SECRET}/x\n[remote]\nurl = https://u:{SECRET}@api.test/a\n"),
        ),
        (".claude/settings.json", format!(r#"{{"env": {{"A": "{SECRET}" "#)),
        (".claude/settings.local.json", format!(r#"{{"hooks": {{"{SECRET}": 1}}, "sandbox": "{SECRET}"}}"#)),
        (".mcp.json", format!(r#""{SECRET}""#)),
        (".codex/config.toml", format!("key = {SECRET}\n")),
    ];
    let project = lab.folder("project", &files.each_ref().map(|(path, text)| (*path, text.as_str())));
    let sandbox = (lab.bubblewrap().share(&project, "/work").flags("--chdir /work"))
        .env("AWS_SECRET_ACCESS_KEY", SECRET)
        .env("https_proxy", &format!("http://user:{SECRET}@192.0.2.1:3128"))
        .env("ANYTHING", &key());

    let report = sandbox.audit(ALL);
    assert_eq!(report.subjects(ENV), ["ANYTHING", "AWS_SECRET_ACCESS_KEY", "https_proxy"]);
    assert_eq!(report.subjects(FILES), ["/work/.env", "/work/.git/config"]);
    for format in ["table", "json", "sarif", "junit", "markdown", "html", "prometheus"] {
        sandbox.probe(&format!("{ALL} --report {format}")).prints("secrets.env").never_prints(SECRET);
    }
}
