//! The phases of a run, and the state that its threads share.

use std::sync::{
    OnceLock,
    atomic::{AtomicU8, AtomicU64, Ordering::SeqCst},
};

use logwheel_client::{Clock, NEVER, Nanos};
use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    Connecting,
    /// This phase takes the place of warm-up, and the consumers are held back during it.
    BuildingBacklog,
    WarmingUp,
    Measuring,
    /// The time is up, but measuring goes on until the records that were due by then have completed. Otherwise a stall
    /// at the end would hide the very latencies that it causes.
    Closing,
    /// Producers send nothing new, and wait for what is in flight.
    Flushing,
    /// Consumers read to the end, and spend no time on a record.
    Verifying,
    /// Consumers stop, and the members of groups commit and leave.
    Leaving,
    Over,
}

impl Phase {
    const ALL: [Self; 9] = [
        Self::Connecting,
        Self::BuildingBacklog,
        Self::WarmingUp,
        Self::Measuring,
        Self::Closing,
        Self::Flushing,
        Self::Verifying,
        Self::Leaving,
        Self::Over,
    ];
}

/// A change that the run controller makes to the state, in its own process and on every load host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum StateChange {
    Enter(Phase, Nanos),
    Disrupted(Nanos),
    EndOffsets(Vec<Vec<Offset>>),
}

/// Sums over the whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunProgress {
    pub bytes_written: u64,
    pub records_written: u64,
    pub records_read: u64,
    /// Counts the reads that brought only part of a response, so that a slow link does not look like a stall.
    pub partial_reads: u64,
}

pub(crate) struct SharedState {
    pub clock: Clock,
    pub partition_counts: Vec<usize>,
    phase: AtomicU8,
    entered_at: [AtomicU64; Phase::ALL.len()],
    disrupted_at: AtomicU64,
    bytes_written: AtomicU64,
    records_written: AtomicU64,
    records_read: AtomicU64,
    partial_reads: AtomicU64,
    /// The worker that writes past this many bytes wakes the run controller.
    pub byte_limit: AtomicU64,
    /// The end offsets by topic and partition, which are set once nothing more is written.
    pub end_offsets: OnceLock<Vec<Vec<Offset>>>,
}

impl SharedState {
    pub fn new(clock: Clock, partition_counts: Vec<usize>) -> Self {
        Self {
            clock,
            partition_counts,
            phase: AtomicU8::new(Phase::Connecting as u8),
            entered_at: Phase::ALL.map(|_| AtomicU64::new(NEVER)),
            disrupted_at: AtomicU64::new(NEVER),
            bytes_written: AtomicU64::new(0),
            records_written: AtomicU64::new(0),
            records_read: AtomicU64::new(0),
            partial_reads: AtomicU64::new(0),
            byte_limit: AtomicU64::new(u64::MAX),
            end_offsets: OnceLock::new(),
        }
    }

    pub fn phase(&self) -> Phase {
        Phase::ALL[usize::from(self.phase.load(SeqCst))]
    }

    pub fn apply(&self, change: StateChange) {
        match change {
            StateChange::Enter(phase, time) => {
                self.entered_at[phase as usize].store(time, SeqCst);
                self.phase.store(phase as u8, SeqCst);
            }
            StateChange::Disrupted(time) => self.disrupted_at.store(time, SeqCst),
            StateChange::EndOffsets(offsets) => drop(self.end_offsets.set(offsets)),
        }
    }

    /// Returns when a broker was stopped or the groups' members changed, or `NEVER` before that.
    pub fn disrupted_at(&self) -> Nanos {
        self.disrupted_at.load(SeqCst)
    }

    /// Returns whether this has taken the bytes written past the limit.
    pub fn add_progress(&self, more: RunProgress) -> bool {
        self.records_read.fetch_add(more.records_read, SeqCst);
        self.partial_reads.fetch_add(more.partial_reads, SeqCst);
        self.records_written.fetch_add(more.records_written, SeqCst);
        let before = self.bytes_written.fetch_add(more.bytes_written, SeqCst);
        (before + 1..=before + more.bytes_written).contains(&self.byte_limit.load(SeqCst))
    }

    pub fn progress(&self) -> RunProgress {
        self.read_progress(|sum| sum.load(SeqCst))
    }

    /// Returns the progress since the last call. A load host passes that on, and keeps no sums.
    pub fn take_progress(&self) -> RunProgress {
        self.read_progress(|sum| sum.swap(0, SeqCst))
    }

    fn read_progress(&self, read: fn(&AtomicU64) -> u64) -> RunProgress {
        RunProgress {
            bytes_written: read(&self.bytes_written),
            records_written: read(&self.records_written),
            records_read: read(&self.records_read),
            partial_reads: read(&self.partial_reads),
        }
    }

    /// Returns when the phase began, or `NEVER` if it has not.
    pub fn entered_at(&self, phase: Phase) -> Nanos {
        self.entered_at[phase as usize].load(SeqCst)
    }
}
