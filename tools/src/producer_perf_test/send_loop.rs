//! Sends records until all have completed.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use logwheel_client::{Clock, Nanos, NativeProducer, OutageLimits, Poller, Producer, ProducerRecord, SendError};
use logwheel_load::{Arrivals, RECORDS_PER_CLOCK_READING, Schedule, ValuePool, Values};

use super::{
    figures::{Figures, progress_line},
    flags::Args,
    records::Keys,
};
use crate::output::warn;

/// The user is warned once the cluster has been unreachable for this long, and the outage is checked again at this
/// interval.
const OUTAGE_WARNING_DELAY: Nanos = 2_000_000_000;

/// After an interrupt, the abort of the open transaction gets this long.
const ABORT_TIMEOUT: Nanos = 2_000_000_000;

/// Waits until a transactional producer has its producer id. As in Kafka's tool, that time does not count.
pub fn await_ready(producer: &mut NativeProducer, poller: &Poller, clock: Clock) -> Result<()> {
    while !producer.is_ready() {
        poll_uncounted(producer, poller, clock)?;
    }
    Ok(())
}

/// Lets the producer make one round of requests that no figure counts.
fn poll_uncounted(producer: &mut NativeProducer, poller: &Poller, clock: Clock) -> Result<()> {
    let uncounted = &mut Figures::default();
    let next_call = producer.transmit(uncounted)?;
    poller.wait(Duration::from_nanos(next_call.saturating_sub(clock.now())))?;
    Ok(producer.receive(uncounted)?)
}

pub struct SendLoop<'a> {
    args: &'a Args,
    producer: NativeProducer,
    clock: Clock,
    /// There is no schedule at saturation.
    schedule: Option<Schedule>,
    keys: Keys,
    /// Without values, each record's number is sent.
    values: Option<Values<'a>>,
    /// The time since which no broker has answered, and how many records were acknowledged by then.
    outage: Option<(Nanos, u64)>,
    pub start: Nanos,
    /// The number of records that the producer has accepted.
    taken: u64,
    pub figures: Figures,
}

impl<'a> SendLoop<'a> {
    pub fn new(args: &'a Args, producer: NativeProducer, pool: Option<&'a ValuePool>, clock: Clock) -> Self {
        let start = clock.now();
        Self {
            schedule: args.rate().map(|rate| Schedule::new(rate, Arrivals::Uniform, start, 0)),
            keys: Keys::new(args),
            values: pool.map(|pool| Values::new(pool, producer.slots())),
            outage: None,
            taken: 0,
            figures: Figures::default(),
            args,
            producer,
            clock,
            start,
        }
    }

    /// Sends all records. Fails once the cluster has been unreachable for `timeout`.
    pub fn run(&mut self, poller: &Poller, timeout: Duration, interrupted: &AtomicBool) -> Result<()> {
        let interval = Nanos::from(self.args.reporting_interval) * 1_000_000;
        let mut window_start = self.start;
        loop {
            self.producer.receive(&mut self.figures)?;
            if self.taken == self.args.num_records && self.producer.is_idle() {
                return Ok(());
            }
            if interrupted.load(Ordering::Relaxed) {
                bail!("interrupted");
            }
            self.watch_outage(timeout)?;
            let next_call = self.generate()?.min(self.producer.transmit(&mut self.figures)?);
            let now = self.clock.now();
            if now >= window_start + interval && self.figures.window.records > 0 {
                writeln!(io::stdout(), "{}", progress_line(&self.figures.close_window(), now - window_start))?;
                window_start = now;
            }
            poller.wait(Duration::from_nanos(next_call.saturating_sub(now)))?;
        }
    }

    /// An open transaction would hold up the topic's `read_committed` consumers until it timed out.
    pub fn abort_transaction(&mut self, poller: &Poller) {
        let deadline = self.clock.now() + ABORT_TIMEOUT;
        self.producer.abort_transaction();
        while self.producer.has_open_transaction() {
            if self.clock.now() >= deadline || poll_uncounted(&mut self.producer, poller, self.clock).is_err() {
                warn("the open transaction could not be aborted, and is left to time out");
                return;
            }
        }
    }

    fn watch_outage(&mut self, timeout: Duration) -> Result<()> {
        let Err(error) = self.producer.check_outage(OutageLimits::both(OUTAGE_WARNING_DELAY)) else { return Ok(()) };
        let now = self.clock.now();
        let acknowledged = self.figures.total.records + self.figures.window.records;
        match self.outage.filter(|(_, then)| *then == acknowledged) {
            Some((since, _)) if Duration::from_nanos(now - since) >= timeout => return Err(error.into()),
            Some(_) => {}
            None => {
                warn(format_args!("{error}\n  Trying again for {timeout:?} (delivery.timeout.ms)."));
                self.outage = Some((now - OUTAGE_WARNING_DELAY, acknowledged));
            }
        }
        Ok(())
    }

    /// Sends all records that are due, and returns when the next will be.
    fn generate(&mut self) -> Result<Nanos> {
        let mut key_text = itoa::Buffer::new();
        let mut number_text = itoa::Buffer::new();
        let due_by = self.clock.now();
        let mut now = due_by;
        while self.taken < self.args.num_records {
            let intended = match &self.schedule {
                Some(schedule) if schedule.due() > due_by => return Ok(schedule.next_call(due_by)),
                Some(schedule) => schedule.due(),
                None => now,
            };
            let key = self.keys.current.map(|key| key_text.format(key).as_bytes());
            let record = ProducerRecord { key, intended, now, ..ProducerRecord::default() };
            let sent = match &mut self.values {
                Some(values) => {
                    self.producer.send(&record, |slot| values.current(slot)).map(|slot| values.advance(slot))
                }
                None => {
                    let number = number_text.format(self.taken).as_bytes();
                    self.producer.send(&record, |_| number).map(drop)
                }
            };
            match sent {
                Ok(()) => self.taken += 1,
                Err(SendError::BufferFull) => return Ok(Nanos::MAX),
                Err(SendError::TooLarge) => bail!("a record does not fit in a request: raise max.request.size"),
            }
            self.keys.advance();
            if let Some(schedule) = &mut self.schedule {
                schedule.advance();
            }
            if self.taken == self.args.warmup_records {
                writeln!(io::stdout(), "In steady state.")?;
                // Warm-up records are told from the others by their times, so the next record needs a later time than
                // this one.
                now = std::iter::repeat_with(|| self.clock.now()).find(|time| *time > intended).unwrap_or(now);
                self.figures.steady_since = Some(self.schedule.as_ref().map_or(now, Schedule::due));
            } else if self.taken.is_multiple_of(RECORDS_PER_CLOCK_READING) {
                now = self.clock.now();
            }
        }
        self.producer.flush();
        Ok(Nanos::MAX)
    }
}
