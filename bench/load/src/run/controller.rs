//! Moves a run through its phases, on the caller's thread.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use logwheel_client::{Admin, ClientError, Endpoint, LATEST, MILLISECOND, NEVER, Nanos, SECOND, nanos};
use logwheel_protocol::Offset;

use super::{
    client_set::ClientSet,
    groups,
    inbox::{Inbox, STOP_POLL},
};
use crate::{
    error::LoadError,
    outcome::{Drain, Observer, Outcome},
    phase::{Phase, SharedState, StateChange},
    verifier::UnreachedOffsets,
    workload::{Clients, Workload},
};

/// How long groups may take to hand out their partitions.
const GROUP_TIMEOUT: Nanos = 120 * SECOND;
/// How long, beyond linger, the measured period stays open for late records.
const CLOSING_GRACE: Nanos = 2 * SECOND;
/// How long the end offsets may stand still before the records that are missing from them count as lost.
const END_OFFSET_TIMEOUT: Nanos = SECOND;
/// At the end of a run, missing records count as lost once nothing has arrived for this long.
const FINAL_READ_TIMEOUT: Nanos = 5 * SECOND;

pub(super) struct RunController<'a> {
    pub endpoint: &'a Endpoint,
    pub client_set: &'a ClientSet<'a>,
    pub shared: &'a SharedState,
    pub observer: &'a dyn Observer,
    pub inbox: Inbox<'a>,
}

/// When a run's phases began and why they ended, which only the run controller knows.
struct RunTimeline {
    warmed_up: Duration,
    is_warmup_cut: bool,
    backlog_records: u64,
    measured: Range<Nanos>,
    ended_by_bytes: bool,
    were_consumers_stopped: bool,
}

