//! Counts what is read, and formats it as Kafka's tool does.

use std::{
    str::FromStr,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use jiff::ZonedDateTime;

const MIB: f64 = (1 << 20) as f64;
pub const FIGURE_NAMES: &str = "data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, \
                                rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec";

/// The totals at some moment.
#[derive(Clone, Copy)]
pub struct Snapshot {
    pub time: Instant,
    pub records: u64,
    /// The bytes of keys and values.
    pub bytes: u64,
    /// The time spent on joining the group.
    pub joining: Duration,
}

impl Snapshot {
    /// Formats a row whose amounts are totals, and whose rates and times cover what followed `earlier`.
    pub fn figures_since(&self, earlier: &Self) -> String {
        let elapsed = self.time - earlier.time;
        let joining = self.joining.saturating_sub(earlier.joining);
        let fetching = elapsed.saturating_sub(joining);
        let rates = |time: Duration| {
            let rate = |amount: f64| if time.is_zero() { 0.0 } else { amount / time.as_secs_f64() };
            (rate((self.bytes - earlier.bytes) as f64 / MIB), rate((self.records - earlier.records) as f64))
        };
        let (mib_rate, record_rate) = rates(elapsed);
        let (fetch_mib_rate, fetch_record_rate) = rates(fetching);
        format!(
            "{:.4}, {mib_rate:.4}, {}, {record_rate:.4}, {}, {}, {fetch_mib_rate:.4}, {fetch_record_rate:.4}",
            self.bytes as f64 / MIB,
            self.records,
            joining.as_millis(),
            fetching.as_millis()
        )
    }
}

/// A pattern of Java's SimpleDateFormat, translated to one of strftime.
#[derive(Clone)]
pub struct DateFormat(String);

impl DateFormat {
    pub fn now(&self) -> String {
        ZonedDateTime::now().strftime(&self.0).to_string()
    }
}

impl FromStr for DateFormat {
    type Err = anyhow::Error;

    fn from_str(pattern: &str) -> Result<Self> {
        let mut out = String::new();
        let mut is_quoted = false;
        let characters = Vec::from_iter(pattern.chars());
        for run in characters.chunk_by(char::eq) {
            let letter = run[0];
            let width = run.len();
            if letter == '\'' {
                is_quoted ^= width % 2 == 1;
                out += &"'".repeat(width / 2);
            } else if is_quoted || !letter.is_ascii_alphabetic() {
                out += &String::from_iter(run).replace('%', "%%");
            } else {
                out += if width == 1 && "MdHhms".contains(letter) { "%-" } else { "%" };
                out += conversion(letter, width)?;
            }
        }
        Ok(Self(out))
    }
}

fn conversion(letter: char, width: usize) -> Result<&'static str> {
    Ok(match (letter, width) {
        ('y', 2) => "y",
        ('y', _) => "Y",
        ('M', ..=2) => "m",
        ('M', 3) => "b",
        ('M', _) => "B",
        ('E', ..=3) => "a",
        ('E', _) => "A",
        ('d', _) => "d",
        ('H', _) => "H",
        ('h', _) => "I",
        ('m', _) => "M",
        ('s', _) => "S",
        ('S', _) => "3f",
        ('a', _) => "p",
        ('X', 3) => ":z",
        ('Z' | 'X', _) => "z",
        _ => bail!("the letter {letter} is not supported; plain text goes in single quotes"),
    })
}
