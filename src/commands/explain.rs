//! `probe explain`: what a check finds, why that matters, and how to fix it.

use sandprobe_core::catalog;
use sandprobe_core::catalog::{Check, Kind, parse_name};

use crate::commands::prose::wrap;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A check's id, or a family such as `net`
    #[arg(value_parser = parse_name)]
    id: String,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let named: Vec<_> = catalog::all().filter(|check| check.is_named(&args.id)).map(explain).collect();
    output::print(&named.join("\n"))?;
    Ok(0)
}

fn explain(check: &Check) -> String {
    let kinds: String = check.kinds.iter().map(|kind| finding(kind)).collect();
    format!(
        "{}\n{}{kinds}",
        wrap(&format!("{}: {}", check.id, check.title), "", "  "),
        wrap(check.explanation, "", "")
    )
}

fn finding(kind: &Kind) -> String {
    let fixes = [
        ("Fix", Some(kind.fix)),
        ("Docker, Podman", kind.container),
        ("Kubernetes", kind.pod),
        ("bubblewrap", kind.bubblewrap),
        ("VM", kind.vm),
    ];
    let fixes = fixes
        .iter()
        .filter_map(|(runtime, fix)| Some(wrap(&format!("{runtime}: {}", (*fix)?), "  ", "    ")));
    format!(
        "\n{} ({})\n{}{}",
        kind.name,
        kind.severity,
        wrap(kind.summary, "  ", "  "),
        fixes.collect::<String>()
    )
}
