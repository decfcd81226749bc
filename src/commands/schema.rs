//! `probe schema`: JSON Schemas, made from the types that read and write the files.

use sandprobe_core::Report;
use sandprobe_reports::formats::to_json;

use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value = "report", ignore_case = true)]
    of: Document,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Report,
    Policy,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    print(&match args.of {
        Document::Report => Report::schema_text(),
        Document::Policy => to_json(&sandprobe_core::policy::schema()),
    })?;
    Ok(0)
}
