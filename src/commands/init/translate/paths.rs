//! Other tools' paths, in a policy's syntax.

use std::path::{Path, PathBuf};

use sandprobe_core::plan::{PathPattern, below_home};

/// The folders that the paths in a settings file start from.
#[derive(Default)]
pub struct Folders {
    pub home: Option<PathBuf>,
    /// The project, which a policy calls `./`.
    pub project: Option<PathBuf>,
    /// The folder that holds the file.
    pub file: Option<PathBuf>,
    /// The folder of Claude Code's user or managed settings, if the file is in it. Relative paths in those
    /// files start there, and not in the project.
    pub settings: Option<PathBuf>,
}

impl Folders {
    /// The folders for the file at this path, or for settings that belong to the working directory.
    pub fn of(file: Option<&Path>) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let home = std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from).map(real);
        let folder = file.and_then(|file| Some(real(std::path::absolute(file).ok()?.parent()?.into())));
        let chosen = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        let of_the_user: Vec<_> =
            chosen.into_iter().chain(home.iter().map(|it| it.join(".claude"))).map(real).collect();
        let settings =
            folder.clone().filter(|it| of_the_user.contains(it) || it.starts_with("/etc/claude-code"));
        Self { home, project: std::env::current_dir().ok(), file: folder, settings }
    }

    /// A path that starts at the root, at `~`, or else in the project.
    pub fn in_project(&self, text: &str) -> Result<PathPattern, String> {
        self.resolve(".", text)
    }

    /// The same, but a relative path starts where Claude Code starts those of this settings file.
    pub fn in_settings(&self, text: &str) -> Result<PathPattern, String> {
        self.in_folder(self.settings.as_deref(), text)
    }

    /// The same, but a relative path starts in the folder that holds the file.
    pub fn beside_the_file(&self, text: &str) -> Result<PathPattern, String> {
        self.in_folder(self.file.as_deref(), text)
    }

    fn in_folder(&self, folder: Option<&Path>, text: &str) -> Result<PathPattern, String> {
        let Some(folder) = folder else { return self.in_project(text) };
        match self.home.as_ref().and_then(|home| folder.strip_prefix(home).ok()) {
            Some(rest) => self.resolve(&format!("~/{}", literal(rest)?), text),
            None => self.resolve(&literal(folder)?, text),
        }
    }

    fn resolve(&self, start: &str, text: &str) -> Result<PathPattern, String> {
        let path = match text.trim() {
            "" => return Err("it is empty".into()),
            path if path.starts_with('/') || below_home(path).is_some() => path.into(),
            path if path.starts_with(['~', '$']) => return Err("it is not clear where it starts".into()),
            path => format!("{start}/{path}"),
        };
        self.without_parent_steps(&path)?
            .split('/')
            .map(split_double_star)
            .collect::<Vec<_>>()
            .join("/")
            .parse()
    }

    /// A policy has no `..`, so a path that has one is made absolute.
    fn without_parent_steps(&self, path: &str) -> Result<String, String> {
        if !path.split('/').any(|name| name == "..") {
            return Ok(path.into());
        }
        let (start, rest) = match below_home(path) {
            Some(rest) => (self.home.as_deref(), rest),
            None if path.starts_with('/') => (Some(Path::new("/")), path),
            None => (self.project.as_deref(), path),
        };
        let start = literal(start.ok_or("the folder where it starts is not known")?)?;
        let mut names = Vec::new();
        for name in start.split('/').chain(rest.split('/')).filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                names.pop();
            } else {
                names.push(name);
            }
        }
        Ok(format!("/{}", names.join("/")))
    }
}

fn literal(path: &Path) -> Result<String, String> {
    path.to_str()
        .map(PathPattern::escape)
        .ok_or_else(|| "the folder where it starts has no UTF-8 name".into())
}

/// srt reads `**.pem` as `**/*.pem`, and `key**` as `key*` with all below it.
fn split_double_star(name: &str) -> String {
    match (name.strip_prefix("**"), name.strip_suffix("**")) {
        (Some(end), _) if !end.is_empty() => format!("**/*{}", end.trim_start_matches('*')),
        (None, Some(start)) => format!("{start}*"),
        _ => name.into(),
    }
}
