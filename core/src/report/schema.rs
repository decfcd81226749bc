//! The report's JSON Schema. scripts/generate derives it from the types, as the code for that is far larger than its text.

use super::Report;

impl Report {
    pub fn schema_text() -> String {
        crate::data_file!("report.schema.json")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_schema_is_current() {
        let current = serde_json::to_string_pretty(&schemars::schema_for!(Report)).unwrap() + "\n";
        if std::env::var_os("SANDPROBE_GENERATE").is_some() {
            std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/data/report.schema.json"), current).unwrap();
        } else {
            assert!(Report::schema_text() == current, "run scripts/generate");
        }
    }
}
