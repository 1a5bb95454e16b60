//! Prints what coordinators know of transactional ids, and what a replica knows of producers.

use anyhow::{Context, Result};
use jiff::Timestamp;
use logwheel_client::{Admin, TransactionFilter};

use super::{
    flags::PartitionFlags,
    lookup::{require_partition, require_replica, require_transaction},
};
use crate::{common::tabbed_table, output::joined};

pub fn list(admin: &mut Admin, filter: &TransactionFilter<'_>) -> Result<()> {
    let listings = admin.list_transactions(filter).context("Failed to list transactions")?;
    let rows = listings.into_iter().map(|listing| {
        [listing.transactional_id, listing.coordinator.to_string(), listing.producer_id.to_string(), listing.state]
    });
    Ok(tabbed_table::print(["TransactionalId", "Coordinator", "ProducerId", "TransactionState"], rows)?)
}

pub fn transaction(admin: &mut Admin, id: &str) -> Result<()> {
    let found = require_transaction(admin, id)
        .with_context(|| format!("Failed to describe transaction state of transactional-id `{id}`"))?;
    let headings = [
        "CoordinatorId",
        "TransactionalId",
        "ProducerId",
        "ProducerEpoch",
        "TransactionState",
        "TransactionTimeoutMs",
        "CurrentTransactionStartTimeMs",
        "TransactionDurationMs",
        "TopicPartitions",
    ];
    let row = [
        found.coordinator.to_string(),
        id.to_owned(),
        found.producer_id.to_string(),
        found.producer_epoch.to_string(),
        found.state,
        found.timeout_ms.to_string(),
        or_none(found.start_ms),
        or_none(found.start_ms.map(|start_ms| Timestamp::now().as_millisecond() - start_ms)),
        joined(found.partitions.iter().map(|partition| partition.name()), ","),
    ];
    Ok(tabbed_table::print(headings, [row])?)
}

pub fn producers(admin: &mut Admin, flags: &PartitionFlags, replica: Option<i32>) -> Result<()> {
    let partition = require_partition(admin, flags)?;
    if let Some(broker) = replica {
        require_replica(admin, &partition, broker)?;
    }
    let producers = admin.describe_producers(&[partition.clone()].into(), replica).with_context(|| {
        let asked = replica.map_or_else(|| "leader".to_owned(), |id| format!("broker {id}"));
        format!("Failed to describe producers for partition {} on {asked}", partition.name())
    })?;
    let headings = [
        "ProducerId",
        "ProducerEpoch",
        "LatestCoordinatorEpoch",
        "LastSequence",
        "LastTimestamp",
        "CurrentTransactionStartOffset",
    ];
    let rows = producers.values().flatten().map(|producer| {
        [
            producer.producer_id.to_string(),
            producer.producer_epoch.to_string(),
            producer.coordinator_epoch.to_string(),
            producer.last_sequence.to_string(),
            producer.last_timestamp.to_string(),
            or_none(Some(producer.current_txn_start_offset).filter(|offset| *offset >= 0)),
        ]
    });
    Ok(tabbed_table::print(headings, rows)?)
}

fn or_none(number: Option<i64>) -> String {
    number.map_or_else(|| "None".to_owned(), |number| number.to_string())
}
