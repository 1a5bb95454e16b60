//! The `recovery-point` file: how the log stood when all of it was last known to be on disk.
//!
//! It is a line with a CRC-32C in hex, and then JSON. Recovery trusts what it lists, and scans only the rest.

use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

use crate::{epochs::Epochs, segment::Segment};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RecoveryPoint {
    pub log_start_offset: Offset,
    /// Everything below is synced.
    pub offset: Offset,
    pub high_watermark: Offset,
    /// Whether a `.snapshot` of that offset holds producers.
    pub has_snapshot: bool,
    /// Compaction has seen the keys below this.
    pub clean_to: Offset,
    pub epochs: Epochs,
    pub segments: Vec<Segment>,
}

impl RecoveryPoint {
    pub fn to_bytes(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("numbers and lists serialise");
        format!("{:08x}\n{json}", crc32c::crc32c(json.as_bytes())).into_bytes()
    }

    /// `None` if it is damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (crc, json) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        let is_intact = u32::from_str_radix(crc, 16).ok()? == crc32c::crc32c(json.as_bytes());
        is_intact.then(|| serde_json::from_str(json).ok())?
    }
}
