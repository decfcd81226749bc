//! A policy's errors, each shown at its line.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::keys;
use crate::StableSort;
use crate::redact::{self, starred};

/// More than these come from a file that is no policy at all.
const MAX_SHOWN: usize = 100;

/// In bytes, on either side of an error.
const WIDEST: usize = 2000;

pub struct Problem {
    pub at: Range<usize>,
    pub message: String,
}

impl Problem {
    /// Broken TOML. What a word processor or a web page slips in is named, since it cannot be seen.
    pub fn syntax(error: &toml::de::Error, source: &str) -> Self {
        let at = error.span().unwrap_or_default();
        let cause = match source.get(at.start..).and_then(|rest| rest.chars().next()) {
            Some('“' | '”' | '‘' | '’' | '„') => "; this is a curly quote, so type \" in its place",
            Some(it) if it.is_whitespace() && !it.is_ascii() => "; this is no ordinary space, so retype it",
            _ => "",
        };
        Self { at, message: format!("{}{cause}", error.message()) }
    }
}

/// The error for `problems`, which quotes neither the `secret` parts of the source nor what may be a secret.
pub fn explain(name: &str, source: &str, mut problems: Vec<Problem>, secret: &[Range<usize>]) -> String {
    problems.stable_sort_by_key(|problem| problem.at.start);
    let source = starred(source, &[secret, &foreign_parts(source)].concat());
    let source = redact::foreign(&without_logins(&source));
    let count = problems.len();
    let mut message = format!("the policy {name} has {count} error{}", if count == 1 { "" } else { "s" });
    // Drops no work: the rest are counted below.
    for problem in problems.iter().take(MAX_SHOWN) {
        message += &format!("\n\n{}", render(name, &source, problem));
    }
    if count > MAX_SHOWN {
        message += &format!("\n\nand {} more", count - MAX_SHOWN);
    }
    message
}

fn render(name: &str, source: &str, problem: &Problem) -> String {
    let start = source.floor_char_boundary(problem.at.start.min(source.trim_end().len()));
    let line_start = source[..start].rfind('\n').map_or(0, |newline| newline + 1);
    // Laying out a huge line takes seconds, so of such a line only the part near the error is shown.
    let from = if start - line_start > WIDEST { source.floor_char_boundary(start - 40) } else { line_start };
    let line = source[from..source.floor_char_boundary(start + WIDEST)].lines().next().unwrap_or_default();
    let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(from));
    let snippet = Snippet::source(line)
        .path(name)
        .line_start(source[..line_start].matches('\n').count() + 1)
        .annotation(AnnotationKind::Primary.span(within(start)..within(problem.at.end.max(start))));
    let message = redact::foreign(&without_logins(&problem.message));
    let title = Level::ERROR.primary_title(&message[..message.floor_char_boundary(400)]);
    Renderer::plain().term_width(110).render(&[title.element(snippet)])
}

/// Stars out whatever could be a URL's login, byte for byte, so that positions stay as they were.
///
/// The text may be broken TOML, and a password may hold any character, so this hides too much in doubt.
pub fn without_logins(text: &str) -> String {
    let (mut logins, mut offset) = (Vec::new(), 0);
    for piece in text.split_inclusive(['@', '\n']) {
        if piece.ends_with('@') {
            let opens_line = offset == 0 || text.as_bytes()[offset - 1] == b'\n';
            let after_scheme = piece.find("://").map(|at| at + 3);
            let after_quote = piece.find(['"', '\'', '`']).filter(|_| opens_line).map(|at| at + 1);
            logins.push(offset + after_scheme.or(after_quote).unwrap_or(0)..offset + piece.len() - 1);
        }
        offset += piece.len();
    }
    starred(text, &logins)
}

/// What must not be shown of the lines that no policy has: the file may be another one, such as a `.env`.
///
/// A table's header and a line with one of a policy's keys are shown. Of any other line, at most the key is.
fn foreign_parts(source: &str) -> Vec<Range<usize>> {
    let is_in_a_key = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let (mut parts, mut offset, mut open_brackets) = (Vec::new(), 0, 0);
    for line in source.split_inclusive('\n') {
        let from_key = line.trim_start().trim_start_matches(['"', '\'']);
        let after_key = from_key.trim_start_matches(is_in_a_key);
        let key = &from_key[..from_key.len() - after_key.len()];
        let is_known = keys::ALL.iter().any(|table| table.has(key.rsplit('.').next().unwrap_or(key)));
        let value = after_key.trim_start_matches(['"', '\'']).trim_start().strip_prefix('=');
        let is_header = line.trim_start().starts_with('[')
            && line.trim().trim_matches(['[', ']', ' ']).chars().all(is_in_a_key);

        let hidden = match value {
            _ if is_header => "",
            _ if open_brackets > 0 || (is_known && value.is_some()) => {
                let opened = open_brackets + line.matches(['[', '{']).count();
                open_brackets = opened.saturating_sub(line.matches([']', '}']).count());
                ""
            }
            // A line of base64 can end in `=` too.
            Some(value) if !value.trim().trim_matches('=').is_empty() => value.trim_start_matches(' '),
            _ if is_known => after_key,
            _ => line,
        };
        offset += line.len();
        parts.push(offset - hidden.len()..offset);
    }
    parts
}
