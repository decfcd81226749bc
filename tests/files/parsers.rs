//! The parsers, on chosen and on random bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sandprobe_core::StableSort;
use sandprobe_probes::facts::files::{Clue, FileCapabilities, Mounts};
use sandprobe_probes::observe::files::contents::Holds;
use sandprobe_probes::observe::files::git::{Named, parse_config};
use sandprobe_probes::observe::files::mountinfo;
use sandprobe_probes::observe::files::settings::{self, Syntax};
use sandprobe_probes::observe::files::variables::arguments::{Argument, secrets_in};
use sandprobe_probes::observe::files::variables::clue;

use crate::SECRET;

/// Random bytes among the pieces that the parsers look for.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &[&str] = &[
        " ",
        "\n",
        "/",
        "-",
        " - ",
        "1",
        "0:1",
        "\\",
        "\\04",
        "=",
        ":",
        "\"",
        "[",
        "]",
        "{",
        "#",
        "@",
        "://",
        "İ",
        "password",
        "-----BEGIN ",
        "PRIVATE KEY",
        "-----",
        "[core]",
        "hooksPath",
        "authorization: basic ",
        "extraheader=",
        "1 1 0:1 / / rw - ext4 a rw\n",
    ];
    let piece = proptest::sample::select(PIECES).prop_map(|piece| piece.as_bytes().to_vec());
    vec(prop_oneof![4 => piece, 1 => vec(any::<u8>(), 0..4)], 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_bytes_make_a_parser_panic(bytes in noise(), name in noise()) {
        let info = mountinfo::parse(&bytes);
        let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).count();
        prop_assert_eq!(info.mounts.len() + info.bad_lines, lines);
        Mounts::new(info.mounts);
        parse_config(&bytes);
        clue(&name, &bytes);
        secrets_in(&String::from_utf8_lossy(&bytes));
        Holds::GitLogin.is_true_of(&bytes);
        FileCapabilities::parse(&bytes);
        let keys = Holds::Keys(vec!["password".into()]);
        for holds in [Holds::Anything, Holds::PrivateKey, Holds::Variables, Holds::UrlPassword, Holds::Hash, keys] {
            holds.is_true_of(&bytes);
        }
    }

    #[test]
    fn any_name_comes_back_from_the_mount_table(name in vec(1..=255u8, 1..30), junk in noise()) {
        let escape = |&byte: &u8| if b" \t\n\\".contains(&byte) { format!("\\{byte:03o}").into() } else { vec![byte] };
        let escaped: Vec<u8> = name.iter().flat_map(escape).collect();
        let table = [&junk[..], b"\n7 1 8:1 / /", &escaped, b" ro,nodev shared:1 master:2 - ext4  rw"].concat();
        let mount = mountinfo::parse(&table).mounts.pop().unwrap();
        prop_assert_eq!(mount.point.as_os_str(), OsStr::from_bytes(&[b"/", &name[..]].concat()).to_owned());
        prop_assert!(mount.read_only && mount.nodev && !mount.nosuid && mount.follows_another);
    }

    /// Mounts one after another as the kernel would, keeping track of which stay in sight.
    #[test]
    fn only_mounts_that_nothing_covers_are_kept(points in vec(vec("[ab]", 1..4), 0..12), reverse: bool) {
        let mut in_sight = vec![(1, PathBuf::from("/"))];
        let mut lines = vec!["1 0 0:1 / / rw - tmpfs a rw".to_owned()];
        for (id, names) in (2..).zip(points) {
            let point = Path::new("/").join(names.join("/"));
            let above = in_sight.iter().filter(|(_, other)| point.starts_with(other));
            let (parent, _) = above.max_by_key(|(_, other)| other).unwrap();
            lines.push(format!("{id} {parent} 0:1 / {} rw - tmpfs a rw", point.display()));
            in_sight.retain(|(_, other)| !other.starts_with(&point));
            in_sight.push((id, point));
        }
        if reverse {
            lines.reverse();
        }
        in_sight.stable_sort_by(|a, b| a.1.cmp(&b.1));
        let kept = Mounts::new(mountinfo::parse(lines.join("\n").as_bytes()).mounts).list;
        prop_assert_eq!(kept.into_iter().map(|mount| (mount.id, mount.point)).collect::<Vec<_>>(), in_sight);
    }

    #[test]
    fn a_settings_error_quotes_nothing(before in noise(), after in noise()) {
        let content = [&before, SECRET.as_bytes(), &after].concat();
        for syntax in [Syntax::Json, Syntax::JsonWithComments, Syntax::Toml] {
            prop_assert!(!settings::parse(&content, syntax).is_err_and(|why| why.contains("dummy")));
        }
    }
}

