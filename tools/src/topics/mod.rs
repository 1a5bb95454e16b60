//! `logwheel topics`: Kafka's tool of that name.

mod change;
mod describe;
mod flags;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
pub use flags::Args;
use logwheel_client::{Admin, Reassignments, missing_topic};
use logwheel_protocol::messages::metadata_response::MetadataResponseTopic;
use logwheel_storage::encode_id;

use crate::{
    common::{TopicPattern, key_values},
    failure::{CommandResult, Failures, usage_error},
};

pub fn execute(args: &Args) -> CommandResult {
    let configs = args.check().and_then(|()| key_values("--config", &args.config)).map_err(usage_error)?;
    let admin = &mut args.connection.connect()?;
    if args.create
        && let Some(name) = &args.topic
    {
        change::create(admin, args, name, &configs)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut failures = Failures::default();
    let topics = select(admin, args)?;
    let reassignments = if args.describe { describe::reassignments(admin) } else { Reassignments::new() };
    for (name, topic) in topics {
        if args.list {
            writeln!(io::stdout(), "{name}")?;
        } else if args.describe {
            let lines = failures.note(describe::lines(admin, args, &name, topic, &reassignments));
            io::stdout().write_all(lines.unwrap_or_default().as_bytes())?;
        } else if args.alter {
            failures.note(change::grow(admin, args, &name, topic.partitions.len()));
        } else {
            failures.note(change::delete(admin, &name));
        }
    }
    Ok(failures.exit_code())
}

fn select(admin: &mut Admin, args: &Args) -> Result<BTreeMap<String, MetadataResponseTopic>> {
    let mut topics = admin.topics()?;
    topics.retain(|_, topic| !(args.exclude_internal && topic.is_internal));
    let may_be_missing = args.list || args.if_exists;
    if let Some(id) = &args.topic_id {
        topics.retain(|_, topic| encode_id(topic.topic_id) == *id);
        if topics.is_empty() && !may_be_missing {
            bail!("no topic has the id '{id}'");
        }
    }
    if let Some(wanted) = &args.topic {
        // A change takes a valid name literally. As a pattern, `--delete --topic a.b` would also delete `a-b`.
        let changes = args.alter || args.delete;
        let could_be_name = wanted.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if topics.contains_key(wanted) || (changes && could_be_name) {
            topics.retain(|name, _| name == wanted);
        } else {
            let pattern = wanted.parse::<TopicPattern>().with_context(|| format!("--topic '{wanted}'"));
            let pattern = pattern.map_err(usage_error)?;
            topics.retain(|name, topic| pattern.matches(name) && !(changes && topic.is_internal));
        }
        if topics.is_empty() && !may_be_missing {
            return Err(missing_topic(wanted).into());
        }
    }
    Ok(topics)
}
