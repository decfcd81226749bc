//! Reads a report from bytes that nobody vouches for.

use std::collections::HashSet;

use serde::Deserialize;

use crate::text;
use crate::{Report, SCHEMA};

/// The most bytes that are read as a report.
pub const MAX_REPORT_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is larger than {} MiB, which no report is", MAX_REPORT_BYTES >> 20)]
    TooLarge,
    #[error(
        "it has schema {0}, which is newer than the schema {SCHEMA} that this probe reads: upgrade probe"
    )]
    NewerSchema(u64),
    #[error("it is not a probe report: {0}")]
    NotAReport(String),
}

impl Report {
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        if bytes.len() > MAX_REPORT_BYTES {
            return Err(ReadError::TooLarge);
        }
        let json = text::decode_exactly(bytes).map_err(|why| not_a_report(&why))?;
        let json = json.as_bytes();
        match json.trim_ascii_start() {
            [b'{', ..] => {}
            [] => return Err(not_a_report("it is empty")),
            _ => return Err(not_a_report("it is no JSON object; save one with --report json=FILE")),
        }
        let report: Self = serde_json::from_slice(json).map_err(|error| explain(json, &error))?;
        check_schema(Some(report.schema.into()))?;
        let mut ids = HashSet::new();
        match report.checks.iter().find(|check| !ids.insert(text::printable(&check.id))) {
            Some(check) => Err(not_a_report(&format!("it lists the check {} twice", check.id))),
            None => Ok(report),
        }
    }
}

/// A newer report may not fit today's types, so its schema says more than the field that did not fit.
fn explain(json: &[u8], error: &serde_json::Error) -> ReadError {
    #[derive(Deserialize)]
    struct Header {
        schema: Option<u64>,
    }
    match serde_json::from_slice::<Header>(json) {
        Ok(header) => check_schema(header.schema).err().unwrap_or_else(|| not_a_report(&error.to_string())),
        Err(error) if error.is_eof() => not_a_report("it is cut short"),
        Err(error) if error.is_data() => not_a_report("its `schema` is no version number"),
        Err(error) => not_a_report(&error.to_string()),
    }
}

fn check_schema(schema: Option<u64>) -> Result<(), ReadError> {
    match schema {
        None | Some(0) => Err(not_a_report("it has no `schema` version")),
        Some(newer) if newer > SCHEMA.into() => Err(ReadError::NewerSchema(newer)),
        Some(_) => Ok(()),
    }
}

fn not_a_report(why: &str) -> ReadError {
    ReadError::NotAReport(text::shortened(why, 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fixed_fields_are_enough_and_later_ones_are_ignored() {
        let json = "\u{feff}\r\n{\"schema\": 1, \"verdict\": \"pass\", \"checks\": [], \"later\": [1]}";
        assert_eq!(Report::parse(json.as_bytes()).unwrap().verdict, crate::Verdict::Pass);
    }

    #[test]
    fn what_is_no_report_is_told_why() {
        let check = r#"{"id": "a", "title": "", "status": "pass", "tried": "", "findings": []}"#;
        let twice = format!(r#"{{"schema": 1, "verdict": "pass", "checks": [{check}, {check}]}}"#);
        let deep = format!(r#"{{"schema": 1, "checks": {}"#, "[".repeat(100_000));
        for (json, why) in [
            (" \n", "empty"),
            ("FAIL  3 checks", "no JSON object"),
            (r#"[1, "pass"]"#, "no JSON object"),
            (r#"{"name": "x"}"#, "no `schema`"),
            (r#"{"schema": "a secret"}"#, "no version number"),
            (r#"{"schema": 1, "verdict": "pa"#, "cut short"),
            (r#"{"schema": 1, "verdict": "pass"}"#, "missing field `checks`"),
            (r#"{"schema": 2, "verdict": "pass", "checks": []}"#, "schema 2, which is newer"),
            (r#"{"verdict": {"new": "shape"}, "schema": 7}"#, "schema 7, which is newer"),
            (&twice, "twice"),
            (&deep, "cut short"),
        ] {
            let error = Report::parse(json.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }

    #[test]
    fn a_report_that_powershell_saved_is_read() {
        let json = "\u{feff}{\"schema\": 1, \"verdict\": \"fail\", \"checks\": []}";
        let bytes: Vec<u8> = json.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Report::parse(&bytes).unwrap().verdict, crate::Verdict::Fail);
    }
}
