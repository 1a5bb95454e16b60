//! A transaction hangs if a partition holds it open, and no coordinator is going to write a marker there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use logwheel_client::{ActiveProducers, Admin, ProducerState, TopicPartition, TransactionFilter};

use super::{
    flags::FindHangingFlags,
    lookup::{replicas_on, require_replica},
};
use crate::common::{require_partitions, tabbed_table};

const MINUTE_MS: i64 = 60_000;

pub fn find_hanging(admin: &mut Admin, flags: &FindHangingFlags) -> Result<()> {
    let partitions = partitions_to_search(admin, flags)?;
    let mut open = admin.describe_producers(&partitions, flags.broker_id)?;
    let now_ms = Timestamp::now().as_millisecond();
    let idle_ms = |producer: &ProducerState| now_ms.saturating_sub(producer.last_timestamp);
    let max_idle_ms = i64::from(flags.max_transaction_timeout) * MINUTE_MS;
    retain(&mut open, |_, producer| producer.current_txn_start_offset >= 0 && idle_ms(producer) > max_idle_ms);
    if !open.is_empty() {
        let awaited = partitions_awaiting_markers(admin, &open).context("Failed to list transactions")?;
        retain(&mut open, |partition, producer| {
            awaited.get(&producer.producer_id.0).is_none_or(|partitions| !partitions.contains(partition))
        });
        // A transaction that ended while its coordinator was being asked would look as if it hung.
        let later = admin.describe_producers(&open.keys().cloned().collect(), flags.broker_id)?;
        let transaction = |producer: &ProducerState| (producer.producer_id, producer.current_txn_start_offset);
        retain(&mut open, |partition, producer| {
            later.get(partition).into_iter().flatten().any(|other| transaction(other) == transaction(producer))
        });
    }
    let headings = [
        "Topic",
        "Partition",
        "ProducerId",
        "ProducerEpoch",
        "CoordinatorEpoch",
        "StartOffset",
        "LastTimestamp",
        "Duration(min)",
    ];
    let rows = open.iter().flat_map(|(partition, producers)| {
        producers.iter().map(|producer| {
            [
                partition.topic.clone(),
                partition.index.to_string(),
                producer.producer_id.to_string(),
                producer.producer_epoch.to_string(),
                producer.coordinator_epoch.to_string(),
                producer.current_txn_start_offset.to_string(),
                producer.last_timestamp.to_string(),
                (idle_ms(producer) / MINUTE_MS).to_string(),
            ]
        })
    });
    Ok(tabbed_table::print(headings, rows)?)
}

fn partitions_to_search(admin: &mut Admin, flags: &FindHangingFlags) -> Result<BTreeSet<TopicPartition>> {
    let Some(topic) = &flags.topic else {
        return replicas_on(admin, flags.broker_id.expect("one of the two flags is required"));
    };
    let count = admin.require_topic(topic)?;
    let indexes = flags.partition.map_or(0..=count - 1, |index| index..=index);
    let mut partitions = require_partitions(topic, count, indexes)?;
    match (flags.broker_id, flags.partition) {
        (Some(broker), Some(_)) => require_replica(admin, &partitions[0], broker)?,
        (Some(broker), None) => {
            let replicas = replicas_on(admin, broker)?;
            partitions.retain(|partition| replicas.contains(partition));
        }
        (None, _) => {}
    }
    Ok(partitions.into_iter().collect())
}

/// Returns the partitions that the coordinators are still to write markers to, by producer id.
fn partitions_awaiting_markers(
    admin: &mut Admin,
    open: &ActiveProducers,
) -> Result<BTreeMap<i64, BTreeSet<TopicPartition>>> {
    let producer_ids: BTreeSet<_> = open.values().flatten().map(|producer| producer.producer_id.0).collect();
    let filter = TransactionFilter { producer_ids: &Vec::from_iter(producer_ids), ..TransactionFilter::default() };
    let mut awaited = BTreeMap::new();
    for listing in admin.list_transactions(&filter)? {
        if let Some(transaction) = admin.describe_transaction(&listing.transactional_id)? {
            awaited.insert(transaction.producer_id, transaction.partitions);
        }
    }
    Ok(awaited)
}

/// Keeps the wanted producers, and the partitions that still have one.
fn retain(producers: &mut ActiveProducers, is_wanted: impl Fn(&TopicPartition, &ProducerState) -> bool) {
    producers.retain(|partition, producers| {
        producers.retain(|producer| is_wanted(partition, producer));
        !producers.is_empty()
    });
}
