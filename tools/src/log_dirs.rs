//! `logwheel log-dirs`: Kafka's tool of that name.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anyhow::ensure;
use logwheel_client::LogDir;
use logwheel_protocol::error_name;
use serde_json::json;

use crate::{
    common::{ConnectionFlags, broker_id},
    failure::{CommandResult, Failures},
    output::joined,
};

#[derive(clap::Args)]
#[command(
    mut_arg("bootstrap_server", |flag| flag.visible_alias(None)),
    args_override_self = true,
    after_help = "Example:\n  logwheel log-dirs --bootstrap-server 127.0.0.1:9092 --describe --topic-list orders | tail -n 1 | jq"
)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// Print the directories and their replicas, as one line of JSON
    #[arg(long, required = true)]
    describe: bool,
    /// Only these topics, with commas
    #[arg(long, value_name = "TOPICS", value_delimiter = ',')]
    topic_list: Vec<String>,
    /// Only these brokers, with commas
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = broker_id)]
    broker_list: Vec<i32>,
}

pub fn execute(args: &Args) -> CommandResult {
    let mut admin = args.connection.connect()?;
    let live = admin.brokers()?;
    let brokers = BTreeSet::from_iter(if args.broker_list.is_empty() { &live } else { &args.broker_list });
    for broker in &brokers {
        ensure!(live.contains(broker), "broker {broker} is not among those that are up: {}", joined(&live, ", "));
    }
    let topics: BTreeSet<_> = args.topic_list.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
    writeln!(io::stdout(), "Querying brokers for log directories information")?;
    let mut failures = Failures::default();
    let mut answered = Vec::new();
    let mut entries = Vec::new();
    for &broker in brokers {
        if let Some(dirs) = failures.note(admin.log_dirs(broker, None).map_err(Into::into)) {
            let dirs = joined(dirs.iter().map(|dir| describe(dir, &topics)), ",");
            answered.push(broker);
            entries.push(format!(r#"{{"broker":{broker},"logDirs":[{dirs}]}}"#));
        }
    }
    writeln!(io::stdout(), "Received log directory information from brokers {}", joined(answered, ","))?;
    writeln!(io::stdout(), r#"{{"brokers":[{}],"version":1}}"#, entries.join(","))?;
    Ok(failures.exit_code())
}

/// The keys are in Kafka's order, for the scripts that search the line as text.
fn describe(dir: &LogDir, topics: &BTreeSet<&str>) -> String {
    let replicas = dir.replicas.iter().filter(|(partition, _)| topics.is_empty() || topics.contains(&*partition.topic));
    let replicas = replicas.map(|(partition, log)| {
        let name = json!(partition.name());
        format!(
            r#"{{"partition":{name},"size":{},"offsetLag":{},"isFuture":{}}}"#,
            log.bytes, log.offset_lag, log.is_future
        )
    });
    let error = json!(dir.error.map(error_name));
    format!(r#"{{"partitions":[{}],"error":{error},"logDir":{}}}"#, joined(replicas, ","), json!(dir.path))
}
