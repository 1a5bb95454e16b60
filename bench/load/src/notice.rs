//! What reaches the run controller from its workers and load hosts.

use std::time::Duration;

use logwheel_client::Nanos;
use serde::{Deserialize, Serialize};

use crate::{
    counts::Counts,
    error::LoadError,
    outcome::CpuTimes,
    phase::{Phase, RunProgress},
    totals::Totals,
    verifier::SetPartition,
};

/// What wakes the run controller.
pub(crate) enum Notice {
    Event(Event),
    Failed(LoadError),
    ByteLimitReached,
    /// The cold reader has ended, after reading this many batch bytes.
    ColdReaderFinished(u64),
    /// A message came from the load host with this index at this time. `None` is the end of its output.
    Host(usize, Nanos, Option<FromHost>),
}

/// A worker's sums at the end of a second. The records count from the start of the run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SecondEnd {
    pub written: u64,
    pub read: u64,
    /// The thread's CPU time in this second.
    pub cpu: Duration,
}

/// What a worker tells the run controller.
#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    /// The worker has done its part in this phase. It is sent for `Connecting`, `Closing` and `Flushing`.
    PhaseDone(Phase),
    Second(u64, Box<Counts>, SecondEnd),
    ReadToEnd(Vec<SetPartition>),
    Finished(Box<Totals>),
}

/// What a load host tells the run controller.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromHost {
    Version(String),
    Pong {
        sent: Nanos,
        host_time: Nanos,
    },
    /// The job has this many worker threads.
    Started(usize),
    Progress(RunProgress),
    Event(Event),
    Measured(CpuTimes),
    Failed(String),
}
