//! Clients select topics and transactional ids by regular expressions in RE2's syntax, which must match a whole name.

use regex_automata::{
    Input,
    dfa::{
        Automaton, StartKind,
        dense::{self, DFA},
    },
    nfa::thompson,
};
use regex_syntax::hir::{Hir, Look};

use crate::re2::from_re2;

const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// This bounds the working memory of building the DFA, and with it the time that compiling takes.
const MAX_DETERMINIZER_BYTES: usize = 256 << 10;

/// The pattern is compiled whole, to a table with one step for each byte, so no pattern can make matching slow.
#[derive(Clone, Debug)]
pub struct NamePattern(Box<DFA<Vec<u32>>>);

impl NamePattern {
    /// An error says what is wrong with the pattern.
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("It is longer than {MAX_PATTERN_BYTES} bytes."));
        }
        // In RE2, classes such as `\w` hold ASCII alone.
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
        let parsed = parser.parse(&from_re2(pattern)).map_err(|error| error.to_string())?;
        compile(&Hir::concat(vec![parsed, Hir::look(Look::End)])).map(Self).ok_or("It is too complex.".to_owned())
    }

    pub fn matches(&self, name: &str) -> bool {
        let input = Input::new(name).anchored(regex_automata::Anchored::Yes);
        self.0.try_search_fwd(&input).is_ok_and(|found| found.is_some())
    }
}

fn compile(pattern: &Hir) -> Option<Box<DFA<Vec<u32>>>> {
    let nfa = thompson::Config::new().utf8(false).which_captures(thompson::WhichCaptures::None);
    let nfa = thompson::Compiler::new()
        .configure(nfa.nfa_size_limit(Some(MAX_COMPILED_BYTES)))
        .build_from_hir(pattern)
        .ok()?;
    let limits = dense::Config::new()
        .dfa_size_limit(Some(MAX_COMPILED_BYTES))
        .determinize_size_limit(Some(MAX_DETERMINIZER_BYTES));
    dense::Builder::new().configure(limits.start_kind(StartKind::Anchored)).build_from_nfa(&nfa).ok().map(Box::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(pattern: &str) -> Vec<&'static str> {
        let pattern = NamePattern::new(pattern).unwrap();
        ["a", "ab", "b", "a.b", "axb", "\\Q"].into_iter().filter(|name| pattern.matches(name)).collect()
    }

    #[test]
    fn a_pattern_matches_whole_names() {
        assert_eq!(matching("a|b"), ["a", "b"]);
        assert_eq!(matching("^a.*"), ["a", "ab", "a.b", "axb"]);
        assert_eq!(matching(r"\w{2,200}"), ["ab", "axb"]);
    }

    #[test]
    fn quoted_text_is_literal() {
        assert_eq!(matching(r"\Qa.\Eb"), ["a.b"]);
        assert_eq!(matching(r"\Qa.b"), ["a.b"]);
        assert_eq!(matching(r"\\Q"), ["\\Q"]);
    }

    #[test]
    fn what_re2_takes_literally_is_literal() {
        let cases = [
            (r"[\w-.]+", "a-b.c"),
            ("[a[b]+", "a[b"),
            ("[a&&b]+", "a&b"),
            ("[]a~~]+", "]~"),
            ("[^]a]", "b"),
            ("[+--]+", "+,-"),
            ("[a-c-e]+", "b-e"),
            ("[[:digit:]-x]+", "1-x"),
            ("h{", "h{"),
            ("a{,3}", "a{,3}"),
            (r"\<a{2}b{1,}\>", "<aabb>"),
            (r"[\x41-\x43]", "B"),
        ];
        for (pattern, name) in cases {
            assert!(NamePattern::new(pattern).unwrap().matches(name), "{pattern}");
        }
    }

    #[test]
    fn a_long_list_of_names_and_the_longest_name_can_be_matched() {
        let names = Vec::from_iter((0..300).map(|number| format!("orders-{number}-eu")));
        assert!(NamePattern::new(&names.join("|")).unwrap().matches("orders-299-eu"));
        assert!(NamePattern::new("[a-zA-Z0-9._-]{1,249}").unwrap().matches(&"a".repeat(249)));
    }

    #[test]
    fn invalid_and_huge_patterns_are_refused() {
        for pattern in [
            "a)(b",
            "[",
            "a\\",
            "(?=a)",
            "((a{100}){100}){100}",
            "(.{1,100}){1,60}",
            &"a".repeat(MAX_PATTERN_BYTES + 1),
        ] {
            assert!(NamePattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
