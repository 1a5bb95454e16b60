//! The run controller's side of its load hosts: it starts them, sets their clocks, and watches that they are alive.

use std::{sync::mpsc, time::Duration};

use logwheel_client::{Clock, Endpoint, NEVER, Nanos, SECOND};

use super::{
    messages::{Job, ToHost, VERSION},
    process::{HostProcess, LoadHosts},
};
use crate::{
    error::LoadError,
    notice::{FromHost, Notice},
    outcome::{CpuTimes, HostsOutcome},
    phase::StateChange,
    workload::Workload,
};

/// How long a host may be silent while it logs in, reads its job and finds the brokers.
const START_TIMEOUT: Nanos = 60 * SECOND;
/// A host answers a ping every second.
const SILENCE_TIMEOUT: Nanos = 10 * SECOND;
/// A clock is compared this many times, and the quickest exchange counts.
const PINGS_PER_COMPARISON: usize = 20;
/// The exit status of a `logwheel` that is too old to know `bench load-worker`.
const USAGE_ERROR: i32 = 2;

pub(crate) struct HostSet<'a> {
    config: &'a LoadHosts,
    endpoint: &'a Endpoint,
    workload: &'a Workload,
    clock: Clock,
    notices: Option<mpsc::Sender<Notice>>,
    hosts: Vec<RemoteHost>,
}

struct RemoteHost {
    process: HostProcess,
    /// The index of the program that was tried last.
    program: usize,
    state: HostState,
    comparison: ClockComparison,
    cpu_times: Option<CpuTimes>,
}

#[derive(Clone, Copy)]
enum HostState {
    LoggingIn,
    SettingClock,
    /// The host has its job, and its clock was set by this comparison.
    Starting(ClockComparison),
    Running(ClockComparison, usize),
}

/// How far the run controller's clock is ahead of a host's, give or take `error`.
#[derive(Clone, Copy)]
struct ClockComparison {
    offset: Nanos,
    error: Nanos,
    pings_left: usize,
}

impl ClockComparison {
    const NEW: Self = Self { offset: 0, error: NEVER, pings_left: PINGS_PER_COMPARISON };

    /// The host read its clock at some time between `sent` and `received`.
    fn add(&mut self, sent: Nanos, host_time: Nanos, received: Nanos) {
        let error = (received - sent).div_ceil(2);
        if error < self.error {
            self.offset = sent.midpoint(received).saturating_sub(host_time);
            self.error = error;
        }
        self.pings_left -= 1;
    }

    /// Returns the most by which a clock that was set by this comparison has been off, up to a later one.
    fn error_until(self, later: Self) -> Nanos {
        self.error.max(self.offset.abs_diff(later.offset) + later.error)
    }
}

impl<'a> HostSet<'a> {
    pub fn spawn(
        config: &'a LoadHosts,
        endpoint: &'a Endpoint,
        workload: &'a Workload,
        clock: Clock,
        notices: &mpsc::Sender<Notice>,
    ) -> Result<Self, LoadError> {
        // Without hosts no sender is kept, so that the run controller notices when every thread has ended.
        let notices = (!config.hosts.is_empty()).then(|| notices.clone());
        let mut set = Self { config, endpoint, workload, clock, notices, hosts: Vec::new() };
        for index in 0..config.hosts.len() {
            let process = set.spawn_process(index, 0)?;
            set.hosts.push(RemoteHost {
                process,
                program: 0,
                state: HostState::LoggingIn,
                comparison: ClockComparison::NEW,
                cpu_times: None,
            });
        }
        Ok(set)
    }

    fn spawn_process(&self, index: usize, program: usize) -> Result<HostProcess, LoadError> {
        let notices = self.notices.clone().expect("a set with hosts has a sender");
        HostProcess::spawn(&self.config.hosts[index], &self.config.programs[program], index, self.clock, notices)
            .map_err(|cause| self.error(index, format!("cannot be started: {cause}")))
    }

    /// Returns the number of worker threads on all hosts, once each has started them.
    pub fn workers(&self) -> Option<usize> {
        self.hosts
            .iter()
            .map(|host| if let HostState::Running(_, workers) = host.state { Some(workers) } else { None })
            .sum()
    }

    pub fn broadcast(&self, change: &StateChange) {
        self.hosts.iter().for_each(|host| host.process.send(ToHost::Change(change.clone())));
    }

