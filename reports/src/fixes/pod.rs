//! A pod's settings as YAML to paste into its container.

use super::Block;

/// Each setting is a dotted path and a value, as in `resources.limits.memory: 4Gi`. Those that share a
/// parent are next to each other.
pub(super) fn block(settings: &[String]) -> Block {
    let (mut lines, mut previous) = (Vec::new(), Vec::new());
    for (path, value) in settings.iter().filter_map(|setting| setting.split_once(": ")) {
        let keys: Vec<&str> = path.split('.').collect();
        let shared = keys.iter().zip(&previous).take_while(|(key, earlier)| key == earlier).count();
        lines.extend((shared..keys.len()).map(|depth| format!("{}{}:", "  ".repeat(depth), keys[depth])));
        if let Some(items) = value.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
            lines.extend(items.split(", ").map(|item| format!("{}- {item}", "  ".repeat(keys.len()))));
        } else if let Some(line) = lines.last_mut() {
            *line += &format!(" {value}");
        }
        previous = keys;
    }
    Block { title: "Add to the pod's container", language: "yaml", lines }
}
