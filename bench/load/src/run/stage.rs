//! The stages of a run, and the board on which its threads see them.

use std::sync::{
    OnceLock,
    atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::SeqCst},
};

use logwheel_protocol::Offset;

use super::cast::Cast;
use crate::clock::{Clock, NEVER, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Connecting,
    /// Takes the place of warm-up, with the consumers held back.
    BuildingBacklog,
    WarmingUp,
    Measuring,
    /// The time is up, but measuring goes on until the records that were due by then are settled. Otherwise a stall
    /// at the end would hide the very latencies that it causes.
    Closing,
    /// Nothing new is sent, and what is in flight is waited for.
    Settling,
    /// Consumers read to the end.
    Verifying,
    Over,
}

impl Stage {
    const ALL: [Self; 8] = [
        Self::Connecting,
        Self::BuildingBacklog,
        Self::WarmingUp,
        Self::Measuring,
        Self::Closing,
        Self::Settling,
        Self::Verifying,
        Self::Over,
    ];
}

pub(super) struct Board {
    pub clock: Clock,
    pub partition_counts: Vec<usize>,
    stage: AtomicU8,
    entered_at: [AtomicU64; Stage::ALL.len()],
    /// `NEVER` until then.
    pub disrupted_at: AtomicU64,
    pub bytes_written: AtomicU64,
    pub records_written: AtomicU64,
    /// The worker that writes past this many bytes wakes the conductor.
    pub byte_alarm: AtomicU64,
    /// Consumers that have not yet reached the end of their partitions once.
    pub consumers_behind: AtomicUsize,
    /// By topic and partition, once nothing more is written.
    pub end_offsets: OnceLock<Vec<Vec<Offset>>>,
}

impl Board {
    pub fn new(clock: Clock, cast: &Cast<'_>) -> Self {
        Self {
            clock,
            partition_counts: cast.partition_counts.clone(),
            stage: AtomicU8::new(Stage::Connecting as u8),
            entered_at: Stage::ALL.map(|_| AtomicU64::new(NEVER)),
            disrupted_at: AtomicU64::new(NEVER),
            bytes_written: AtomicU64::new(0),
            records_written: AtomicU64::new(0),
            byte_alarm: AtomicU64::new(u64::MAX),
            consumers_behind: AtomicUsize::new(cast.consumers()),
            end_offsets: OnceLock::new(),
        }
    }

    pub fn stage(&self) -> Stage {
        Stage::ALL[usize::from(self.stage.load(SeqCst))]
    }

    pub fn enter(&self, stage: Stage) -> Nanos {
        let now = self.clock.now();
        self.entered_at[stage as usize].store(now, SeqCst);
        self.stage.store(stage as u8, SeqCst);
        now
    }

    /// `NEVER` until then.
    pub fn entered_at(&self, stage: Stage) -> Nanos {
        self.entered_at[stage as usize].load(SeqCst)
    }
}
