//! What has been committed and what clients were told, and the invariants that hold logs to it.

use std::collections::BTreeMap;

use logwheel_cluster::{Image, NodeId};
use logwheel_protocol::Offset;

use super::{
    log::{Log, Record},
    node::Node,
};
use crate::bench::partition_in;

#[derive(Default)]
pub struct Ledger {
    /// Whatever was first below a leader's high watermark at each offset.
    committed: Vec<Record>,
    pub acknowledged: Vec<(Offset, Record)>,
    consumed: BTreeMap<Offset, Record>,
    /// The latest offset that the leader of each epoch has named.
    latest: BTreeMap<i32, Offset>,
    /// Retention has let go of what lies before.
    pub expired: Offset,
}

impl Ledger {
    pub fn end(&self) -> Offset {
        self.committed.len() as Offset
    }

    pub fn note_committed(&mut self, log: &Log) {
        if log.high_watermark > self.end() {
            self.committed.extend(log.read(self.end()..log.high_watermark));
        }
    }

    pub fn consume(&mut self, log: &Log, from: Offset) {
        for (offset, record) in (from..).zip(log.read(from..log.high_watermark.min(from + 4))) {
            assert_eq!(self.consumed.entry(offset).or_insert(*record), record, "consumed offset {offset} has changed");
        }
    }

    pub fn note_latest(&mut self, leader_epoch: i32, offset: Offset) {
        let before = self.latest.range(..=leader_epoch).next_back().map_or(0, |(_, offset)| *offset);
        assert!(offset >= before, "the latest offset fell from {before} to {offset}");
        self.latest.insert(leader_epoch, offset);
    }

    fn matches(&self, log: &Log, end: Offset) -> bool {
        end <= log.end() && self.committed.get(log.start as usize..end as usize) == Some(log.read(log.start..end))
    }

    pub fn check(&self, node: &Node, image: &Image) {
        let (id, log, state) = (node.id, &node.log, partition_in(image));
        assert!(self.matches(log, log.high_watermark), "node {id} disagrees below its high watermark: {log:?}");
        assert!(log.start <= self.expired, "node {id} has deleted what retention keeps");
        if (state.in_sync.contains(&id) || state.eligible.contains(&id)) && node.is_known_to(image) {
            assert!(self.matches(log, self.end()), "node {id} may be elected, and lacks committed records: {log:?}");
        }
    }

    /// For a log that is committed to its end.
    pub fn check_promises(&self, id: NodeId, log: &Log) {
        let consumed = self.consumed.iter().map(|(offset, record)| (*offset, *record));
        for (offset, record) in self.acknowledged.iter().copied().chain(consumed) {
            let is_there = offset < log.start || offset < log.end() && log.read(offset..offset + 1) == [record];
            assert!(is_there, "node {id} lacks offset {offset}, which was acknowledged or consumed");
        }
    }
}
