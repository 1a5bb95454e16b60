//! This module holds the coordinator's table of transactional ids. The other files each add one kind of input.

use std::collections::BTreeMap;

use logwheel_coordinator::{Name, Now, TopicPartition};
use logwheel_protocol::{ErrorCode, batch::TransactionResult};

use crate::{
    Producer, TransactionCoordinatorConfig, TransactionMetadata, TransactionRecord, TransactionState,
    TransactionVersion,
};

/// An id counts against the limit once for each so many bytes, so that the limit also bounds memory.
const BYTES_PER_COUNTED_ID: usize = 256;

#[derive(Debug, Default)]
pub struct Effects {
    pub records: Vec<TransactionRecord>,
    pub markers: Vec<Markers>,
}

/// The caller writes a marker to each partition that still exists, retries for as long as it is the coordinator, and then
/// calls [`TransactionCoordinator::on_markers_written`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Markers {
    pub transactional_id: Name,
    pub producer: Producer,
    pub result: TransactionResult,
    pub raises_epoch: bool,
    pub partitions: Vec<TopicPartition>,
}

#[derive(Debug)]
pub struct TransactionCoordinator {
    pub(crate) config: TransactionCoordinatorConfig,
    pub(crate) transactions: BTreeMap<Name, TransactionMetadata>,
    /// Each transaction that is Ongoing or in a Prepare state is here, with its start by the monotonic clock.
    pub(crate) unfinished: BTreeMap<Name, i64>,
    counted_ids: usize,
    effects: Effects,
}

impl TransactionCoordinator {
    pub fn new(config: TransactionCoordinatorConfig) -> Self {
        Self {
            config,
            transactions: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            counted_ids: 0,
            effects: Effects::default(),
        }
    }

    /// Applies the next record of the log. The caller calls [`Self::on_loaded`] after the last.
    pub fn replay(&mut self, TransactionRecord { transactional_id: id, value }: TransactionRecord) {
        let count = counted_ids(&id);
        let exists = value.is_some();
        let existed = match value {
            Some(metadata) => self.transactions.insert(id, metadata).is_some(),
            None => self.transactions.remove(&id).is_some(),
        };
        self.counted_ids = self.counted_ids + count * usize::from(exists) - count * usize::from(existed);
    }

    /// Sends the markers of every decided transaction again, since the last coordinator may not have written them all.
    pub fn on_loaded(&mut self, now: Now) {
        for (id, metadata) in self.transactions.iter().filter(|(_, metadata)| metadata.state.is_unfinished()) {
            let age_ms = (now.wall_ms - metadata.start_ms).max(0);
            self.unfinished.insert(id.clone(), now.monotonic_ms - age_ms);
            self.effects.markers.extend(markers_of(id, metadata));
        }
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Whether the id's markers are being written. Until they are, most requests get `CONCURRENT_TRANSACTIONS`.
    pub fn is_completing(&self, id: &str) -> bool {
        self.describe(id).is_some_and(|metadata| matches!(metadata.state, TransactionState::Prepare(_)))
    }

    pub fn describe(&self, id: &str) -> Option<&TransactionMetadata> {
        self.transactions.get(id)
    }

    pub fn list(&self) -> impl Iterator<Item = (&Name, &TransactionMetadata)> {
        self.transactions.iter()
    }

    /// Returns the number of unfinished transactions, and the monotonic time at which the oldest began.
    pub fn unfinished(&self) -> (usize, Option<i64>) {
        (self.unfinished.len(), self.unfinished.values().min().copied())
    }

    pub(crate) fn has_room_for(&self, id: &str) -> bool {
        self.counted_ids + counted_ids(id) <= self.config.max_ids
    }

    pub(crate) fn find(&self, id: &str) -> Result<&TransactionMetadata, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest);
        }
        self.describe(id).ok_or(ErrorCode::InvalidProducerIdMapping)
    }

    /// Stores an id's new metadata, and adds its record and any markers to the effects.
    pub(crate) fn store(&mut self, now: Now, id: &str, mut metadata: TransactionMetadata) {
        let id = self.transactions.get_key_value(id).map_or_else(|| id.into(), |(known, _)| known.clone());
        metadata.last_update_ms = now.wall_ms;
        if metadata.state.is_unfinished() {
            self.unfinished.entry(id.clone()).or_insert(now.monotonic_ms);
        } else {
            self.unfinished.remove(&id);
        }
        self.effects.markers.extend(markers_of(&id, &metadata));
        self.write(TransactionRecord { transactional_id: id, value: Some(metadata) });
    }

    pub(crate) fn write(&mut self, record: TransactionRecord) {
        self.effects.records.push(record.clone());
        self.replay(record);
    }
}

fn counted_ids(id: &str) -> usize {
    id.len().div_ceil(BYTES_PER_COUNTED_ID)
}

fn markers_of(id: &Name, metadata: &TransactionMetadata) -> Option<Markers> {
    let TransactionState::Prepare(result) = metadata.state else { return None };
    Some(Markers {
        transactional_id: id.clone(),
        producer: metadata.producer,
        result,
        raises_epoch: metadata.version == TransactionVersion::V2 || metadata.was_fenced,
        partitions: metadata.partitions.iter().cloned().collect(),
    })
}
