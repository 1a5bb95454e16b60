//! Waits out the errors of a cluster whose brokers restart or whose controller changes.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use logwheel_client::ClientError;

use crate::output::warn;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

pub const HOW_TO_RESUME: &str =
    "Moves that are under way go on, and keep their throttle. Run the same command again to finish.";

pub struct Outages {
    interrupted: Arc<AtomicBool>,
    timeout: Duration,
    warned: HashSet<String>,
}

impl Outages {
    pub fn new(interrupted: Arc<AtomicBool>, timeout: Duration) -> Self {
        Self { interrupted, timeout, warned: HashSet::new() }
    }

    /// Repeats an attempt while it fails with a transient error, until the timeout or an interrupt.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut() -> Result<T, ClientError>) -> Result<T> {
        let start = Instant::now();
        loop {
            ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted\n  {HOW_TO_RESUME}");
            match attempt() {
                Err(error) if is_transient(&error) && start.elapsed() < self.timeout => {
                    if self.warned.insert(error.to_string()) {
                        warn(format_args!("{error}\n  Trying again."));
                    }
                    thread::sleep(RETRY_INTERVAL);
                }
                result => return Ok(result?),
            }
        }
    }
}

/// A broker that has just gone down is not found, and a socket that has just been reset gives an I/O error.
pub fn is_transient(error: &ClientError) -> bool {
    error.is_transient() || matches!(error, ClientError::NotFound(_) | ClientError::Io(_))
}
