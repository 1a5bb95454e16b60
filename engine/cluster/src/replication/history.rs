//! Comparing logs by their leader epochs. One leader wrote each epoch, so two logs that hold the same offset in the same
//! epoch agree up to there.

use std::ops::Range;

use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

/// More only matter to a replica that has missed this many elections.
const EPOCHS_REPORTED: usize = 8;

/// What replication must know of a log.
#[derive(Clone, Debug)]
pub struct History<'a> {
    pub offsets: Range<Offset>,
    /// Each epoch that wrote anything, with its first offset. Both rise.
    pub epochs: &'a [(i32, Offset)],
}

/// A leader's answer to a follower whose log is not the start of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// The latest epoch that the two may share, and where it ends at the leader.
    After { epoch: i32, end: Offset },
    /// They share nothing that the leader still has, and it starts here. The follower must drop all that it holds.
    StartOver(Offset),
}

/// A replica's word to the controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogReport {
    Damaged,
    Intact(LogEnd),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEnd {
    last_epochs: Vec<(i32, Offset)>,
    offset: Offset,
}

impl History<'_> {
    /// `None` for a log that has never held anything, which agrees with any.
    pub fn last_epoch(&self) -> Option<i32> {
        self.epochs.last().map(|(epoch, _)| *epoch)
    }

    /// The latest epoch up to `epoch` that the log knows, and where it ends.
    pub fn end_of_epoch(&self, epoch: i32) -> (i32, Offset) {
        let (before, after) = self.epochs.split_at(self.epochs.partition_point(|(known, _)| *known <= epoch));
        (before.last().map_or(epoch, |(known, _)| *known), after.first().map_or(self.offsets.end, |(_, start)| *start))
    }

    /// At the leader, for a follower whose log ends at `offset`.
    pub fn divergence_of(&self, offset: Offset, last_epoch: Option<i32>) -> Option<Divergence> {
        // A leader that has started over itself cannot vouch for what came before its first epoch.
        let is_unknown = last_epoch.is_some_and(|last| self.epochs.first().is_none_or(|(first, _)| last < *first));
        match last_epoch.map(|epoch| self.end_of_epoch(epoch)) {
            _ if offset < self.offsets.start || is_unknown => Some(Divergence::StartOver(self.offsets.start)),
            Some((epoch, end)) => {
                (Some(epoch) < last_epoch || end < offset).then_some(Divergence::After { epoch, end })
            }
            None => (offset > self.offsets.end).then_some(Divergence::StartOver(self.offsets.start)),
        }
    }

    /// At the follower: where its log must end before it asks again. It may take several rounds.
    pub fn cut_for(&self, divergence: Divergence) -> Offset {
        match divergence {
            Divergence::After { epoch, end } => end.min(self.end_of_epoch(epoch).1),
            Divergence::StartOver(offset) => offset,
        }
    }

    pub fn report(&self) -> LogReport {
        let last_epochs = self.epochs[self.epochs.len().saturating_sub(EPOCHS_REPORTED)..].to_vec();
        LogReport::Intact(LogEnd { last_epochs, offset: self.offsets.end })
    }
}

impl LogReport {
    pub(crate) fn intact(&self) -> Option<&LogEnd> {
        if let Self::Intact(end) = self { Some(end) } else { None }
    }
}

impl LogEnd {
    /// Of replicas that were in sync together, the one that holds all that is committed of the others.
    pub(crate) fn most_complete<'a>(logs: impl Iterator<Item = &'a Self> + Clone) -> Option<&'a Self> {
        // A log that started over and has no epoch yet shows that all before its offset was committed.
        let committed = logs.clone().filter(|log| log.last_epochs.is_empty()).map(|log| log.offset).max();
        logs.filter(|log| Some(log.offset) >= committed).max_by_key(|log| log.rank())
    }

    pub(crate) fn rank(&self) -> (Option<i32>, Offset) {
        (self.last_epochs.last().map(|(epoch, _)| *epoch), self.offset)
    }

    pub(crate) fn holds_all_of(&self, other: &Self) -> bool {
        let history = History { offsets: 0..self.offset, epochs: &self.last_epochs };
        let knows = |epoch| self.last_epochs.iter().any(|(known, _)| *known == epoch);
        match other.rank().0 {
            Some(epoch) => knows(epoch) && history.end_of_epoch(epoch).1 >= other.offset,
            None => other.offset == 0 || self == other,
        }
    }
}
