//! The table on a real terminal, and off one.

use sandprobe_lab::lab;

use crate::{QUICK, SECRET};

#[test]
fn colour_and_width_follow_the_terminal() {
    let lab = lab!();
    lab.try_sh(&format!("{SECRET} {QUICK} --report json=/tmp/r.json")).exits(1);
    let on_terminal = |command: &str| lab.sh(&format!("TERM=xterm script -qec '{command}' /dev/null"));
    assert!(on_terminal("/probe render /tmp/r.json").starts_with("\x1b[1;31mFAIL\x1b[0m"));
    assert!(on_terminal("NO_COLOR= /probe render /tmp/r.json").contains('\x1b'));
    for plain in [
        "NO_COLOR=1 /probe render /tmp/r.json",
        "TERM=dumb /probe render /tmp/r.json",
        "/probe render /tmp/r.json | cat",
        "/probe render /tmp/r.json --report table=/tmp/table; cat /tmp/table",
    ] {
        let table = on_terminal(plain);
        assert!(table.starts_with("FAIL") && !table.contains('\x1b'), "{plain}: {table}");
    }
    for (columns, most) in [(50, 50), (200, 80)] {
        let table = on_terminal(&format!("stty cols {columns}; NO_COLOR=1 /probe render /tmp/r.json"));
        let widest = table.lines().map(str::len).max().expect("a line");
        assert!((most - 12..=most).contains(&widest), "{table}");
    }
}
