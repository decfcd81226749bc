//! Runs one command by hand in a fresh lab.

use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use sandprobe_lab::{Running, Sandbox, by_hand};

const USAGE: &str = "usage: lab [--binary FILE] [--ro PATH]... [--rw PATH]... [--in PLACE] [--] COMMAND...

Runs COMMAND in a fresh lab, where the binary is /probe.

  --binary FILE         the probe to test [default: dist/probe]
  --ro PATH, --rw PATH  show this path to the lab's host too, at the same place
  --in PLACE            host (default), netns, bubblewrap, docker, podman or gvisor

The host has the machine's /usr, and its bridge docker0 is 192.0.2.1.";

const PLACES: [&str; 6] = ["host", "netns", "bubblewrap", "docker", "podman", "gvisor"];

struct Options {
    binary: PathBuf,
    shares: Vec<(PathBuf, bool)>,
    place: String,
    command: Vec<String>,
}

fn parse(mut words: impl Iterator<Item = String>) -> Result<Options, String> {
    let mut options = Options {
        binary: "dist/probe".into(),
        shares: Vec::new(),
        place: "host".into(),
        command: Vec::new(),
    };
    while let Some(word) = words.next() {
        let mut value = || words.next().ok_or(format!("{word} needs a value"));
        match word.as_str() {
            "--binary" => options.binary = value()?.into(),
            "--in" => options.place = value()?,
            "--ro" | "--rw" => {
                let path = std::path::absolute(value()?).map_err(|error| format!("{word}: {error}"))?;
                options.shares.push((path, word == "--rw"));
            }
            "--" => break,
            flag if flag.starts_with('-') => return Err(format!("there is no option {flag}")),
            _ => {
                options.command.push(word);
                break;
            }
        }
    }
    options.command.extend(words);
    if !PLACES.contains(&options.place.as_str()) {
        return Err(format!("there is no place {}", options.place));
    }
    if options.command.is_empty() { Err("no command".into()) } else { Ok(options) }
}

fn main() -> ExitCode {
    let options = match parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("lab: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let lab = by_hand(&options.binary, options.shares);
    let words: Vec<&str> = options.command.iter().map(String::as_str).collect();
    let mut command = match options.place.as_str() {
        "netns" => lab.netns().command(&words),
        "bubblewrap" => lab.bubblewrap().command(&words),
        "docker" => lab.docker().flags("-i").command(&words),
        "podman" => lab.podman().flags("-i").command(&words),
        "gvisor" => lab.gvisor().command(&words),
        _ => lab.host().command(&words),
    };
    command.current_dir(".").stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
    ExitCode::from(Running::start(command).wait().code as u8)
}