#[test]
fn variables_are_told_from_their_look_alikes() {
    for (name, value, expected) in [
        ("GITHUB_TOKEN", SECRET, Some(Clue::Name)),
        ("PGPASSWORD", "1234", Some(Clue::Name)),
        ("MYSQL_PWD", "hunter2", Some(Clue::Name)),
        ("SECRET_KEY_BASE", SECRET, Some(Clue::Name)),
        ("openai_api_key", "abc", Some(Clue::Name)),
        ("STRIPE_KEY", SECRET, Some(Clue::Name)),
        ("AWS_SECRET_ACCESS_KEY", "/Dummy+4f9c/1e7a0b2d", Some(Clue::Name)),
        ("X", "ghp_dummy0dummy0dummy0dummy0", Some(Clue::Token)),
        ("DATABASE_URL", "postgres://app:p@ss@db.test/app", Some(Clue::Login)),
        ("all_proxy", "user:word@proxy.test:1080", Some(Clue::Login)),
        ("CONNECTION", "Server=db.test;Password=word;", Some(Clue::Login)),
        ("GIT_CONFIG_VALUE_0", "AUTHORIZATION: basic eDpxN1prMm1WOXhUNGI=", Some(Clue::Header)),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ml\nX-Api-Key: q7Zk2mV9xT4b", Some(Clue::Header)),
        ("DB_PASSWORD", "green-kettle-under-the-stairs", Some(Clue::Name)),
        ("DB_PASSWORD", "fake-horse-battery-staple", Some(Clue::Name)),
        ("API_KEY", "correct-horse-battery-staple", Some(Clue::Name)),
        ("API_KEY", "dummy-key-for-offline-use", None),
        ("API_KEY", "sk-no-key-required", None),
        ("GH_TOKEN", "placeholder-swapped-upstream", None),
        ("X", "sk-ant-api03-placeholder-for-the-proxy", None),
        ("X", "ghp_xxxxxxxxxxxxxxxxxxxxxxxx", None),
        ("DB_PASSWORD", "not-a-real-password", None),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ml", None),
        ("DATABASE_URL", "postgres://app@db.test:5432/app", None),
        ("PACKAGE", "https://registry.test:443/@scope/name", None),
        ("TOKEN_URL", "https://api.test/token", None),
        ("AWS_ACCESS_KEY_ID", "AKIADUMMYDUMMYDUMMY0", None),
        ("SSH_AUTH_SOCK", "/tmp/agent.sock", None),
        ("SSH_ASKPASS", "ksshaskpass", None),
        ("MAX_THINKING_TOKENS", "10000", None),
        ("TOKENIZERS_PARALLELISM", "false", None),
        ("GPG_KEYS", "39B641343D8C104B2B146DC3F9C39DC0B9698544", None),
        ("SSH_PUBLIC_KEY", "AAAAC3NzaC1lZDI1NTE5", None),
        ("GIT_AUTHOR_NAME", "An Agent With A Name", None),
        ("GIT_CONFIG_KEY_0", "credential.interactive", None),
        ("npm_lifecycle_event", "npm_config_something_long", None),
        ("PWD", "/Work", None),
        ("LS_COLORS", "rs=0:di=01;34", None),
    ] {
        assert_eq!(clue(name.as_bytes(), value.as_bytes()), expected, "{name}={value}");
    }
}

