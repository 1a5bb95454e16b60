//! Talking to a broker that may have stopped answering.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use logwheel_load::{Admin, Endpoint, Leaders, LoadError};

use crate::{
    machine::process::{Process, total_cpu_time},
    setup::Setup,
};

/// How long a call may still take once the harness is on its way out.
const GRACE: Duration = Duration::from_secs(4);
const QUIET_WINDOW: Duration = Duration::from_millis(150);
const QUIET_TIMEOUT: Duration = Duration::from_secs(5);

/// Unlike any topic that exists, so that deleting a run's topics can harm nobody.
pub fn fresh_topic_prefix() -> String {
    format!("logwheel-bench-{:016x}", fastrand::u64(..))
}

/// A broker's admin calls, which are given up soon after `hurry` is set.
pub struct Remote<'a> {
    pub endpoint: &'a Endpoint,
    pub hurry: &'a AtomicBool,
}

impl Remote<'_> {
    /// The congestion control that a connection to it really gets.
    pub fn greet(&self) -> Result<Option<String>> {
        self.call(|admin| Ok(admin.tcp_congestion()))
    }

    pub fn count_brokers(&self) -> Result<usize> {
        self.call(Admin::count_brokers)
    }

    /// Who leads each partition, and who leads the quorum.
    pub fn leadership(&self, topics: &[String]) -> Result<(Leaders, i32)> {
        let topics = topics.to_vec();
        self.call(move |admin| Ok((admin.leaders(&topics)?, admin.quorum_leader()?)))
    }

    pub fn create_topics(&self, names: &[String], setup: &Setup) -> Result<()> {
        let (names, config) = (names.to_vec(), setup.topic_config.clone());
        let Setup { partitions, replication_factor, .. } = *setup;
        self.call(move |admin| admin.create_topics(&names, partitions, replication_factor, &config))
    }

    pub fn delete_topics(&self, names: &[String]) -> Result<()> {
        let owned = names.to_vec();
        let more = if names.len() > 1 { " and those numbered after it" } else { "" };
        self.call(move |admin| admin.delete_topics(&owned))
            .with_context(|| format!("topic {}{more} may be left", names[0]))
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Admin) -> Result<T, LoadError> + Send + 'static,
    ) -> Result<T> {
        let endpoint = self.endpoint.clone();
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(Admin::connect(&endpoint).and_then(|mut admin| call(&mut admin))).is_ok());
        let mut deadline = Instant::now() + GRACE;
        loop {
            match receiver.recv_timeout(Duration::from_millis(100)) {
                Ok(answer) => return Ok(answer?),
                Err(RecvTimeoutError::Disconnected) => bail!("the admin call panicked"),
                Err(RecvTimeoutError::Timeout) if !self.hurry.load(Ordering::Relaxed) => {
                    deadline = Instant::now() + GRACE
                }
                Err(RecvTimeoutError::Timeout) => ensure!(Instant::now() < deadline, "no answer within {GRACE:?}"),
            }
        }
    }
}

/// Kafka removes a topic's files after it has answered, which must not count towards the next run.
pub fn await_quiet(brokers: &[Process], stop: &AtomicBool) {
    let deadline = Instant::now() + QUIET_TIMEOUT;
    while !brokers.is_empty() && Instant::now() < deadline && !stop.load(Ordering::Relaxed) {
        let before = total_cpu_time(brokers);
        thread::sleep(QUIET_WINDOW);
        if before
            .zip(total_cpu_time(brokers))
            .is_none_or(|(before, after)| after.saturating_sub(before) < QUIET_WINDOW / 10)
        {
            return;
        }
    }
}
