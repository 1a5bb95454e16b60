//! The `recovery-point` file describes the log as it was when all of it was last known to be on disk.
//!
//! The file holds a line with a CRC-32C in hex, and then JSON. Recovery trusts what it lists, and scans only the rest.
//! The field names here and in `Segment` are part of that format.

use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

use crate::{
    leader_epoch_cache::LeaderEpochCache, segment::Segment, segment_list::SegmentList,
    transaction_state::TransactionState,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RecoveryPoint {
    pub log_start_offset: Offset,
    /// All records below this offset are synced.
    pub offset: Offset,
    pub high_watermark: Offset,
    /// If this is set, the producer state is in the `.snapshot` file named after `offset`.
    pub has_snapshot: bool,
    /// This is the first dirty offset: compaction has seen all keys below it.
    pub clean_to: Offset,
    pub epochs: LeaderEpochCache,
    #[serde(default, skip_serializing_if = "TransactionState::is_unused")]
    pub transactions: TransactionState,
    /// The segments before `segments` are in this list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment_list: Option<SegmentList>,
    pub segments: Vec<Segment>,
}

impl RecoveryPoint {
    pub fn to_bytes(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("numbers and lists serialise");
        format!("{:08x}\n{json}", crc32c::crc32c(json.as_bytes())).into_bytes()
    }

    /// Returns `None` if the file is damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (crc, json) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        let is_intact = u32::from_str_radix(crc, 16).ok()? == crc32c::crc32c(json.as_bytes());
        if is_intact { serde_json::from_str(json).ok() } else { None }
    }
}
