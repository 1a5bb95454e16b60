//! The native producer, driven only while there is something to deliver.

use std::time::Duration;

use anyhow::{Result, bail};
use logwheel_client::{
    Clock, Completion, DeliveryListener, Endpoint, Nanos, NativeProducer, OutageLimits, Poller, Producer,
    ProducerConfig, ProducerRecord, SendError,
};
use logwheel_protocol::{ErrorCode, error_name};

use super::lines::Line;
use crate::output::warn;

/// The user is warned once the cluster has been unreachable for this long.
const OUTAGE_WARNING_DELAY: Nanos = 2_000_000_000;
const ACK_WARNING_DELAY: Nanos = 5_000_000_000;

pub const TOO_LONG: &str = "it does not fit in a request: raise max.request.size with --command-property";

pub struct LineProducer {
    producer: NativeProducer,
    poller: Poller,
    clock: Clock,
    failed: FailedRecords,
}

#[derive(Default)]
struct FailedRecords {
    records: u64,
    first_cause: Option<ErrorCode>,
}

impl DeliveryListener for FailedRecords {
    fn on_completion(&mut self, completion: &Completion<'_>) {
        if let Err(cause) = completion.result {
            self.records += completion.contents.records;
            self.first_cause.get_or_insert(cause);
        }
    }
}

impl LineProducer {
    pub fn connect(endpoint: &Endpoint, topic: &str, config: &ProducerConfig) -> Result<Self> {
        let poller = Poller::new()?;
        let clock = Clock::start();
        let mut producer = NativeProducer::new(endpoint, topic, config, &poller, clock, fastrand::u64(..))?;
        producer.flush();
        Ok(Self { producer, poller, clock, failed: FailedRecords::default() })
    }

    pub fn send(&mut self, line: &Line<'_>) -> Result<()> {
        let now = self.clock.now();
        let headers = line.headers.as_deref();
        let is_tombstone = line.value.is_none();
        let record = ProducerRecord { key: line.key, headers, is_tombstone, intended: now, now, stamp: None };
        loop {
            match self.producer.send(&record, |_| line.value.unwrap_or_default()) {
                Ok(_) => return Ok(()),
                Err(SendError::BufferFull) => self.flush()?,
                Err(SendError::TooLarge) => bail!(TOO_LONG),
            }
        }
    }

    /// Blocks until every record that was sent is acknowledged or has failed.
    pub fn flush(&mut self) -> Result<()> {
        // The first wait has a timeout of zero: it only notices connections that were closed while the user was typing.
        let mut next_call: Nanos = 0;
        let mut has_warned = false;
        let began = self.clock.now();
        while self.producer.oldest_incomplete().is_some() {
            self.poller.wait(Duration::from_nanos(next_call.saturating_sub(self.clock.now())))?;
            self.producer.receive(&mut self.failed)?;
            next_call = self.producer.transmit(&mut self.failed)?;
            if let Err(outage) = self.producer.check_outage(OutageLimits::both(OUTAGE_WARNING_DELAY))
                && !std::mem::replace(&mut has_warned, true)
            {
                warn(format_args!("{outage}\n  Trying again until delivery.timeout.ms has passed."));
            }
            if self.clock.now() - began > ACK_WARNING_DELAY && !std::mem::replace(&mut has_warned, true) {
                warn(
                    "no acknowledgement yet: `logwheel topics --describe` shows whether the topic has leaders and enough replicas in sync",
                );
            }
        }
        match std::mem::take(&mut self.failed) {
            FailedRecords { first_cause: None, .. } => Ok(()),
            FailedRecords { first_cause: Some(cause), records } => {
                bail!("{records} of the records were not acknowledged: {}", error_name(cause))
            }
        }
    }
}
