//! One run of `bench disk`: writes to the bare disk or to the storage engine, on one core and through io_uring.
//! Internal to Logwheel.
//!
//! [`measure`] leaves its ring and its files open, so each run needs a process of its own.

mod bare;
mod engine;
mod job;
mod writers;

use std::time::Duration;

use anyhow::{Context, Result};
use logwheel_report::{DiskFigures, DiskLayer};
use logwheel_runtime::{Features, raise_limits, run_cores};

pub use self::job::Job;

/// `read_busy_time` returns the time that all processes have spent on a CPU.
pub fn measure(job: &Job, read_busy_time: fn(usize) -> Duration) -> Result<DiskFigures> {
    raise_limits();
    let mut results = run_cores(&[job.cpu], Features::Probed, |_, _| {
        let job = job.clone();
        async move {
            match job.params.layer {
                DiskLayer::Bare => writers::measure(&job, &bare::BareFiles::create(&job).await?, read_busy_time).await,
                DiskLayer::Engine => writers::measure(&job, &engine::Engine::start(&job).await?, read_busy_time).await,
            }
        }
    })?;
    results.pop().expect("one core has run").with_context(|| format!("cannot write under {}", job.directory.display()))
}
