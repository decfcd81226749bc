//! `probe completions`: shell completions, and the man page.

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use crate::cli::Cli;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    shell: Reader,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reader {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    /// The man page
    Man,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let mut text = Vec::new();
    let shell = match args.shell {
        Reader::Bash => Some(Shell::Bash),
        Reader::Elvish => Some(Shell::Elvish),
        Reader::Fish => Some(Shell::Fish),
        Reader::Powershell => Some(Shell::PowerShell),
        Reader::Zsh => Some(Shell::Zsh),
        Reader::Man => None,
    };
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut Cli::command(), "probe", &mut text),
        None => man_page(&mut text)?,
    }
    output::print(&String::from_utf8_lossy(&text))?;
    Ok(0)
}

/// One page for all the commands.
fn man_page(text: &mut Vec<u8>) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(Cli::command());
    page.render_title(text)?;
    page.render_name_section(text)?;
    page.render_synopsis_section(text)?;
    page.render_description_section(text)?;
    page.render_options_section(text)?;
    text.extend_from_slice(b".SH COMMANDS\n");
    for command in Cli::command().get_subcommands() {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        text.extend_from_slice(
            format!(".TP\n.B probe {0}\n{about}. See \\fBprobe {0} \\-\\-help\\fR.\n", command.get_name())
                .as_bytes(),
        );
    }
    page.render_extra_section(text)
}
