//! Ends a transaction from outside: in one partition, or through its coordinator.

use anyhow::{Context, Result};
use logwheel_client::{AbortMarker, Admin, TopicPartition};
use logwheel_protocol::Offset;

use super::{
    flags::AbortFlags,
    lookup::{require_partition, require_transaction},
};

pub fn abort(admin: &mut Admin, flags: &AbortFlags) -> Result<()> {
    let partition = require_partition(admin, &flags.partition)?;
    let mut marker = match (flags.start_offset, flags.producer_id, flags.producer_epoch, flags.coordinator_epoch) {
        (Some(start_offset), ..) => marker_for(admin, &partition, start_offset)?,
        (None, Some(producer_id), Some(producer_epoch), Some(coordinator_epoch)) => {
            AbortMarker { producer_id, producer_epoch, coordinator_epoch }
        }
        _ => unreachable!("either the offset or the three others are required"),
    };
    // A producer that has had no marker shows the coordinator epoch -1. The epoch 0 fences no coordinator.
    marker.coordinator_epoch = marker.coordinator_epoch.max(0);
    admin.abort_transaction(&partition, &marker).context("Failed to abort transaction")
}

fn marker_for(admin: &mut Admin, partition: &TopicPartition, start_offset: Offset) -> Result<AbortMarker> {
    let name = partition.name();
    let producers = admin
        .describe_producers(&[partition.clone()].into(), None)
        .with_context(|| format!("Failed to validate producer state for partition {name}"))?;
    let producer = producers.values().flatten().find(|producer| producer.current_txn_start_offset == start_offset);
    let producer = producer.with_context(|| {
        format!("Could not find any open transactions starting at offset {start_offset} on partition {name}")
    })?;
    Ok(AbortMarker {
        producer_id: producer.producer_id.0,
        producer_epoch: producer.producer_epoch.try_into().context("the broker gave a producer epoch out of range")?,
        coordinator_epoch: producer.coordinator_epoch,
    })
}

pub fn force_terminate(admin: &mut Admin, id: &str) -> Result<()> {
    let failure = || format!("Failed to force terminate transactionalId `{id}`");
    // Fencing an unknown id would create it, and a mistyped one would seem to have been terminated.
    let transaction = require_transaction(admin, id).with_context(failure)?;
    admin.fence_producer(id, transaction.timeout_ms).with_context(failure)
}
