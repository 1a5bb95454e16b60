//! RE2 takes some text literally that the regex crate refuses or reads as an operator. This module escapes that text.

use regex_syntax::escape;

pub(crate) fn from_re2(mut rest: &str) -> String {
    let mut pattern = String::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            // Java's `Pattern.quote` writes this.
            let literal;
            (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            pattern += &escape(literal);
            continue;
        }
        match take_item(&mut rest) {
            "[" => copy_class(&mut rest, &mut pattern),
            "{" if !is_repetition(rest) => pattern += r"\{",
            r"\<" => pattern += "<",
            r"\>" => pattern += ">",
            item => pattern += item,
        }
    }
    pattern
}

/// Takes a character, or an escape.
fn take_item<'a>(rest: &mut &'a str) -> &'a str {
    let characters = match rest.as_bytes() {
        [b'\\', b'x', b'{', ..] => rest.chars().take_while(|character| *character != '}').count() + 1,
        [b'\\', b'x', ..] => 4,
        [b'\\', ..] => 2,
        _ => 1,
    };
    let item;
    (item, *rest) = rest.split_at(rest.char_indices().nth(characters).map_or(rest.len(), |(place, _)| place));
    item
}

/// Whether the text after an opening brace is a repetition count, such as `2,5}`.
fn is_repetition(text: &str) -> bool {
    let after_counts = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == ',');
    text.starts_with(|character: char| character.is_ascii_digit()) && after_counts.starts_with('}')
}

/// In RE2 classes do not nest and have no set operations, and a dash that is part of no range is a dash.
fn copy_class(rest: &mut &str, pattern: &mut String) {
    let literal = |item: &str| if item.starts_with('\\') { item.to_owned() } else { escape(item) };
    pattern.push('[');
    if rest.starts_with('^') {
        *pattern += take_item(rest);
    }
    let mut is_first = true;
    while !rest.is_empty() && (std::mem::take(&mut is_first) || !rest.starts_with(']')) {
        let name = rest.strip_prefix("[:").and_then(|text| text.split_once(":]"));
        if let Some((name, after)) = name {
            *pattern += &format!("[:{name}:]");
            *rest = after;
            continue;
        }
        let item = take_item(rest);
        *pattern += &literal(item);
        let is_class = [r"\d", r"\s", r"\w"].iter().any(|class| class.eq_ignore_ascii_case(item));
        if !is_class && rest.starts_with('-') && !rest.starts_with("-]") {
            *pattern += take_item(rest);
            *pattern += &literal(take_item(rest));
        }
    }
}
