//! `logwheel get-offsets`: Kafka's tool of that name.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    ops::Range,
};

use anyhow::{Context, Result, anyhow, ensure};
use logwheel_client::TopicPartition;

use crate::{
    common::{ConnectionFlags, TopicPattern},
    failure::{CommandResult, Failures},
};

/// These names stand for the times from -1 down.
const TIMES: [&str; 5] = ["latest", "earliest", "max-timestamp", "earliest-local", "latest-tiered"];

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  logwheel get-offsets --bootstrap-server 127.0.0.1:9092 --topic orders --time earliest"
)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// A topic's name, or a regular expression. By default all topics
    #[arg(long)]
    topic: Option<TopicPattern>,
    /// Only these partitions, with commas
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',', value_parser = partition_index)]
    partitions: Vec<i32>,
    /// Topics with partitions or ranges of them, such as a:1,b:0-3,c,d:5-. A range leaves out its end
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', value_parser = rule, conflicts_with_all = ["topic", "partitions"])]
    topic_partitions: Vec<Rule>,
    /// A timestamp in milliseconds, or latest (-1), earliest (-2), max-timestamp (-3), earliest-local (-4) or
    /// latest-tiered (-5)
    #[arg(long, default_value = "latest", allow_negative_numbers = true, value_parser = time)]
    time: i64,
    /// Leave out topics such as __consumer_offsets
    #[arg(long)]
    exclude_internal_topics: bool,
}

#[derive(Clone)]
struct Rule {
    topic: TopicPattern,
    indexes: Range<i32>,
}

fn rule(text: &str) -> Result<Rule> {
    let (topic, indexes) = text.trim().split_once(':').unwrap_or((text, ""));
    let bound = |text: &str, default| if text.is_empty() { Ok(default) } else { partition_index(text) };
    let indexes = match indexes.split_once('-') {
        Some((start, end)) => bound(start, 0)?..bound(end, i32::MAX)?,
        None => bound(indexes, 0)?..bound(indexes, i32::MAX)?.saturating_add(1),
    };
    Ok(Rule { topic: if topic.is_empty() { ".*" } else { topic }.parse()?, indexes })
}

fn partition_index(text: &str) -> Result<i32> {
    text.trim()
        .parse()
        .ok()
        .filter(|index| *index >= 0)
        .with_context(|| format!("{text:?} is not a partition's number"))
}

fn time(text: &str) -> Result<i64> {
    let named = TIMES.iter().position(|name| *name == text).map(|place| -1 - place as i64);
    let time = named.or_else(|| text.parse().ok()).filter(|time| *time >= -(TIMES.len() as i64));
    time.with_context(|| format!("expected a timestamp in milliseconds, or one of {}", TIMES.join(", ")))
}

impl Args {
    fn selects(&self, topic: &str, index: i32) -> bool {
        if !self.topic_partitions.is_empty() {
            return self.topic_partitions.iter().any(|rule| rule.indexes.contains(&index) && rule.topic.matches(topic));
        }
        self.topic.as_ref().is_none_or(|pattern| pattern.matches(topic))
            && (self.partitions.is_empty() || self.partitions.contains(&index))
    }
}

pub fn execute(args: &Args) -> CommandResult {
    let mut admin = args.connection.connect()?;
    let mut partitions = BTreeSet::new();
    let mut failures = Failures::default();
    for (name, topic) in
        admin.topics()?.iter().filter(|(_, topic)| !(args.exclude_internal_topics && topic.is_internal))
    {
        for state in topic.partitions.iter().filter(|state| args.selects(name, state.partition_index)) {
            let partition = TopicPartition::new(name, state.partition_index);
            if state.leader_id.0 < 0 {
                failures.note::<()>(Err(anyhow!("{partition} has no leader")));
            }
            partitions.insert(partition);
        }
    }
    ensure!(!partitions.is_empty(), "no partition matches: see which there are with `logwheel topics --describe`");
    let mut out = io::BufWriter::new(io::stdout().lock());
    for (TopicPartition { topic, index }, offset) in admin.offsets(&partitions, args.time)? {
        writeln!(out, "{topic}:{index}:{offset}")?;
    }
    out.flush()?;
    Ok(failures.exit_code())
}
