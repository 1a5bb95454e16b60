//! Reads JAAS entries, from a `sasl.jaas.config` or from a file. An error gives a line and never the text, which holds passwords.

use std::{collections::BTreeMap, iter::Peekable, path::Path, vec};

use crate::{
    Secret,
    small_file::{MAX_FILE_MIB, read_small_file},
};

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub class: String,
    pub options: BTreeMap<String, Secret>,
}

pub type Sections = BTreeMap<String, Vec<Entry>>;

#[derive(PartialEq, Eq)]
enum Token {
    Text(String),
    Mark(char),
}

struct Parser {
    tokens: Peekable<vec::IntoIter<(usize, Token)>>,
    line: usize,
}

/// Reads `Class required name="value" name=value;`, one or more times.
pub fn parse_entries(text: &str) -> Result<Vec<Entry>, String> {
    let mut parser = Parser::new(text)?;
    let mut entries = vec![parser.entry()?];
    while parser.tokens.peek().is_some() {
        entries.push(parser.entry()?);
    }
    Ok(entries)
}

pub fn read_file(path: &Path) -> Result<Sections, String> {
    parse_sections(&encoding_rs::UTF_8.decode(&read_small_file(path, MAX_FILE_MIB)?).0)
}

/// Reads `Name { entries };`, any number of times.
pub fn parse_sections(text: &str) -> Result<Sections, String> {
    let mut parser = Parser::new(text)?;
    let mut sections = Sections::new();
    while parser.tokens.peek().is_some() {
        let name = parser.text("a section's name")?;
        if sections.contains_key(&name) {
            return Err(format!("line {} repeats a section", parser.line));
        }
        parser.mark('{')?;
        let entries = sections.entry(name).or_default();
        while !parser.skip('}') {
            entries.push(parser.entry()?);
        }
        parser.mark(';')?;
    }
    Ok(sections)
}

impl Parser {
    fn new(text: &str) -> Result<Self, String> {
        Ok(Self { tokens: tokenize(text)?.into_iter().peekable(), line: 1 })
    }

    fn entry(&mut self) -> Result<Entry, String> {
        let class = self.text("a login module's class")?;
        if !FLAGS.contains(&&*self.text("the word required")?.to_ascii_lowercase()) {
            return Err(self.expected("the word required"));
        }
        let mut options = BTreeMap::new();
        while !self.skip(';') {
            let name = self.text("an option, or the ; that ends the entry")?;
            self.mark('=')?;
            options.insert(name, Secret::new(self.text("an option's value")?));
        }
        Ok(Entry { class, options })
    }

    fn next_if(&mut self, accept: impl Fn(&Token) -> bool) -> Option<Token> {
        self.line = self.tokens.peek()?.0;
        self.tokens.next_if(|(_, token)| accept(token)).map(|(_, token)| token)
    }

    fn text(&mut self, what: &str) -> Result<String, String> {
        match self.next_if(|_| true) {
            Some(Token::Text(text)) => Ok(text),
            _ => Err(self.expected(what)),
        }
    }

    fn skip(&mut self, mark: char) -> bool {
        self.next_if(|token| *token == Token::Mark(mark)).is_some()
    }

    fn mark(&mut self, mark: char) -> Result<(), String> {
        if self.skip(mark) { Ok(()) } else { Err(self.expected(&mark.to_string())) }
    }

    fn expected(&self, what: &str) -> String {
        format!("line {} lacks {what}", self.line)
    }
}

/// Returns each token with its line.
fn tokenize(mut rest: &str) -> Result<Vec<(usize, Token)>, String> {
    const MARKS: &str = "=;{}";
    let mut tokens = Vec::new();
    let mut line = 1;
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        let (token, after) = if first.is_whitespace() {
            (None, after_first)
        } else if rest.starts_with("//") {
            (None, rest.trim_start_matches(|character| !matches!(character, '\n' | '\r')))
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (None, comment.split_once("*/").ok_or_else(|| format!("the comment in line {line} does not end"))?.1)
        } else if MARKS.contains(first) {
            (Some(Token::Mark(first)), after_first)
        } else if matches!(first, '"' | '\'') {
            let (text, after) =
                unquote(after_first, first).ok_or_else(|| format!("a quote in line {line} is not closed"))?;
            (Some(Token::Text(text)), after)
        } else {
            let ends_word =
                |character: char| character.is_whitespace() || MARKS.contains(character) || character == '"';
            let (word, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
            (Some(Token::Text(word.to_owned())), after)
        };
        tokens.extend(token.map(|token| (line, token)));
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(tokens)
}

/// The escapes are those of Java's `StreamTokenizer`, so a password means here what it means to Kafka.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.char_indices().peekable();
    loop {
        value.push(match characters.next()? {
            (place, character) if character == quote => return Some((value, &text[place + 1..])),
            (_, '\n' | '\r') => return None,
            (_, '\\') => match characters.next()?.1 {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let more =
                        std::iter::from_fn(|| characters.next_if(|(_, next)| next.is_digit(8)).map(|(_, digit)| digit));
                    let digits = std::iter::once(first).chain(more.take(if first <= '3' { 2 } else { 1 }));
                    char::from(u8::from_str_radix(&String::from_iter(digits), 8).ok()?)
                }
                other => other,
            },
            (_, character) => character,
        });
    }
}