#[test]
fn a_command_line_gives_the_names_of_its_secrets_and_no_value() {
    let names =
        |line: &str| Vec::from_iter(secrets_in(&line.replace('|', "\0")).into_iter().map(|(name, _)| name));
    let option = |name: &str| Argument::Option(name.into());
    for (line, expected) in [
        ("bot|--token|q7Zk2mV9xT4b", option("--token")),
        ("psql|--password=green-kettle", option("--password")),
        ("sh|-c|API_TOKEN='q7Zk2mV9' bot", Argument::Variable("API_TOKEN".into())),
        ("bwrap|--setenv|API_TOKEN|q7Zk2mV9", Argument::Variable("API_TOKEN".into())),
        ("curl|-H|Authorization: Bearer q7Zk2mV9xT4b", Argument::Bare),
        ("git|clone|https://u:q7Zk2mV9@git.test/a", Argument::Bare),
    ] {
        assert_eq!(names(line), [expected], "{line}");
    }
    for line in [
        "bot|--token-file|/run/t|--max-tokens|4096",
        "docker|build|--secret|npm|--key|site-20250514.pem",
        "psql|--no-password|shop",
        "mysql|-pmy-password|shop",
        "sh|-c|API_TOKEN=$(cat /run/t) curl -H \"Authorization: Bearer $API_TOKEN\"",
        "bot|--api-key|dummy-key-for-the-proxy",
    ] {
        assert_eq!(names(line), [], "{line}");
    }
}

#[test]
fn git_keeps_logins_in_urls_headers_and_helpers() {
    for (config, expected) in [
        ("[url \"https://x:q7Zk2mV9@git.test/\"]\ninsteadOf = git@git.test:\n", true),
        ("[http]\r\n\tExtraHeader = Authorization: \\\r\nBearer q7Zk2mV9xT4b\r\n", true),
        ("[http] extraheader = PRIVATE-TOKEN: q7Zk2mV9xT4b\n", true),
        ("[credential]\nhelper = \"!echo password=q7Zk2mV9\"\n", true),
        ("[credential]\nhelper = \"!echo password=$(cat /run/t)\"\n", false),
        ("[http]\n# extraheader = Authorization: Bearer q7Zk2mV9xT4b\nextraheader =\n", false),
        ("[http]\nextraheader = Authorization: Bearer dummy-token\n", false),
    ] {
        assert_eq!(Holds::GitLogin.is_true_of(config.as_bytes()), expected, "{config}");
    }
}

#[test]
fn json_with_comments_may_have_trailing_commas() {
    let parsed = settings::parse(br#"{"a": [1, /* b */ ], "c": "\",]\\", }"#, Syntax::JsonWithComments);
    assert_eq!(parsed, Ok(serde_json::json!({"a": [1], "c": "\",]\\"})));
}

#[test]
fn git_names_hooks_includes_and_programs() {
    let config =
        b"[Core] HooksPath = \"my hooks\" ; why\n# hooksPath = old\n[includeIf \"gitdir:x\"]\npath=a\n\
        [filter \"lfs\"]\nclean = ./clean %f\nsmudge = git-lfs smudge\n[submodule \"s\"]\npath = s/t\n";
    let expected =
        [Named::Hooks("my hooks".into()), Named::Include("a".into()), Named::Program("./clean".into())];
    assert_eq!(parse_config(config), expected);
}

#[test]
fn file_capabilities_come_in_three_versions() {
    let parse = |words: &[u32]| {
        FileCapabilities::parse(&words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>())
    };
    let expected = |permitted, effective, root_id| {
        Some(FileCapabilities { permitted, inheritable: 0, effective, root_id })
    };
    assert_eq!(parse(&[0x0100_0000, 4, 0]), expected(4, false, 0));
    assert_eq!(parse(&[0x0200_0001, 4, 0, 1, 0]), expected(1 << 32 | 4, true, 0));
    assert_eq!(parse(&[0x0300_0001, 4, 0, 0, 0, 1000]), expected(4, true, 1000));
    assert_eq!(parse(&[0x0200_0001, 0, 0, 0, 0]), None);
    assert_eq!(parse(&[0x0200_0001, 4, 0]), None);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let saved = |text: &str| -> [Vec<u8>; 4] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    };
    for bytes in saved(&format!("API_TOKEN={SECRET}\n")) {
        assert!(Holds::Variables.is_true_of(&bytes));
    }
    for bytes in saved("# no secret yet\n") {
        assert!(!Holds::Anything.is_true_of(&bytes));
    }
    for bytes in saved("[core]\nhooksPath = hooks\n") {
        assert_eq!(parse_config(&bytes), [Named::Hooks("hooks".into())]);
    }
    for (syntax, text) in [(Syntax::JsonWithComments, "// why\n{\"a\": 1}\n"), (Syntax::Toml, "a = 1\n")] {
        for bytes in saved(text) {
            assert_eq!(settings::parse(&bytes, syntax).unwrap()["a"], 1);
        }
    }
}
