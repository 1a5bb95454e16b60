//! Feeds one producer: on a schedule, or as fast as it takes records.

use super::{Actor, Meter, Stage, gaps::Gaps};
use crate::{
    BatchSample, Clients, LoadError, Outgoing, Refused, Schedule, Sender, Settled, Sink,
    clock::{MILLISECOND, NEVER, Nanos, SECOND},
    source::{KeySource, Stamp, ValuePool, Values},
};

/// Reading the clock costs about as much as a record does.
const RECORDS_PER_CLOCK_READING: u64 = 64;
/// After so long, what has been batched is sent and the thread's other clients get their turn.
const SLICE: Nanos = MILLISECOND;

pub(super) struct Feed<'a, S> {
    sender: S,
    clients: &'a Clients,
    topic: usize,
    number: usize,
    all_producers: usize,
    seed: u64,
    /// Made when sending starts; `None` at saturation.
    schedule: Option<Schedule>,
    keys: KeySource,
    values: Values<'a>,
    sequence: u64,
    stopped: bool,
    /// Only in a run that is disrupted.
    gaps: Option<Gaps>,
}

impl<'a, S: Sender> Feed<'a, S> {
    pub fn new(
        sender: S,
        clients: &'a Clients,
        values: &'a ValuePool,
        (topic, topics): (usize, usize),
        number: usize,
        seed: u64,
        gaps: Option<Gaps>,
    ) -> Self {
        Self {
            values: Values::new(values, sender.lanes()),
            all_producers: topics * clients.producers_per_topic as usize,
            // Seeds that differ keep keys, gaps and sticky partitions independent.
            keys: KeySource::new(clients.keys, !seed),
            seed: seed.rotate_left(32),
            schedule: None,
            sequence: 0,
            stopped: false,
            gaps,
            sender,
            clients,
            topic,
            number,
        }
    }

    /// Sends all that is due, and returns when more will be.
    fn generate(&mut self, meter: &Meter<'_>) -> Result<Nanos, LoadError> {
        let mut now = meter.clock.now();
        if let (None, Some(rate)) = (&self.schedule, self.clients.rate) {
            // Producers take turns, so that together they are as even as one.
            let start = now + self.number as u64 * SECOND / rate;
            let rate = rate as f64 / self.all_producers as f64;
            self.schedule = Some(Schedule::new(rate, self.clients.arrivals, start, self.seed));
        }
        let (due_by, verified) = (now, self.clients.is_verified());
        loop {
            let intended = match &self.schedule {
                Some(schedule) if schedule.due() > due_by => return Ok(schedule.next_call(due_by)),
                Some(schedule) => schedule.due(),
                None => now,
            };
            let stamp = Stamp { producer: self.number as u16, sequence: self.sequence, intended };
            let stamp = verified.then(|| (stamp.to_bytes(), stamp.fingerprint()));
            let record = Outgoing { key: self.keys.current(), intended, now, stamp, ..Outgoing::default() };
            match self.sender.send(&record, |lane| self.values.current(lane)) {
                Ok(lane) => self.values.advance(lane),
                Err(Refused::NoMemory) => return Ok(NEVER),
                Err(Refused::TooLarge) => {
                    return Err(LoadError::Invalid("a record does not fit in a request".to_owned()));
                }
            }
            self.keys.advance();
            self.schedule.iter_mut().for_each(Schedule::advance);
            self.sequence += 1;
            if self.sequence.is_multiple_of(RECORDS_PER_CLOCK_READING) {
                now = meter.clock.now();
                if now >= due_by + SLICE {
                    return Ok(now);
                }
            }
        }
    }
}

impl<S: Sender> Actor for Feed<'_, S> {
    fn drive(&mut self, stage: Stage, meter: &mut Meter<'_>) -> Result<Nanos, LoadError> {
        let (topic, verified) = (self.topic, self.clients.is_verified());
        self.sender.receive(&mut Counter { meter, topic, verified, gaps: &mut self.gaps })?;
        self.sender.check_outage(self.clients.producer.patience())?;
        // This stage ends by bytes alone, which failed records never add up to.
        if let Some(error) = meter.tally.errors.keys().next().filter(|_| stage == Stage::BuildingBacklog) {
            return Err(std::io::Error::other(format!("cannot write the backlog: {error}")).into());
        }
        if stage >= Stage::Settling && !std::mem::replace(&mut self.stopped, true) {
            self.sender.abandon_unsent();
            let end = meter.entered_at(Stage::Closing);
            meter.totals.records_behind += self.schedule.as_ref().map_or(0, |schedule| schedule.behind(end));
        }
        let next_record = if self.stopped { NEVER } else { self.generate(meter)? };
        Ok(next_record.min(self.sender.transmit(&mut Counter { meter, topic, verified, gaps: &mut self.gaps })?))
    }

    fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    fn owes_before(&self, time: Nanos) -> bool {
        let is_owed = |schedule: &Schedule| self.sender.oldest_unsettled().unwrap_or(schedule.due()) < time;
        self.schedule.as_ref().is_some_and(is_owed)
    }

    fn is_done(&self, _: &Meter<'_>) -> bool {
        self.stopped && self.sender.oldest_unsettled().is_none()
    }

    fn finish(self: Box<Self>, meter: &mut Meter<'_>) {
        meter.totals.gaps.extend(self.gaps.map(|gaps| (self.topic, gaps.longest)));
    }
}

struct Counter<'m, 'b> {
    meter: &'m mut Meter<'b>,
    topic: usize,
    verified: bool,
    gaps: &'m mut Option<Gaps>,
}

impl Sink for Counter<'_, '_> {
    fn settled(&mut self, settled: &Settled<'_>) {
        self.meter.tally.settled(self.topic, settled);
        if self.verified {
            self.meter.totals.ledger.settled(self.topic, settled);
        }
        if let Some(gaps) = self.gaps {
            gaps.settled(settled, self.meter.disrupted_at());
        }
        if settled.result.is_ok() {
            const RECORD_FRAMING_BYTES: u64 = 20;
            let contents = settled.contents;
            let estimate = contents.payload_bytes + contents.records * RECORD_FRAMING_BYTES;
            self.meter
                .wrote(settled.shipment.map_or(estimate, |shipment| shipment.wire_bytes as u64), contents.records);
        }
    }

    fn request_answered(&mut self) {
        self.meter.tally.requests += 1;
    }

    fn batch_retried(&mut self) {
        self.meter.tally.retries += 1;
    }

    fn batches_sampled(&mut self, sample: BatchSample) {
        self.meter.sampled(sample);
    }
}
