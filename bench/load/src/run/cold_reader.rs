//! A consumer far behind the others, which fetches old records as fast as the broker gives them. It reads in every
//! other turn of the measured period, so that one run shows the producers' latency with it and without.

use std::{thread, time::Duration};

use hdrhistogram::Histogram;
use logwheel_client::{
    Admin, ConsumerConfig, EARLIEST, Endpoint, LATEST, LEADER_TIMEOUT, Router, SECOND, check_code, fetch_request,
};
use logwheel_protocol::{ErrorCode, batch::whole_batches};
use rustix::{process::setpriority_process, thread::gettid};

use crate::{
    error::LoadError,
    histogram::latency_histogram,
    outcome::{ColdReading, Interval, Observer},
    phase::{Phase, SharedState},
    workload::Workload,
};

const TURNS_PER_RUN: u64 = 30;
const POLL: Duration = Duration::from_millis(10);
const LOWEST_PRIORITY: i32 = 19;

#[derive(Clone, Copy)]
struct Turns {
    secs: u64,
}

impl Turns {
    fn of(workload: &Workload) -> Self {
        Self { secs: (workload.duration.as_secs() / TURNS_PER_RUN).max(1) }
    }

    /// Returns whether the cold reader reads in this second of the measured period.
    fn reads_in(self, second: u64) -> bool {
        second / self.secs % 2 == 1
    }
}

/// The producers' ack latency, outside the reader's turns and in them.
pub(super) struct LatencyByTurn {
    turns: Turns,
    alone: Histogram<u64>,
    beside: Histogram<u64>,
}

impl LatencyByTurn {
    pub fn new(workload: &Workload) -> Self {
        Self { turns: Turns::of(workload), alone: latency_histogram(), beside: latency_histogram() }
    }

    pub fn add(&mut self, second: u64, ack_latency: &Histogram<u64>) {
        let sum = if self.turns.reads_in(second) { &mut self.beside } else { &mut self.alone };
        *sum += ack_latency;
    }

    pub fn into_reading(self, bytes: u64, series: &[Interval]) -> ColdReading {
        let in_turns = series.iter().filter(|interval| self.turns.reads_in(interval.start.as_secs()));
        let time = in_turns.map(|interval| interval.length).sum();
        ColdReading { bytes, time, ack_latency_alone: self.alone, ack_latency_beside: self.beside }
    }
}

pub(super) struct ColdReader<'a> {
    pub endpoint: &'a Endpoint,
    pub workload: &'a Workload,
    pub config: &'a ConsumerConfig,
    pub shared: &'a SharedState,
    pub observer: &'a dyn Observer,
}

impl ColdReader<'_> {
    /// Blocks until the measured period ends, and returns the batch bytes that were read.
    pub fn run(&self) -> Result<u64, LoadError> {
        // The reader shares the load's CPUs. At the lowest priority, any latency that it adds comes from the broker.
        setpriority_process(Some(gettid()), LOWEST_PRIORITY).map_err(std::io::Error::from)?;
        let mut admin = Admin::connect(self.endpoint)?;
        let mut bytes = 0;
        while self.shared.phase() <= Phase::Measuring {
            if self.has_its_turn() {
                self.observer.evict_old_segments();
                for topic in &self.workload.topics {
                    bytes += self.read_older_half(&mut admin, topic)?;
                }
            }
            thread::sleep(POLL);
        }
        Ok(bytes)
    }

    fn has_its_turn(&self) -> bool {
        let second = self.shared.clock.now().saturating_sub(self.shared.entered_at(Phase::Measuring)) / SECOND;
        self.shared.phase() == Phase::Measuring && Turns::of(self.workload).reads_in(second)
    }

    /// Reads the older half of each partition. It ends early with the turn, and skips a partition once retention
    /// overtakes it there.
    fn read_older_half(&self, admin: &mut Admin, topic: &str) -> Result<u64, LoadError> {
        let router = Router::new(admin, topic, LEADER_TIMEOUT)?;
        let mut offsets_at = |time| admin.topic_offsets(&[topic.to_owned()], time).map(|topics| topics.concat());
        let ranges = offsets_at(EARLIEST)?.into_iter().zip(offsets_at(LATEST)?);
        let mut unread: Vec<_> = ranges.map(|(start, end)| start..start.midpoint(end)).collect();
        let mut bytes = 0;
        for (broker, mut partitions) in router.by_leader(0..unread.len()) {
            let mut leader = router.dial(broker)?;
            loop {
                partitions.retain(|partition| !unread[*partition].is_empty());
                if partitions.is_empty() || !self.has_its_turn() {
                    break;
                }
                let positions = partitions.iter().map(|partition| (*partition, unread[*partition].start));
                let response = leader.call(&fetch_request(router.topic(), self.config, positions))?;
                for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
                    let Some(unread) = unread.get_mut(data.partition_index as usize) else { continue };
                    if data.error_code == ErrorCode::OffsetOutOfRange.code() {
                        unread.start = unread.end;
                        continue;
                    }
                    check_code(data.error_code, None, format_args!("read old records of topic {topic}"))?;
                    for batch in whole_batches(data.records.as_deref().unwrap_or_default()) {
                        unread.start = batch.last_offset() + 1;
                        bytes += batch.size() as u64;
                    }
                }
            }
        }
        Ok(bytes)
    }
}
