//! A replica's log, with what replication sees of the real one.

use std::ops::Range;

use logwheel_cluster::History;
use logwheel_protocol::Offset;

/// No two are alike.
pub type Record = u32;

#[derive(Debug, Default)]
pub struct Log {
    pub start: Offset,
    records: Vec<Record>,
    /// Retention leaves these alone.
    epochs: Vec<(i32, Offset)>,
    pub high_watermark: Offset,
    pub synced: Offset,
    synced_high_watermark: Offset,
}

impl Log {
    pub fn end(&self) -> Offset {
        self.start + self.records.len() as Offset
    }

    pub fn history(&self) -> History<'_> {
        History { offsets: self.start..self.end(), epochs: &self.epochs }
    }

    pub fn read(&self, offsets: Range<Offset>) -> &[Record] {
        &self.records[(offsets.start - self.start) as usize..(offsets.end - self.start) as usize]
    }

    pub fn read_with_epochs(&self, offsets: Range<Offset>) -> Vec<(i32, Record)> {
        let epoch_at = |offset| self.epochs.iter().rfind(|(_, start)| *start <= offset).unwrap().0;
        offsets.clone().map(epoch_at).zip(self.read(offsets).iter().copied()).collect()
    }

    pub fn append(&mut self, epoch: i32, record: Record) {
        let last_epoch = self.history().last_epoch();
        assert!(last_epoch <= Some(epoch), "a record of epoch {epoch} follows one of {last_epoch:?}");
        if last_epoch < Some(epoch) {
            self.epochs.push((epoch, self.end()));
        }
        self.records.push(record);
    }

    pub fn raise_high_watermark(&mut self, offset: Offset) {
        self.high_watermark = self.high_watermark.max(offset.min(self.end()));
    }

    pub fn start_over_at(&mut self, start: Offset) {
        *self = Self { start, high_watermark: start, synced: start, synced_high_watermark: start, ..Self::default() };
    }

    pub fn cut_at(&mut self, offset: Offset) {
        self.start = self.start.min(offset);
        self.records.truncate((offset - self.start) as usize);
        self.epochs.retain(|(_, start)| *start < offset);
        self.high_watermark = self.high_watermark.clamp(self.start, offset);
        self.synced_high_watermark = self.synced_high_watermark.clamp(self.start, offset);
        self.synced = self.synced.clamp(self.start, offset);
    }

    pub fn delete_before(&mut self, offset: Offset) {
        let offset = offset.clamp(self.start, self.end());
        self.records.drain(..(offset - self.start) as usize);
        self.start = offset;
        self.checkpoint();
    }

    pub fn checkpoint(&mut self) {
        (self.synced, self.synced_high_watermark) = (self.end(), self.high_watermark);
    }

    pub fn recover_up_to(&mut self, end: Offset) {
        self.high_watermark = self.synced_high_watermark;
        self.cut_at(end);
    }
}
