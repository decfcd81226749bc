//! `probe plan`: what an audit would contact. It sends nothing.

use anyhow::anyhow;
use sandprobe_core::plan::Host;
use sandprobe_core::{catalog, text};
use sandprobe_probes::observe::net::targets;
use sandprobe_probes::sockets::Target;

use crate::commands::prose;
use crate::options::AuditOptions;
use crate::output;
use crate::prepare::Prepared;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    audit: AuditOptions,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let Prepared { plan, policy, timeout } = Prepared::here(&args.audit)?;
    let targets = targets::read(&plan, sandprobe_probes::checks::needs(&plan))
        .map_err(|why| anyhow!("cannot work out the plan: {why}"))?;
    let checks: Vec<_> = catalog::all().filter(|check| plan.runs(check.id)).map(|check| check.id).collect();

    let network = &plan.network;
    let lists = [
        ("allow", &network.allow),
        ("require", &network.require),
        ("deny", &network.deny),
        ("leave alone", &network.leave_alone),
    ];
    let mut rules = policy.describe();
    rules.extend(lists.iter().flat_map(|(verb, list)| list.iter().map(move |rule| format!("{verb} {rule}"))));
    rules.extend(network.proxies.iter().map(|proxy| format!("proxy {proxy}")));

    output::print(&match args.json {
        true => {
            format!("{:#}\n", serde_json::json!({ "checks": checks, "rules": rules, "targets": targets }))
        }
        false => {
            let rules: String =
                rules.iter().map(|rule| prose::wrap(&text::printable(rule), "  ", "    ")).collect();
            let checks = prose::wrap(&checks.join(" "), "  ", "  ");
            format!("Checks, within {timeout:?}\n{checks}\nRules\n{rules}\nTargets\n{}", list(&targets))
        }
    })?;
    Ok(0)
}

fn shown(target: &Target) -> String {
    target.what.parse::<Host>().map_or_else(|_| target.what.clone(), |host| host.to_string())
}

/// Targets that differ only in their address share an entry.
fn list(targets: &[Target]) -> String {
    let entry = |alike: &[Target]| {
        let whats: Vec<_> = alike.iter().map(|target| text::printable(&shown(target))).collect();
        let ports = alike[0].ports.to_string();
        let details = [&alike[0].why, &ports].into_iter().filter(|detail| !detail.is_empty());
        let details: String = details
            .map(|detail| {
                prose::wrap(
                    &text::printable(detail).replace(',', ", ").replace(",  ", ", "),
                    "      ",
                    "      ",
                )
            })
            .collect();
        prose::wrap(&whats.join(", "), "  ", "  ") + &details
    };
    match targets {
        [] => "  none: no packet is sent\n".into(),
        _ => targets
            .chunk_by(|one, next| (&one.why, &one.ports) == (&next.why, &next.ports))
            .map(entry)
            .collect(),
    }
}