impl RunController<'_> {
    pub fn run(mut self) -> Result<Outcome, LoadError> {
        self.connect()?;
        let (warmed_up, is_warmup_cut) = self.warm_up()?;
        let backlog_records = self.shared.progress().records_written;
        let (measured, ended_by_bytes) = self.measure()?;

        self.wait_for_workers(Phase::Flushing, NEVER, u64::MAX)?;
        let were_consumers_stopped =
            self.sets() > 0 && self.verify(Duration::from_nanos(measured.end - measured.start))?;
        self.enter(Phase::Leaving);
        let has_cold_reader = self.client_set.cold_reader().is_some();
        self.inbox.wait(NEVER, u64::MAX, &|inbox| {
            inbox.is_done(Phase::Over) && inbox.cold_bytes.is_some() == has_cold_reader
        })?;
        self.inbox.hosts.compare_clocks();
        self.inbox.wait(NEVER, u64::MAX, &|inbox| inbox.hosts.has_reported())?;
        Ok(self.outcome(RunTimeline {
            warmed_up,
            is_warmup_cut,
            backlog_records,
            measured,
            ended_by_bytes,
            were_consumers_stopped,
        }))
    }

    fn connect(&mut self) -> Result<(), LoadError> {
        let has_groups = self.clients().is_some_and(|clients| clients.group_protocol.is_some());
        self.wait_for_workers(Phase::Connecting, if has_groups { GROUP_TIMEOUT } else { NEVER }, u64::MAX)?;
        if self.inbox.is_done(Phase::Connecting) {
            Ok(())
        } else {
            Err(LoadError::GroupsUnsettled(GROUP_TIMEOUT / SECOND))
        }
    }

    /// Returns how long the warm-up or the backlog took, and whether the byte budget cut the warm-up short.
    fn warm_up(&mut self) -> Result<(Duration, bool), LoadError> {
        let workload = self.client_set.workload;
        let backlog_bytes = self.clients().map_or(0, |clients| clients.backlog_bytes);
        if backlog_bytes > 0 {
            let start = self.enter(Phase::BuildingBacklog);
            self.wait(NEVER, backlog_bytes)?;
            self.observer.backlog_built();
            return Ok((Duration::from_nanos(self.shared.clock.now() - start), false));
        }
        let start = self.enter(Phase::WarmingUp);
        // What a fixed rate writes is known beforehand, and a plan that does not fit is refused then.
        let max_bytes = if workload.rate_profile().is_some() { workload.max_bytes } else { workload.max_bytes / 4 };
        self.wait(start + nanos(workload.warmup), max_bytes)?;
        let warmed_up = Duration::from_nanos(self.shared.clock.now() - start);
        Ok((warmed_up, warmed_up < workload.warmup))
    }

    /// Returns the measured period, and whether the byte budget ended it.
    fn measure(&mut self) -> Result<(Range<Nanos>, bool), LoadError> {
        let workload = self.client_set.workload;
        self.observer.measuring();
        let start = self.enter(Phase::Measuring);
        let written = self.shared.progress().bytes_written;
        // The limit is raised if need be, so that the measured period holds at least one acknowledgement.
        let max_bytes = workload.max_bytes.max(written + 1);
        if workload.is_disrupted || self.has_member_change() {
            self.wait(start + nanos(workload.duration) / 3, written + (max_bytes - written) / 3)?;
            self.change(StateChange::Disrupted(self.shared.clock.now()));
            if workload.is_disrupted {
                self.observer.disrupt();
            }
        }
        self.wait(start + nanos(workload.duration), max_bytes)?;
        let ended_by_bytes = self.shared.progress().bytes_written >= max_bytes;
        let closing = self.enter(Phase::Closing);
        if let Some(linger) =
            self.clients().filter(|clients| clients.rate.is_some()).map(|clients| clients.producer.linger)
        {
            self.wait_for_workers(Phase::Closing, closing + nanos(linger) + CLOSING_GRACE, max_bytes)?;
        }
        let end = self.enter(Phase::Flushing);
        self.observer.measured();
        Ok((start..end, ended_by_bytes))
    }

    /// Lets the consumers read to the end. Returns true if their time ran out while they were still reading.
    fn verify(&mut self, measured: Duration) -> Result<bool, LoadError> {
        self.publish_end_offsets()?;
        let start = self.enter(Phase::Verifying);
        let deadline = start + nanos(Workload::verification_time(measured));
        let partitions = self.sets() * self.client_set.partition_counts.iter().sum::<usize>();
        let mut last_progress = start;
        loop {
            let before = self.shared.progress();
            self.inbox
                .wait(self.shared.clock.now() + STOP_POLL, u64::MAX, &|inbox| inbox.read_to_end.len() == partitions)?;
            let now = self.shared.clock.now();
            if self.inbox.read_to_end.len() == partitions {
                return Ok(false);
            } else if self.shared.progress() != before && now >= deadline {
                return Ok(true);
            } else if self.shared.progress() != before {
                last_progress = now;
            } else if now >= last_progress + FINAL_READ_TIMEOUT {
                return Ok(false);
            }
        }
    }

    fn clients(&self) -> Option<&Clients> {
        self.client_set.workload.clients()
    }

    fn sets(&self) -> usize {
        self.clients().map_or(0, Clients::sets)
    }

    fn has_member_change(&self) -> bool {
        self.clients().is_some_and(|clients| clients.member_change.is_some())
    }

    fn enter(&self, phase: Phase) -> Nanos {
        let now = self.shared.clock.now();
        self.change(StateChange::Enter(phase, now));
        now
    }

    fn change(&self, change: StateChange) {
        self.inbox.hosts.broadcast(&change);
        self.shared.apply(change);
    }

    fn wait(&mut self, deadline: Nanos, bytes: u64) -> Result<(), LoadError> {
        self.inbox.wait(deadline, bytes, &|_| false)
    }

    fn wait_for_workers(&mut self, phase: Phase, deadline: Nanos, bytes: u64) -> Result<(), LoadError> {
        self.inbox.wait(deadline, bytes, &|inbox| inbox.is_done(phase))
    }

    /// Tells the consumers where to stop. With acks=0 or acks=1, the high watermark may pass a record some time after
    /// it completed.
    fn publish_end_offsets(&mut self) -> Result<(), LoadError> {
        let mut most = 0;
        let mut grew_at = self.shared.clock.now();
        loop {
            let ends = self.end_offsets()?;
            let visible = ends.iter().flatten().sum::<i64>() as u64;
            let now = self.shared.clock.now();
            if visible > most {
                most = visible;
                grew_at = now;
            }
            if visible >= self.shared.progress().records_written || now >= grew_at + END_OFFSET_TIMEOUT {
                self.change(StateChange::EndOffsets(ends));
                return Ok(());
            }
            self.wait(now + 20 * MILLISECOND, u64::MAX)?;
        }
    }

    /// Asks the brokers that are left for the end offsets, and waits for them to replace any leader that is gone.
    fn end_offsets(&mut self) -> Result<Vec<Vec<Offset>>, LoadError> {
        let mut endpoint = self.endpoint.clone();
        endpoint.bootstrap.extend(self.client_set.brokers.iter().cloned());
        let timeout = self.clients().map_or(0, |clients| clients.outage_limits().leader);
        let deadline = self.shared.clock.now() + timeout;
        let is_transient =
            |error: &ClientError| error.is_retriable() || matches!(error, ClientError::Unreachable { .. });
        loop {
            // The admin client does not retry, since only this loop notices a request to stop.
            match Admin::connect(&endpoint)?
                .with_timeout(Duration::ZERO)
                .topic_offsets(&self.client_set.workload.topics, LATEST)
            {
                Err(error) if is_transient(&error) && self.shared.clock.now() < deadline => {}
                result => return Ok(result?),
            }
            self.wait(self.shared.clock.now() + STOP_POLL, u64::MAX)?;
        }
    }

    fn outcome(self, timeline: RunTimeline) -> Outcome {
        let sets = self.sets();
        let has_member_change = self.has_member_change();
        let workload = self.client_set.workload;
        let Inbox { hosts, series, totals, latency_by_turn, cold_bytes, .. } = self.inbox;
        let measured = Duration::from_nanos(timeline.measured.end - timeline.measured.start);
        let (mut counts, series, steps) = series.finish(measured);
        counts.infer_batches(totals.batch_sample);
        let drain = workload.clients().filter(|clients| clients.backlog_bytes > 0).map(|_| Drain {
            backlog_records: timeline.backlog_records,
            took: (totals.consumers_behind == 0)
                .then(|| Duration::from_nanos(totals.last_caught_up.saturating_sub(timeline.measured.start))),
            payload_bytes: totals.drained_payload_bytes,
        });
        let has_groups = workload.clients().is_some_and(|clients| clients.group_protocol.is_some());
        let unreached = match (timeline.were_consumers_stopped, workload.has_transactions()) {
            (false, _) => UnreachedOffsets::Lost,
            (true, false) => UnreachedOffsets::Unread,
            (true, true) => UnreachedOffsets::UnreadAmongMarkers,
        };
        Outcome {
            warmed_up: timeline.warmed_up,
            is_warmup_cut: timeline.is_warmup_cut,
            measured,
            offered_records: workload.rate_profile().map(|profile| profile.records_in(Duration::ZERO, measured)),
            counts,
            steps,
            partition_p99s: totals.partition_latencies.p99s(),
            ended_by_bytes: timeline.ended_by_bytes,
            records_behind: totals.records_behind,
            busiest_worker_share: totals.cpu.div_duration_f64(measured).min(1.0),
            busiest_consumer_share: totals.processing.div_duration_f64(measured).min(1.0),
            groups: has_groups.then(|| groups::outcome(&totals, timeline.measured, has_member_change)),
            hosts: hosts.outcome(),
            verification: (self.shared.end_offsets.get())
                .map(|ends| totals.verifier.verification(sets, ends, unreached)),
            drain,
            cold_reading: latency_by_turn.zip(cold_bytes).map(|(latency, bytes)| latency.into_reading(bytes, &series)),
            series,
            gaps: longest_gaps(&totals.gaps),
            errors_outside: totals.errors_outside,
        }
    }
}

/// Returns the longest gap that any producer had, by topic and partition.
fn longest_gaps(producers: &[(usize, Vec<Nanos>)]) -> BTreeMap<(usize, usize), Duration> {
    let mut gaps = BTreeMap::<_, Duration>::new();
    for (topic, longest) in producers {
        for (partition, gap) in longest.iter().enumerate() {
            let known = gaps.entry((*topic, partition)).or_default();
            *known = Duration::from_nanos(*gap).max(*known);
        }
    }
    gaps
}
