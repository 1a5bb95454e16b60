//! Works out a group's new offsets, and commits them.

use std::{collections::BTreeMap, io};

use anyhow::{Context, Result, ensure};
use logwheel_client::{Admin, EARLIEST, GroupDescription, LATEST, Offsets, TopicPartition};
use logwheel_protocol::Offset;

use super::{
    flags::{Args, ResetTarget, TopicScope},
    lookup::{missing_group, resolve_partitions},
    offsets_file::{self, OffsetsFile},
    table,
};
use crate::{failure::Failures, output::warn};

pub fn reset(
    admin: &mut Admin,
    args: &Args,
    ids: &[String],
    file: Option<&OffsetsFile>,
    failures: &mut Failures,
) -> Result<()> {
    let mut plans = BTreeMap::new();
    for id in ids.iter().filter(|id| !args.all_groups || file.is_none_or(|file| file.contains_key(*id))) {
        plans.extend(failures.note(reset_group(admin, args, id, file)).map(|plan| (id.clone(), plan)));
    }
    if plans.is_empty() {
        return Ok(());
    }
    if !args.execute && !args.dry_run {
        warn("nothing has been changed: add --execute to commit these offsets");
    }
    if args.export {
        return offsets_file::write(&plans, args.group.len() != 1, io::stdout());
    }
    let rows = plans.iter().flat_map(|(id, plan)| {
        plan.iter().map(|(at, offset)| [id.clone(), at.topic.clone(), at.index.to_string(), offset.to_string()])
    });
    let columns = [("GROUP", 15, true), ("TOPIC", 15, true), ("PARTITION", 10, true), ("NEW-OFFSET", 0, true)];
    Ok(table::print_after_blank_line(columns, rows)?)
}

fn reset_group(admin: &mut Admin, args: &Args, id: &str, file: Option<&OffsetsFile>) -> Result<Offsets> {
    let group = admin.describe_group(id)?;
    if let Some(GroupDescription { state, .. }) = &group {
        ensure!(state.as_str() == "Empty", "group '{id}' is {state}: stop its consumers before resetting its offsets");
    }
    let is_new = group.is_none();
    let committed: Offsets = admin.committed_offsets(id)?.into_iter().map(|(at, found)| (at, found.offset)).collect();
    let targets: BTreeMap<_, _> = match (args.target(), file) {
        (Some(target), _) if args.all_topics => {
            group.ok_or_else(|| missing_group(id))?;
            ensure!(args.all_groups || !committed.is_empty(), "group '{id}' has no offsets: name a topic with --topic");
            committed.keys().map(|partition| (partition.clone(), target)).collect()
        }
        (Some(target), _) => resolve_partitions(admin, &args.topic)?.into_iter().map(|at| (at, target)).collect(),
        (None, file) => {
            let listed = file.and_then(|file| file.get(id));
            listed_targets(
                admin,
                listed.with_context(|| format!("the file has no row for group '{id}'"))?,
                &args.topic,
            )?
        }
    };
    let plan = plan(admin, &targets, &committed, args.target()).with_context(|| format!("group '{id}'"))?;
    if args.execute && !plan.is_empty() {
        admin.commit_offsets(id, &plan)?;
        if is_new {
            warn(format_args!("there was no group '{id}', so it has been made"));
        }
    }
    Ok(plan)
}

/// Returns the targets that a file lists, narrowed to the partitions that `--topic` names.
fn listed_targets(
    admin: &mut Admin,
    listed: &Offsets,
    scopes: &[TopicScope],
) -> Result<BTreeMap<TopicPartition, ResetTarget>> {
    let topics = TopicPartition::indexes_by_topic(listed.keys()).into_iter();
    let whole: Vec<_> =
        topics.map(|(name, indexes)| TopicScope { name: name.to_owned(), partitions: Some(indexes) }).collect();
    let partitions = resolve_partitions(admin, if scopes.is_empty() { &whole } else { scopes })?.into_iter();
    let targets: BTreeMap<_, _> =
        partitions.filter_map(|at| listed.get(&at).map(|offset| (at, ResetTarget::Offset(*offset)))).collect();
    ensure!(!targets.is_empty(), "the file has no row for what --topic names");
    Ok(targets)
}

fn plan(
    admin: &mut Admin,
    targets: &BTreeMap<TopicPartition, ResetTarget>,
    committed: &Offsets,
    common: Option<ResetTarget>,
) -> Result<Offsets> {
    let partitions = targets.keys().cloned().collect();
    let starts = admin.offsets(&partitions, EARLIEST)?;
    let ends = admin.offsets(&partitions, LATEST)?;
    let since = match common {
        // The time is kept from being negative, since ListOffsets gives negative timestamps other meanings.
        Some(ResetTarget::Time(time)) => admin.offsets(&partitions, time.as_millisecond().max(0))?,
        _ => Offsets::new(),
    };
    let new_offset = |partition: &TopicPartition, target| -> Result<Offset> {
        let range = starts.get(partition).zip(ends.get(partition));
        let (&start, &end) = range.with_context(|| format!("{partition} has no leader"))?;
        let wanted = match target {
            ResetTarget::Earliest => return Ok(start),
            ResetTarget::Latest => return Ok(end),
            ResetTarget::Current => return Ok(*committed.get(partition).unwrap_or(&end)),
            ResetTarget::Time(_) => return Ok(*since.get(partition).unwrap_or(&end)),
            ResetTarget::Offset(offset) => offset,
            ResetTarget::Shift(by) => committed
                .get(partition)
                .with_context(|| format!("{partition} has no offset to shift"))?
                .saturating_add(by),
        };
        let nearest = wanted.min(end).max(start);
        if nearest != wanted {
            warn(format_args!("{partition} has no offset {wanted}, and the nearest is {nearest}"));
        }
        Ok(nearest)
    };
    targets.iter().map(|(partition, target)| Ok((partition.clone(), new_offset(partition, *target)?))).collect()
}
