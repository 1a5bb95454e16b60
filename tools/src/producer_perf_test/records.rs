//! The keys and values to send.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use logwheel_load::{Payload, ProducerConfig, ValuePool};
use regex::Regex;

use super::flags::{Args, KeyDistribution};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// `None` for `--payload-monotonic`. Also returns how many records a file held.
pub fn value_pool(args: &Args, producer: &ProducerConfig) -> Result<(Option<ValuePool>, usize)> {
    let seed = args.random_seed as u64;
    let pool = |payload| ValuePool::new(&payload, producer.most_bytes_in_batch(), false, seed);
    if let Some(size) = args.record_size {
        producer.check_record_size(size)?;
        return Ok((Some(pool(Payload::Generated { size, compressibility: 0.0 }).into_letters()), 0));
    }
    let Some(path) = &args.payload_file else { return Ok((None, 0)) };
    let delimiter = Regex::new(&args.payload_delimiter).context("--payload-delimiter is not a regular expression")?;
    ensure!(!delimiter.is_match(""), "--payload-delimiter matches the empty text; for a plain | write '\\|'");
    let text = read_text(path).with_context(|| path.display().to_string())?;
    let mut records = split(&text, &delimiter);
    let longest = records.iter().map(Vec::len).max().with_context(|| format!("{} holds no records", path.display()))?;
    producer.check_record_size(longest).with_context(|| path.display().to_string())?;
    fastrand::Rng::with_seed(seed).shuffle(&mut records);
    let count = records.len();
    Ok((Some(pool(Payload::Records(records.into()))), count))
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 256 MiB: give a sample of it");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8 text: save it as UTF-8");
    Ok(text.into_owned())
}

/// Line ends count as `\n` unless the delimiter asks for `\r`. Blank records are left out.
fn split(text: &str, delimiter: &Regex) -> Vec<Vec<u8>> {
    let keeps_returns = delimiter.as_str().contains(r"\r") || delimiter.as_str().contains('\r');
    let text = if keeps_returns { text.to_owned() } else { text.replace("\r\n", "\n").replace('\r', "\n") };
    let records = delimiter.split(text.trim_end_matches(['\r', '\n']));
    records.filter(|record| !record.trim().is_empty()).map(|record| record.as_bytes().to_vec()).collect()
}

/// Keys as numbers, which are sent in decimal.
pub struct Keys {
    distribution: KeyDistribution,
    range: u32,
    random: fastrand::Rng,
    pub current: Option<u32>,
}

impl Keys {
    pub fn new(args: &Args) -> Self {
        let (distribution, range) = (args.key_distribution, args.record_key_range.unwrap_or(1));
        let mut keys =
            Self { distribution, range, random: fastrand::Rng::with_seed(args.random_seed as u64), current: None };
        keys.advance();
        keys
    }

    #[inline]
    pub fn advance(&mut self) {
        self.current = match self.distribution {
            KeyDistribution::None => None,
            KeyDistribution::Range => Some(self.current.map_or(0, |key| (key + 1) % self.range)),
            KeyDistribution::Random => Some(self.random.u32(..self.range)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(text: &str, delimiter: &str) -> Vec<String> {
        split(text, &Regex::new(delimiter).unwrap()).into_iter().map(|bytes| bytes.try_into().unwrap()).collect()
    }

    #[test]
    fn line_ends_and_blank_lines_make_no_difference() {
        for text in ["a b\nЖ", "a b\r\nЖ\r\n", "\na b\n \n\nЖ\n\n", "a b\rЖ\r"] {
            assert_eq!(records(text, r"\n"), ["a b", "Ж"]);
        }
    }

    #[test]
    fn the_delimiter_is_a_regular_expression() {
        assert_eq!(records("a\r\nb\r\n\r\nc\r\n", r"\n\n"), ["a\nb", "c"]);
        assert_eq!(records("a\nb\r\nc", r"\r\n"), ["a\nb", "c"]);
        assert_eq!(records("a;b,c\n", "[;,]"), ["a", "b", "c"]);
    }
}
