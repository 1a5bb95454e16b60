//! Decides what follows from a fault of a replica's log: what the controller is told, and how the log is repaired.
//!
//! | Fault | Report | Repair |
//! |---|---|---|
//! | Writes fail or hang | `Unwritable` | None. The report is withdrawn once a write succeeds |
//! | A sync has failed, or the log does not open | `Failed` | The log is recovered, as at a start |
//! | A batch is found damaged while the log is in use | `PartlyDamaged` | None yet. The leader checks its own log |
//! | The same, once the leader's is `Whole`; or recovery finds damage | `Damaged` | Once the leader's log is `Whole`, this one is set aside and copied from it |
//! | The log's directory is gone | `Lost` | An empty log is made, which leads only after an unclean election |
//!
//! A repair may lose records, so it begins only once the metadata shows the report, which takes the replica out of the ISR.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use logwheel_cluster::{LogReport, NodeId, PartitionState};
use logwheel_protocol::Offset;
use logwheel_storage::{LogError, LogProgress};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Fetches of one offset that are closer together than this are taken for different fetchers reading a new batch.
const MIN_REPEAT_DELAY: Duration = Duration::from_millis(250);
/// A fetcher that is stuck on a damaged batch asks for the same offset again within this time.
const MAX_REPEAT_DELAY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The host must close the log, and open it again.
    Recover,
    /// The host must close the log, move its directory aside, and open an empty one. The old directory may be deleted
    /// once the replica is back in the ISR.
    CopyFromLeader,
    /// The host must open an empty log in place of the one that is gone.
    StartEmpty,
}

/// Returns the report for a log that did not open.
pub fn report_for_open_error(error: &LogError) -> LogReport {
    if matches!(error, LogError::Damaged { .. }) { LogReport::Damaged } else { LogReport::Failed }
}

/// Returns the repair that may begin for a replica that has this fault. The last copy is never replaced.
pub fn repair_for(fault: &LogReport, state: &PartitionState, node: NodeId) -> Option<Repair> {
    match fault {
        _ if state.log_reports.get(&node) != Some(fault) => None,
        LogReport::Failed => Some(Repair::Recover),
        // A leader that is merely named in the metadata may be a dead process, whose log is gone too.
        LogReport::Damaged if state.is_leader_known_whole() => Some(Repair::CopyFromLeader),
        LogReport::Lost => Some(Repair::StartEmpty),
        _ => None,
    }
}

#[derive(Default)]
pub(crate) struct LogHealth {
    pub is_damaged: Cell<bool>,
    /// The last write failed, or has hung.
    pub is_unwritable: Cell<bool>,
    next_probe: Cell<Option<Instant>>,
    pub is_probing: Cell<bool>,
    pub is_checking: Cell<bool>,
    /// The metadata shows damage to some replica of the partition.
    pub has_damaged_replica: Cell<bool>,
    /// As leader in this epoch, the replica has checked its whole log.
    pub checked_in_epoch: Cell<Option<i32>>,
    /// While a write or a flush is in flight, this holds the log's progress and the time at which that last changed.
    busy_since: Cell<Option<(LogProgress, Instant)>>,
    /// This is the lowest offset that was fetched lately, with the time of its first fetch.
    lowest_fetch: Cell<Option<(Offset, Instant)>>,
}

impl LogHealth {
    pub fn fault(&self, has_failed: bool, state: &PartitionState, node: NodeId) -> Option<LogReport> {
        if has_failed {
            return Some(LogReport::Failed);
        }
        // With no other replica to lead, a log that can still be read is better than none.
        if state.replicas.len() <= 1 {
            return None;
        }
        let leader = state.leader?;
        if !self.is_damaged.get() {
            return self.is_unwritable.get().then_some(LogReport::Unwritable);
        }
        // A copy would stop at the leader's own damage, so a log that still works is given up only for a whole one.
        let may_copy = (leader != node && state.is_leader_known_whole()) || state.is_offline_on(node);
        Some(if may_copy { LogReport::Damaged } else { LogReport::PartlyDamaged })
    }

    /// Returns true if the host must be asked to probe. A replica outside the ISR may have nothing else to write.
    pub fn schedule_probe(&self, now: Instant) -> bool {
        if !self.is_unwritable.get() || self.is_probing.get() {
            self.next_probe.set(None);
            return false;
        }
        let due = self.next_probe.get().unwrap_or(now + PROBE_INTERVAL);
        self.next_probe.set(Some(due));
        self.is_probing.set(due <= now);
        self.is_probing.get()
    }

    /// `progress` is given while a write or a flush is in flight. One that hangs for `timeout` counts as failed.
    pub fn check_for_hang(&self, progress: Option<LogProgress>, timeout: Duration, now: Instant) {
        match self.busy_since.get() {
            Some((before, since)) if Some(before) == progress => {
                self.is_unwritable.update(|is_unwritable| is_unwritable || now - since > timeout);
            }
            _ => self.busy_since.set(progress.map(|progress| (progress, now))),
        }
    }

    /// A leader sends records unread, so a fetcher that asks for the same ones again is its first sign of damage. This
    /// returns true for such a fetch, at most four times a second.
    pub fn is_repeated_fetch(&self, offset: Offset, now: Instant) -> bool {
        let recent = self.lowest_fetch.get().filter(|(_, time)| now - *time < MAX_REPEAT_DELAY);
        match recent {
            Some((lowest, time)) if lowest == offset && now - time >= MIN_REPEAT_DELAY => {
                self.lowest_fetch.set(Some((offset, now)));
                return true;
            }
            Some((lowest, _)) if lowest <= offset => {}
            _ => self.lowest_fetch.set(Some((offset, now))),
        }
        false
    }
}
