//! A reader far behind the others, which fetches old records as fast as the broker gives them. It reads in every other
//! turn of the measured period, so that one run shows the producers' latency with it and without.

use std::{thread, time::Duration};

use hdrhistogram::Histogram;
use logwheel_protocol::{ErrorCode, batch::whole_batches};
use rustix::{process::setpriority_process, thread::gettid};

use super::{Stage, stage::Board};
use crate::{
    Admin, ColdReading, ConsumerConfig, Endpoint, Interval, LoadError, Observer, Workload, clock::SECOND,
    consumer::fetch_request, error::check, net::Router, tally::latency_histogram,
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

    /// Of the measured period.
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
    pub board: &'a Board,
    pub observer: &'a dyn Observer,
}

impl ColdReader<'_> {
    /// Needs a thread of its own. Returns the batch bytes that it has read.
    pub fn run(&self) -> Result<u64, LoadError> {
        // It shares the load's CPUs, and the latency that it adds must be the broker's.
        setpriority_process(Some(gettid()), LOWEST_PRIORITY).map_err(std::io::Error::from)?;
        let (mut admin, mut bytes) = (Admin::connect(self.endpoint)?, 0);
        while self.board.stage() <= Stage::Measuring {
            if self.has_its_turn() {
                self.observer.cool_old_segments();
                for topic in &self.workload.topics {
                    bytes += self.read_older_half(&mut admin, topic)?;
                }
            }
            thread::sleep(POLL);
        }
        Ok(bytes)
    }

    fn has_its_turn(&self) -> bool {
        let second = self.board.clock.now().saturating_sub(self.board.entered_at(Stage::Measuring)) / SECOND;
        self.board.stage() == Stage::Measuring && Turns::of(self.workload).reads_in(second)
    }

    /// Ends early with its turn, and leaves a partition when retention overtakes it there.
    fn read_older_half(&self, admin: &mut Admin, topic: &str) -> Result<u64, LoadError> {
        let router = Router::new(admin, topic, Admin::PATIENCE)?;
        let mut unread = admin.readable_offsets(&router)?;
        unread.iter_mut().for_each(|offsets| offsets.end = offsets.start.midpoint(offsets.end));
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
                    check(data.error_code, || format!("read old records of topic {topic}"), None)?;
                    for batch in whole_batches(data.records.as_deref().unwrap_or_default()) {
                        (unread.start, bytes) = (batch.last_offset() + 1, bytes + batch.size() as u64);
                    }
                }
            }
        }
        Ok(bytes)
    }
}
