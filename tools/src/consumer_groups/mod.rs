//! `logwheel consumer-groups`: Kafka's tool of that name.

mod delete;
mod describe;
mod flags;
mod group;
mod offsets;
mod offsets_file;
mod reset;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
pub use flags::Args;
use logwheel_report::printable;

use crate::{
    client::{Cluster, ListedGroup},
    failure::{CommandResult, Failures, wrong_call},
};

pub fn execute(args: &Args) -> CommandResult {
    args.check().map_err(wrong_call)?;
    let only_group = args.group.first().filter(|_| args.group.len() == 1).map(String::as_str);
    let read = |path: &PathBuf| offsets_file::read(path, only_group).with_context(|| path.display().to_string());
    let file = args.from_file.as_ref().map(read).transpose().map_err(wrong_call)?;
    let (cluster, mut failures) = (&mut args.connection.connect()?, Failures::default());
    let mut ids = BTreeSet::from_iter(args.group.iter().cloned());
    if args.all_groups {
        ids.extend(consumer_groups(cluster)?.into_keys());
    }
    let ids = Vec::from_iter(ids);
    let done = if args.list {
        list(cluster, args)
    } else if args.delete {
        delete::groups(cluster, &ids, &mut failures)
    } else if args.reset_offsets {
        reset::reset(cluster, args, &ids, file.as_ref(), &mut failures)
    } else {
        for id in &ids {
            failures.note(if args.describe {
                describe::describe(cluster, args, id)
            } else {
                delete::offsets(cluster, id, &args.topic)
            });
        }
        Ok(())
    };
    failures.note(done);
    Ok(failures.exit_code())
}

fn missing_group(id: &str) -> anyhow::Error {
    anyhow!("group '{id}' does not exist")
}

/// Connect's workers, share groups and others are groups too. One that only commits offsets has no protocol.
fn consumer_groups(cluster: &mut Cluster) -> Result<BTreeMap<String, ListedGroup>> {
    let mut groups = cluster.groups()?;
    groups.retain(|_, group| matches!(group.protocol_type.as_str(), "consumer" | ""));
    Ok(groups)
}

fn list(cluster: &mut Cluster, args: &Args) -> Result<()> {
    let admits = |filter: &Option<Vec<String>>, value: &str| {
        filter.as_ref().is_none_or(|any| any.is_empty() || any.iter().any(|wanted| wanted.eq_ignore_ascii_case(value)))
    };
    let rows = consumer_groups(cluster)?.into_iter().map(|(id, group)| {
        let kind = if group.group_type.eq_ignore_ascii_case("consumer") { "Consumer" } else { "Classic" };
        [id, kind.to_owned(), group.group_state.to_string()]
    });
    let mut rows = rows.filter(|[_, kind, state]| admits(&args.types, kind) && admits(&args.state, state));
    if args.state.is_none() && args.types.is_none() {
        return Ok(rows.try_for_each(|[id, ..]| writeln!(io::stdout(), "{}", printable(&id)))?);
    }
    Ok(table::print(
        [("GROUP", 25, true), ("TYPE", 20, args.types.is_some()), ("STATE", 20, args.state.is_some())],
        rows,
    )?)
}
