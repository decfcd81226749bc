//! Text for a terminal of 80 columns.

/// One paragraph, ending in a newline.
pub fn wrap(text: &str, first_indent: &str, indent: &str) -> String {
    let options = textwrap::Options::new(80).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}
