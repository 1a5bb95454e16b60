//! Keeping users' text as text, wherever it is shown.

pub const TERMINAL_COLUMNS: usize = 120;

/// Spells out control characters and direction overrides, which a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A paragraph for a terminal that opens with `bullet`, ends with a newline, and hangs under its first word.
pub fn paragraph(bullet: &str, text: &str) -> String {
    let indent = " ".repeat(bullet.len());
    let options = textwrap::Options::new(TERMINAL_COLUMNS).initial_indent(bullet).subsequent_indent(&indent);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: &[String], shown: usize) -> String {
    match items.split_at_checked(shown) {
        Some((first, rest)) if !rest.is_empty() => format!("{}; and {} more", first.join("; "), rest.len()),
        _ => items.join("; "),
    }
}

/// Printable text with its markup escaped.
pub fn markdown(text: &str) -> String {
    let escape = |character| r"\`*_[]<>|&~#$@".contains(character).then_some('\\').into_iter().chain([character]);
    text.chars().flat_map(escape).collect()
}

/// Printable text that a spreadsheet will not take for a formula.
pub fn spreadsheet_cell(text: &str) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}
