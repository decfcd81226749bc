//! Finds the paths that a Rust source file names, in `use` lines and anywhere else.

use std::iter::Peekable;
use std::vec::IntoIter;

/// Words, `::` and single marks, without comments and literals.
pub fn tokens(mut source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        if let Some(length) = comment_or_literal(source) {
            source = &source[length..];
            continue;
        }
        let word =
            source.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(source.len());
        let length = if source.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
        let (token, rest) = source.split_at(length);
        tokens.extend((!first.is_whitespace()).then_some(token));
        source = rest;
    }
    tokens
}

/// The length of the comment, string or character that `source` starts with. The `r#` of `r#priv` counts too.
fn comment_or_literal(source: &str) -> Option<usize> {
    let through =
        |from: usize, end: &str| source[from..].find(end).map_or(source.len(), |at| from + at + end.len());
    if let Some(raw) = source.strip_prefix('r').or_else(|| source.strip_prefix("br")) {
        let text = raw.trim_start_matches('#');
        let (hashes, start) = (&raw[..raw.len() - text.len()], source.len() - text.len());
        return match text.starts_with('"') {
            true => Some(through(start + 1, &format!("\"{hashes}"))),
            false => (!hashes.is_empty()).then_some(start),
        };
    }
    let mut letters = source.char_indices();
    match (letters.next()?.1, letters.clone().next()?.1) {
        ('/', '/') => Some(through(2, "\n")),
        ('/', '*') => Some(through(2, "*/")),
        ('\'', '\\') => Some(through(3, "'")),
        // A lifetime has no closing quote.
        ('\'', _) => letters.nth(1).filter(|&(_, letter)| letter == '\'').map(|(at, _)| at + 1),
        ('"', _) => loop {
            match letters.next()? {
                (_, '\\') => _ = letters.next(),
                (at, '"') => break Some(at + 1),
                _ => {}
            }
        },
        _ => None,
    }
}

/// Every path of two or more segments in the file of `module`. `self` and `super` become paths from `crate`.
pub fn named_in(module: &str, source: &str) -> Vec<String> {
    let mut tokens = tokens(source).into_iter().peekable();
    // One entry for each open brace: the name of the inline module that it opens, if it opens one.
    let mut braces: Vec<Option<&str>> = Vec::new();
    let (mut next_module, mut found) = (None, Vec::new());
    while let Some(token) = tokens.next() {
        match token {
            "mod" => next_module = tokens.next(),
            ";" => next_module = None,
            "{" => braces.push(next_module.take()),
            "}" => _ = braces.pop(),
            _ if token.starts_with(char::is_alphabetic) && tokens.peek() == Some(&"::") => {
                let here: Vec<_> = module.split("::").chain(braces.iter().flatten().copied()).collect();
                found.extend(expand(token, &mut tokens).iter().map(|path| resolve(&here, path)));
            }
            _ => {}
        }
    }
    found
}

/// Reads on from `first`, and turns `a::{b, c::d}` into `a::b` and `a::c::d`.
fn expand(first: &str, tokens: &mut Peekable<IntoIter<&str>>) -> Vec<String> {
    if first == "{" {
        let mut paths = Vec::new();
        while let Some(token) = tokens.next().filter(|&token| token != "}") {
            match token {
                "," => {}
                "as" => _ = tokens.next(),
                _ => paths.extend(expand(token, tokens)),
            }
        }
        return paths;
    }
    match tokens.next_if_eq(&"::").and_then(|_| tokens.next_if(|&token| token != "<")) {
        Some(next) => expand(next, tokens).iter().map(|rest| format!("{first}::{rest}")).collect(),
        None => vec![first.into()],
    }
}

fn resolve(module: &[&str], path: &str) -> String {
    let is_relative = path.starts_with("self::") || path.starts_with("super::");
    let mut resolved = if is_relative { module.to_vec() } else { Vec::new() };
    for segment in path.split("::") {
        match segment {
            "self" => {}
            "super" => _ = resolved.pop(),
            _ => resolved.push(segment),
        }
    }
    resolved.join("::")
}

#[test]
fn paths_are_found_however_they_are_written() {
    let source = r##"
        use crate::{a, b::{self, C as D}}; // crate::comment
        use super::super::e::F;
        fn g<'a>(_: &'a str) { ('"', "\" crate::text", r#"" crate::raw"#, crate::r#priv::h::<u8>()); }
        mod tests { use super::*; }
        use self::i;
    "##;
    let expected =
        ["a", "b", "b::C", "e::F", "priv::h", "x::y::*", "x::y::i"].map(|path| format!("crate::{path}"));
    assert_eq!(named_in("crate::x::y", source), expected);
}
