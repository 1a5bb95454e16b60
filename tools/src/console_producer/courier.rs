//! The native producer, driven only while there is something to deliver.

use std::time::Duration;

use anyhow::{Result, bail};
use logwheel_load::{
    Clock, Endpoint, Nanos, Outgoing, Patience, Poller, Producer, ProducerConfig, Refused, Sender, Settled, Sink,
};
use logwheel_protocol::{ErrorCode, error_name};

use super::lines::Line;
use crate::output::warn;

/// How long the cluster is out of reach before that is said.
const OUTAGE_NOTICE: Nanos = 2_000_000_000;
const DELAY_NOTICE: Nanos = 5_000_000_000;

pub struct Courier {
    producer: Producer,
    poller: Poller,
    clock: Clock,
    losses: Losses,
}

#[derive(Default)]
struct Losses {
    records: u64,
    first_cause: Option<ErrorCode>,
}

impl Sink for Losses {
    fn settled(&mut self, settled: &Settled<'_>) {
        if let Err(cause) = settled.result {
            self.records += settled.contents.records;
            self.first_cause.get_or_insert(cause);
        }
    }
}

impl Courier {
    pub fn connect(endpoint: &Endpoint, topic: &str, config: &ProducerConfig) -> Result<Self> {
        let (poller, clock) = (Poller::new()?, Clock::start());
        let mut producer = Producer::new(endpoint, topic, config, &poller, clock, fastrand::u64(..))?;
        producer.flush();
        Ok(Self { producer, poller, clock, losses: Losses::default() })
    }

    pub fn take(&mut self, line: &Line<'_>) -> Result<()> {
        let (now, headers, is_tombstone) = (self.clock.now(), line.headers.as_deref(), line.value.is_none());
        let record = Outgoing { key: line.key, headers, is_tombstone, intended: now, now, stamp: None };
        loop {
            match self.producer.send(&record, |_| line.value.unwrap_or_default()) {
                Ok(_) => return Ok(()),
                Err(Refused::NoMemory) => self.deliver()?,
                Err(Refused::TooLarge) => bail!(super::TOO_LONG),
            }
        }
    }

    /// Returns once all that was taken is acknowledged or given up.
    pub fn deliver(&mut self) -> Result<()> {
        // The first wait is none: it only notices connections that were closed while the user was typing.
        let (mut next_call, mut has_warned): (Nanos, _) = (0, false);
        let began = self.clock.now();
        while self.producer.oldest_unsettled().is_some() {
            self.poller.wait(Duration::from_nanos(next_call.saturating_sub(self.clock.now())))?;
            self.producer.receive(&mut self.losses)?;
            next_call = self.producer.transmit(&mut self.losses)?;
            if let Err(outage) = self.producer.check_outage(Patience::of(OUTAGE_NOTICE))
                && !std::mem::replace(&mut has_warned, true)
            {
                warn(format_args!("{outage}\n  Trying again until delivery.timeout.ms has passed."));
            }
            if self.clock.now() - began > DELAY_NOTICE && !std::mem::replace(&mut has_warned, true) {
                warn(
                    "no acknowledgement yet: `logwheel topics --describe` shows whether the topic has leaders and enough replicas in sync",
                );
            }
        }
        match std::mem::take(&mut self.losses) {
            Losses { first_cause: None, .. } => Ok(()),
            Losses { first_cause: Some(cause), records } => {
                bail!("{records} of the records were not acknowledged: {}", error_name(cause))
            }
        }
    }
}
