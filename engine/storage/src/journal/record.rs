//! A record describes one change to one log. An entry holds a table of them, after the batches that they describe.

use bytes::Buf;
use logwheel_protocol::Offset;
use uuid::Uuid;

pub(super) const RECORD_BYTES: usize = 53;

/// A journal names a log by its topic's id, so that replay never feeds a later topic of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogId {
    pub topic_id: Uuid,
    pub partition: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKind {
    /// The record's batches belong at its position. One without batches only says how far the log is flushed.
    Append,
    /// Whatever earlier records put at this position or later has been truncated.
    Truncation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub log: LogId,
    pub kind: RecordKind,
    /// This is the segment's base offset.
    pub segment: Offset,
    pub position: u32,
    pub length: u32,
    /// This is the log end offset after the change.
    pub end_offset: Offset,
    /// Every record below this offset is synced in its segment, or is in this journal up to here.
    pub flushed_offset: Offset,
}

impl Record {
    #[inline]
    pub(super) fn write_to(self, bytes: &mut [u8; RECORD_BYTES]) {
        bytes[..16].copy_from_slice(self.log.topic_id.as_bytes());
        bytes[16..20].copy_from_slice(&self.log.partition.to_be_bytes());
        bytes[20] = self.kind as u8;
        bytes[21..29].copy_from_slice(&self.segment.to_be_bytes());
        bytes[29..33].copy_from_slice(&self.position.to_be_bytes());
        bytes[33..37].copy_from_slice(&self.length.to_be_bytes());
        bytes[37..45].copy_from_slice(&self.end_offset.to_be_bytes());
        bytes[45..].copy_from_slice(&self.flushed_offset.to_be_bytes());
    }

    pub(super) fn from_bytes(bytes: &[u8; RECORD_BYTES]) -> Self {
        let mut fields = &bytes[..];
        Self {
            log: LogId { topic_id: Uuid::from_u128(fields.get_u128()), partition: fields.get_i32() },
            kind: if fields.get_u8() == RecordKind::Append as u8 { RecordKind::Append } else { RecordKind::Truncation },
            segment: fields.get_i64(),
            position: fields.get_u32(),
            length: fields.get_u32(),
            end_offset: fields.get_i64(),
            flushed_offset: fields.get_i64(),
        }
    }

    /// Returns what a later truncation leaves of an append.
    pub(super) fn after(self, truncation: &Self) -> Self {
        let remaining = match self.segment.cmp(&truncation.segment) {
            std::cmp::Ordering::Less => self.length,
            std::cmp::Ordering::Equal => truncation.position.saturating_sub(self.position),
            std::cmp::Ordering::Greater => 0,
        };
        Self {
            length: self.length.min(remaining),
            end_offset: self.end_offset.min(truncation.end_offset),
            flushed_offset: self.flushed_offset.min(truncation.end_offset),
            ..self
        }
    }
}
