//! Feeds the producer until every record is settled.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use logwheel_load::{
    Arrivals, Clock, Nanos, Outgoing, Patience, Poller, Producer, Refused, Schedule, Sender, ValuePool, Values,
};

use super::{
    Args,
    figures::{Figures, progress_line},
    records::Keys,
};
use crate::output::warn;

/// Reading the clock costs about as much as a record does.
const RECORDS_PER_CLOCK_READING: u64 = 64;
/// How long the cluster is out of reach before that is said, and then between looks at the time.
const OUTAGE_NOTICE: Nanos = 2_000_000_000;

pub struct Pump<'a> {
    args: &'a Args,
    producer: Producer,
    clock: Clock,
    /// `None` at saturation.
    schedule: Option<Schedule>,
    keys: Keys,
    /// `None` sends each record's number.
    values: Option<Values<'a>>,
    /// Since when no broker has answered, and how many records were acknowledged by then.
    outage: Option<(Nanos, u64)>,
    pub start: Nanos,
    /// Records that the producer has taken.
    taken: u64,
    pub figures: Figures,
}

impl<'a> Pump<'a> {
    pub fn new(args: &'a Args, producer: Producer, pool: Option<&'a ValuePool>, clock: Clock) -> Self {
        let start = clock.now();
        Self {
            schedule: args.rate().map(|rate| Schedule::new(rate, Arrivals::Uniform, start, 0)),
            keys: Keys::new(args),
            values: pool.map(|pool| Values::new(pool, producer.lanes())),
            outage: None,
            taken: 0,
            figures: Figures::default(),
            args,
            producer,
            clock,
            start,
        }
    }

    /// Gives up when the cluster has been out of reach for `patience`.
    pub fn run(&mut self, poller: &Poller, patience: Duration, interrupted: &AtomicBool) -> Result<()> {
        let interval = Nanos::from(self.args.reporting_interval) * 1_000_000;
        let mut window_start = self.start;
        loop {
            self.producer.receive(&mut self.figures)?;
            if self.taken == self.args.num_records && self.producer.oldest_unsettled().is_none() {
                return Ok(());
            }
            if interrupted.load(Ordering::Relaxed) {
                bail!("interrupted");
            }
            self.watch_outage(patience)?;
            let next_call = self.generate()?.min(self.producer.transmit(&mut self.figures)?);
            let now = self.clock.now();
            if now >= window_start + interval && self.figures.window.records > 0 {
                writeln!(io::stdout(), "{}", progress_line(&self.figures.close_window(), now - window_start))?;
                window_start = now;
            }
            poller.wait(Duration::from_nanos(next_call.saturating_sub(now)))?;
        }
    }

    fn watch_outage(&mut self, patience: Duration) -> Result<()> {
        let Err(error) = self.producer.check_outage(Patience::of(OUTAGE_NOTICE)) else { return Ok(()) };
        let (now, acknowledged) = (self.clock.now(), self.figures.total.records + self.figures.window.records);
        match self.outage.filter(|(_, then)| *then == acknowledged) {
            Some((since, _)) if Duration::from_nanos(now - since) >= patience => return Err(error.into()),
            Some(_) => {}
            None => {
                warn(format_args!("{error}\n  Trying again for {patience:?} (delivery.timeout.ms)."));
                self.outage = Some((now - OUTAGE_NOTICE, acknowledged));
            }
        }
        Ok(())
    }

    /// Hands over all that is due, and returns when more will be.
    fn generate(&mut self) -> Result<Nanos> {
        let (mut key_text, mut number_text) = (itoa::Buffer::new(), itoa::Buffer::new());
        let due_by = self.clock.now();
        let mut now = due_by;
        while self.taken < self.args.num_records {
            let intended = match &self.schedule {
                Some(schedule) if schedule.due() > due_by => return Ok(schedule.next_call(due_by)),
                Some(schedule) => schedule.due(),
                None => now,
            };
            let key = self.keys.current.map(|key| key_text.format(key).as_bytes());
            let record = Outgoing { key, intended, now, ..Outgoing::default() };
            let sent = match &mut self.values {
                Some(values) => {
                    self.producer.send(&record, |lane| values.current(lane)).map(|lane| values.advance(lane))
                }
                None => {
                    let number = number_text.format(self.taken).as_bytes();
                    self.producer.send(&record, |_| number).map(drop)
                }
            };
            match sent {
                Ok(()) => self.taken += 1,
                Err(Refused::NoMemory) => return Ok(Nanos::MAX),
                Err(Refused::TooLarge) => bail!("a record does not fit in a request: raise max.request.size"),
            }
            self.keys.advance();
            self.schedule.iter_mut().for_each(Schedule::advance);
            if self.taken == self.args.warmup_records {
                writeln!(io::stdout(), "In steady state.")?;
                // Records are told apart by their times, so the next one needs a later time than this one.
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
