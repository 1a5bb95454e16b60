//! What the runtime needs of a coordinator.

use std::sync::Arc;

use bytes::BytesMut;
use logwheel_coordinator::Now;
use logwheel_protocol::batch::TransactionResult;

use crate::metadata::MetadataCache;

/// The runtime gives this id to a request whose response may come later.
pub(crate) type RequestId = usize;

/// This is a key and a value. A record without a value is a tombstone.
pub(crate) type EncodedRecord = (BytesMut, Option<BytesMut>);

pub(crate) struct Effects<S: StateMachine> {
    pub records: Vec<EncodedRecord>,
    pub responses: Vec<(RequestId, S::Response)>,
    pub tasks: Vec<S::Task>,
}

/// A state machine does no I/O and reads no clock. Each input changes it at once, before its records are written. If a
/// write fails, the runtime drops the state machine and replays the log into a new one.
pub(crate) trait StateMachine: Sized + 'static {
    const TOPIC: &'static str;
    type Response: Send;
    /// This is work that the state machine wants done outside its own log.
    type Task;

    /// Takes in the log's next record, and returns false if it cannot be read. `producer_id` is given for a record that is
    /// part of a transaction.
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>, producer_id: Option<i64>) -> bool;

    fn replay_marker(&mut self, _producer_id: i64, _result: TransactionResult) {}

    /// The runtime calls this after it has replayed the last record.
    fn on_loaded(&mut self, now: Now);

    /// The runtime calls this for each image. It also calls it after loading, with the flag set, since topics may have been
    /// deleted while the partition had no coordinator.
    fn on_metadata(&mut self, _metadata: &Arc<MetadataCache>, _has_deleted_topics: bool) {}

    /// Returns what has become due since the last call.
    fn take_effects(&mut self) -> Effects<Self>;

    /// The deadline is by the monotonic clock.
    fn next_deadline_ms(&self) -> Option<i64> {
        None
    }

    /// The runtime calls this when the next deadline has come.
    fn tick(&mut self, _now: Now) {}
}

/// What an operation on a state machine is told.
pub(crate) struct OperationContext<'a> {
    /// The request was routed by this key.
    pub key: &'a str,
    pub now: Now,
    /// This is the leader epoch of the coordinator's partition.
    pub coordinator_epoch: i32,
    pub metadata: &'a MetadataCache,
}