    /// Handles a message from a host. One about the load itself is given back.
    pub fn receive(
        &mut self,
        index: usize,
        time: Nanos,
        message: Option<FromHost>,
    ) -> Result<Option<FromHost>, LoadError> {
        let Some(message) = message else { return self.on_end_of_output(index).map(|()| None) };
        let host = &mut self.hosts[index];
        match message {
            FromHost::Version(version) if version != VERSION => {
                return Err(self.error(
                    index,
                    format!("runs logwheel {version:?}, and this is {VERSION}: give both the same build"),
                ));
            }
            FromHost::Version(_) => {
                host.state = HostState::SettingClock;
                host.process.send(ToHost::Ping(0));
            }
            FromHost::Pong { sent, host_time } if host.comparison.pings_left > 0 => {
                host.comparison.add(sent, host_time, time);
                if host.comparison.pings_left > 0 {
                    host.process.send(ToHost::Ping(0));
                } else if matches!(host.state, HostState::SettingClock) {
                    self.send_job(index);
                }
            }
            FromHost::Pong { .. } => {}
            FromHost::Started(workers) => {
                if let HostState::Starting(comparison) = host.state {
                    host.state = HostState::Running(comparison, workers);
                }
            }
            FromHost::Measured(times) => host.cpu_times = Some(times),
            FromHost::Failed(problem) => return Err(self.error(index, format!("failed: {problem}"))),
            FromHost::Progress(_) | FromHost::Event(_) => return Ok(Some(message)),
        }
        Ok(None)
    }

    fn send_job(&mut self, index: usize) {
        let share = (index, self.hosts.len());
        let host = &mut self.hosts[index];
        host.state = HostState::Starting(host.comparison);
        host.process.send(ToHost::Job(Box::new(Job {
            bootstrap: self.endpoint.bootstrap.clone(),
            congestion: self.endpoint.congestion.clone(),
            properties: self.config.properties.clone(),
            workload: self.workload.clone(),
            share,
            clock_offset: host.comparison.offset,
        })));
    }

    fn on_end_of_output(&mut self, index: usize) -> Result<(), LoadError> {
        let host = &mut self.hosts[index];
        let (status, last_error) = host.process.end();
        let ending = [status.map(|status| status.to_string()), Some(last_error).filter(|line| !line.is_empty())];
        let ending = ending.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let problem = match host.state {
            HostState::LoggingIn if status.and_then(|status| status.code()) == Some(USAGE_ERROR) => {
                format!(
                    "runs another version of logwheel, or is no command prefix ({ending}): give both the same build"
                )
            }
            HostState::LoggingIn if host.program + 1 < self.config.programs.len() => {
                let program = host.program + 1;
                self.hosts[index].process = self.spawn_process(index, program)?;
                self.hosts[index].program = program;
                return Ok(());
            }
            HostState::LoggingIn => {
                format!("did not start logwheel ({ending}): put it in the PATH there, or give --load-binary")
            }
            _ => format!("ended during the run ({ending})"),
        };
        Err(self.error(index, problem))
    }

    pub fn check_silence(&self) -> Result<(), LoadError> {
        for (index, host) in self.hosts.iter().enumerate() {
            let timeout = if matches!(host.state, HostState::Running(..)) { SILENCE_TIMEOUT } else { START_TIMEOUT };
            if self.clock.now() >= host.process.last_heard() + timeout {
                return Err(self.error(index, format!("has not answered for {} s", timeout / SECOND)));
            }
        }
        Ok(())
    }

    /// Starts to compare the clocks again, which shows how far they have drifted.
    pub fn compare_clocks(&mut self) {
        for host in &mut self.hosts {
            host.comparison = ClockComparison::NEW;
            host.process.send(ToHost::Ping(0));
        }
    }

    pub fn has_reported(&self) -> bool {
        self.hosts.iter().all(|host| host.comparison.pings_left == 0 && host.cpu_times.is_some())
    }

    pub fn outcome(&self) -> Option<HostsOutcome> {
        self.hosts.first()?;
        let error = |host: &RemoteHost| {
            if let HostState::Running(set_by, _) = host.state { set_by.error_until(host.comparison) } else { 0 }
        };
        let mut errors: Vec<Nanos> = self.hosts.iter().map(error).collect();
        errors.sort_unstable();
        // A record that is produced and consumed on one host is timed by one clock.
        let clock_error = errors.last_chunk().map_or(0, |[one, other]| one + other);
        let cpu_times = self.hosts.iter().filter_map(|host| host.cpu_times.clone()).collect();
        Some(HostsOutcome { clock_error: Duration::from_nanos(clock_error), cpu_times })
    }

    fn error(&self, index: usize, problem: String) -> LoadError {
        LoadError::Host { name: self.config.hosts[index].name.clone(), problem }
    }
}

impl Drop for HostSet<'_> {
    /// All hosts are told to end before the first is waited for.
    fn drop(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.process.close_input());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comparison(exchanges: &[[Nanos; 3]]) -> ClockComparison {
        let mut comparison = ClockComparison::NEW;
        exchanges.iter().for_each(|&[sent, host_time, received]| comparison.add(sent, host_time, received));
        comparison
    }

    #[test]
    fn the_quickest_exchange_sets_a_clock_and_drift_adds_to_its_error() {
        let first = comparison(&[[1000, 90, 1400], [2000, 1010, 2020], [3000, 2500, 3900]]);
        assert_eq!((first.offset, first.error), (1000, 10));
        assert_eq!(first.error_until(comparison(&[[9000, 8074, 9008]])), 74);
    }
}
