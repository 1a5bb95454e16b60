//! Records one worker's counts, and sends them to the run controller second by second.

use std::{sync::mpsc, time::Duration};

use logwheel_client::{BatchSample, Clock, Completion, Nanos, SECOND};
use logwheel_protocol::Offset;
use rustix::time::{ClockId, clock_gettime};

use crate::{
    counts::{Counts, add_errors},
    error::LoadError,
    histogram::record_latency,
    notice::{Event, Notice, SecondEnd},
    phase::{Phase, RunProgress, SharedState},
    totals::Totals,
};

pub(crate) struct Recorder<'a> {
    pub clock: Clock,
    /// The counts of the current second, or of all the time outside the measured period.
    pub counts: Counts,
    pub totals: Totals,
    /// What the other threads have not been told yet.
    pub unpublished: RunProgress,
    shared: &'a SharedState,
    notices: mpsc::Sender<Notice>,
    period: Period,
    times_partitions: bool,
    records_written: u64,
    records_read: u64,
}

enum Period {
    Before,
    Measuring { second: u64, cpu_at_start: Duration },
    After,
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

impl<'a> Recorder<'a> {
    pub fn new(shared: &'a SharedState, notices: mpsc::Sender<Notice>, times_partitions: bool) -> Self {
        Self {
            clock: shared.clock,
            counts: Counts::for_partitions(&shared.partition_counts),
            totals: Totals::default(),
            unpublished: RunProgress::default(),
            shared,
            notices,
            period: Period::Before,
            times_partitions,
            records_written: 0,
            records_read: 0,
        }
    }

    pub fn entered_at(&self, phase: Phase) -> Nanos {
        self.shared.entered_at(phase)
    }

    pub fn disrupted_at(&self) -> Nanos {
        self.shared.disrupted_at()
    }

    pub fn end_offsets(&self, topic: usize) -> Option<&'a [Offset]> {
        self.shared.end_offsets.get().map(|topics| &topics[topic][..])
    }

    pub fn is_measuring(&self) -> bool {
        matches!(self.period, Period::Measuring { .. })
    }

    pub fn add_written(&mut self, bytes: u64, records: u64) {
        self.unpublished.bytes_written += bytes;
        self.unpublished.records_written += records;
    }

    pub fn add_completion(&mut self, topic: usize, completion: &Completion<'_>) {
        self.counts.on_completion(topic, completion);
        if self.times_partitions && self.is_measuring() && completion.result.is_ok() {
            let latency = &mut self.totals.partition_latencies.of(topic, completion.partition).ack;
            for &(intended, records) in &completion.contents.intended {
                record_latency(latency, completion.now - intended, records);
            }
        }
    }

    /// Returns a function that counts a partition's processed records, by their value's size and their latency.
    pub fn counter_of_processed(&mut self, topic: usize, partition: usize) -> impl FnMut(usize, Nanos) {
        let is_timed = self.times_partitions && self.is_measuring();
        let mut of_partition = is_timed.then(|| &mut self.totals.partition_latencies.of(topic, partition).end_to_end);
        let counts = &mut self.counts;
        let records_read = &mut self.unpublished.records_read;
        move |value_bytes, latency| {
            *records_read += 1;
            counts.consumed_records += 1;
            counts.consumed_payload_bytes += value_bytes as u64;
            record_latency(&mut counts.end_to_end_latency, latency, 1);
            if let Some(histogram) = &mut of_partition {
                record_latency(histogram, latency, 1);
            }
        }
    }

    pub fn add_batch_sample(&mut self, sample: BatchSample) {
        if self.is_measuring() {
            self.totals.batch_sample.add(sample);
        }
    }

    pub fn send(&self, event: Event) {
        // A run controller that has gone has ended the run, which the worker is about to notice.
        let _ = self.notices.send(Notice::Event(event));
    }

    /// Publishes the counts that are due, and returns the phase that the next ones belong to.
    pub fn publish(&mut self) -> Phase {
        self.publish_progress();
        let now = self.clock.now();
        let phase = self.shared.phase();
        if matches!(self.period, Period::Before) && phase >= Phase::Measuring {
            self.discard_counts();
            self.period = Period::Measuring { second: 0, cpu_at_start: thread_cpu() };
        }
        while let Period::Measuring { second, cpu_at_start } = self.period {
            let second_end = self.entered_at(Phase::Measuring).saturating_add((second + 1) * SECOND);
            self.period = if now >= second_end && self.entered_at(Phase::Flushing) > second_end {
                Period::Measuring { second: second + 1, cpu_at_start }
            } else if phase >= Phase::Flushing {
                Period::After
            } else {
                break;
            };
            let cpu = thread_cpu() - cpu_at_start - self.totals.cpu;
            self.totals.cpu += cpu;
            let counts = Box::new(self.take_counts());
            self.send(Event::Second(
                second,
                counts,
                SecondEnd { written: self.records_written, read: self.records_read, cpu },
            ));
        }
        phase
    }

    fn publish_progress(&mut self) {
        let progress = std::mem::take(&mut self.unpublished);
        self.records_written += progress.records_written;
        self.records_read += progress.records_read;
        if progress != RunProgress::default() && self.shared.add_progress(progress) {
            let _ = self.notices.send(Notice::ByteLimitReached);
        }
    }

    fn take_counts(&mut self) -> Counts {
        std::mem::replace(&mut self.counts, Counts::for_partitions(&self.shared.partition_counts))
    }

    fn discard_counts(&mut self) {
        let outside = self.take_counts();
        add_errors(&mut self.totals.errors_outside, &outside.errors);
    }

    pub fn finish(mut self, result: Result<(), LoadError>) {
        self.discard_counts();
        let _ = self.notices.send(match result {
            Ok(()) => Notice::Event(Event::Finished(Box::new(self.totals))),
            Err(error) => Notice::Failed(error),
        });
    }
}
