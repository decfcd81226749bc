//! Docker's and Podman's flags as a block to paste, and the same as a fragment of a compose file.

use super::Block;

pub(super) fn blocks(flags: Vec<String>, title: &'static str) -> Vec<Block> {
    let compose =
        Block { title: "Or to the service in compose.yaml", language: "yaml", lines: compose(&flags) };
    vec![Block::of_flags(title, flags), compose]
}

fn compose(flags: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for flag in flags {
        let (name, value) = flag.split_once(' ').unwrap_or((flag, "true"));
        match name.trim_start_matches('-').replace('-', "_").as_str() {
            "network" => lines.push(format!("network_mode: {value}")),
            "memory" => lines.push(format!("mem_limit: {value}")),
            // Without quotes, YAML 1.1 reads digits around a colon as a number.
            "user" => lines.push(format!("user: \"{value}\"")),
            list @ ("cap_add" | "cap_drop" | "security_opt" | "tmpfs") => {
                let heading = format!("{list}:");
                if !lines.contains(&heading) {
                    lines.push(heading);
                }
                lines.push(format!("  - {value}"));
            }
            key => lines.push(format!("{key}: {value}")),
        }
    }
    lines
}
