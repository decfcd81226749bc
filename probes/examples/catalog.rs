//! Prints the checks' declarations, for `scripts/generate`. It observes nothing.

fn main() {
    print!("{}", sandprobe_probes::checks::catalog_json());
}
