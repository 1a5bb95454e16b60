//! Refuses a workload that no run can satisfy, before anything is sent.

use logwheel_client::{ClientError, ClientKind, STAMP_BYTES, require};

use crate::{
    rate::RateShape,
    workload::{Clients, Keys, MemberChange, Payload, Replay, Traffic, Workload},
};

/// The limit on producers over all topics, and also on consumers.
const MAX_CLIENTS: u64 = 10_000;
/// Each member of a group has a thread for its heartbeats.
const MAX_GROUP_MEMBERS: u64 = 2_000;
const MAX_RATE: u64 = 1_000_000_000;

impl Workload {
    pub fn check(&self) -> Result<(), ClientError> {
        require(!self.topics.is_empty(), "a run needs a topic")?;
        require(!self.duration.is_zero(), "the duration must be above zero")?;
        require(self.max_bytes > 0, "the byte budget must be above zero")?;
        match &self.traffic {
            Traffic::Clients(clients) => clients.check(self),
            Traffic::Replay(replay) => replay.check(),
        }
    }
}

impl Clients {
    fn check(&self, workload: &Workload) -> Result<(), ClientError> {
        self.producer.check()?;
        let topics = workload.topics.len() as u64;
        let consumers = (u64::from(self.consumers_per_set) * u64::from(self.consumer_sets)).saturating_mul(topics);
        let producers = topics * u64::from(self.producers_per_topic);
        require((1..=MAX_CLIENTS).contains(&producers), format_args!("a run takes 1 to {MAX_CLIENTS} producers"))?;
        require(consumers <= MAX_CLIENTS, format_args!("a run takes at most {MAX_CLIENTS} consumers"))?;
        require(
            self.rate.is_none_or(|rate| (1..=MAX_RATE).contains(&rate)),
            format_args!("the rate must be from 1 to {MAX_RATE} records a second, or max"),
        )?;
        require(self.backlog_bytes == 0 || consumers > 0, "a backlog needs consumers to drain it")?;
        self.check_consumers(consumers)?;
        self.check_transactions(producers)?;
        check_rate_shape(self.rate_shape, workload)?;
        match self.keys {
            Keys::None | Keys::OfRecords(_) => {}
            Keys::RoundRobin { count } | Keys::Uniform { count } => require(count > 0, "keys must number 1 or more")?,
            Keys::Zipf { count, exponent } => {
                require(
                    count > 0 && exponent > 0.0 && exponent <= 100.0,
                    "Zipf needs keys, and an exponent above 0 and up to 100",
                )?;
            }
        }
        let largest = match &self.payload {
            Payload::Generated { size: smallest @ largest, compressibility }
            | Payload::Spread { smallest, largest, compressibility } => {
                require((0.0..=1.0).contains(compressibility), "compressibility must be from 0 to 1")?;
                require(
                    consumers == 0 || *smallest >= STAMP_BYTES,
                    format_args!("consumers can verify only records of {STAMP_BYTES} bytes or more"),
                )?;
                *largest
            }
            Payload::Records(records) => {
                require(!records.is_empty(), "the payload file holds no records")?;
                records.iter().map(Vec::len).max().unwrap_or(0)
            }
        };
        self.producer.check_record_size(largest)
    }

    fn check_transactions(&self, producers: u64) -> Result<(), ClientError> {
        let Some(transactions) = &self.producer.transactions else { return Ok(()) };
        require(self.client == ClientKind::Native, "only the native client has transactions: use --client native")?;
        let slowest_rate = match self.rate_shape {
            RateShape::Ramp { from, .. } => {
                require(
                    transactions.abort_share == 0.0,
                    "a ramp would take aborted records for consumers that fall behind: leave out --abort-share",
                )?;
                Some(from)
            }
            _ => self.rate,
        };
        let (Some(rate), Some(size), None) = (slowest_rate, transactions.size, transactions.interval) else {
            return Ok(());
        };
        let filling_secs = f64::from(size.saturating_sub(1)) * producers as f64 / rate as f64;
        require(
            filling_secs < self.producer.transaction_timeout.as_secs_f64(),
            format_args!(
                "at this rate a transaction would take {filling_secs:.0} s to fill, and the broker aborts it after \
                 transaction.timeout.ms: lower --transaction-size, or add --transaction-interval"
            ),
        )
    }

    fn check_consumers(&self, consumers: u64) -> Result<(), ClientError> {
        require(self.consumer.max_poll_records > 0, "max.poll.records must be 1 or more")?;
        if self.group_protocol.is_none() {
            return require(
                self.member_change.is_none(),
                "--member-change needs a group: add --group-protocol classic",
            );
        }
        require(
            consumers <= MAX_GROUP_MEMBERS,
            format_args!(
                "a run takes at most {MAX_GROUP_MEMBERS} consumers in groups: give fewer --consumers, or in bench tune a lower --rate or --process-time"
            ),
        )?;
        require(
            self.member_change != Some(MemberChange::Leave) || self.consumers_per_set > 1,
            "a member can leave only if another is left: give --consumers 2 or more",
        )?;
        let poll_secs = self.process_time.as_secs_f64() * self.consumer.max_poll_records as f64;
        require(
            poll_secs < self.consumer.group.max_poll_interval.as_secs_f64(),
            format_args!(
                "a full poll would take {poll_secs:.0} s, and a real consumer is put out of its group after \
                 max.poll.interval.ms: lower max.poll.records in the client's properties"
            ),
        )
    }
}

fn check_rate_shape(shape: RateShape, Workload { duration, .. }: &Workload) -> Result<(), ClientError> {
    match shape {
        RateShape::Steady => Ok(()),
        RateShape::Ramp { from, to, steps } => {
            require(0 < from && from < to && to <= MAX_RATE, "a ramp must rise, as 10k..100k does")?;
            let Some(steps) = steps else {
                return require(duration.as_secs() >= 3, "a ramp needs a --duration of 3s or more");
            };
            require(
                steps > 1 && duration.subsec_nanos() == 0 && duration.as_secs().is_multiple_of(steps.into()),
                format_args!(
                    "each of {steps} steps must last whole seconds: give --duration {}s",
                    duration.as_secs().max(1).next_multiple_of(steps.max(1).into())
                ),
            )
        }
        RateShape::Bursts { factor, length, period } => {
            require(
                factor > 1.0 && !length.is_zero() && length < period,
                "a burst must be faster than the rest, and shorter than its period",
            )?;
            require(period <= *duration, "a run must last one period of its bursts or more: raise --duration")
        }
    }
}

impl Replay {
    fn check(&self) -> Result<(), ClientError> {
        let counts = [self.records_per_batch, self.batches_per_request, self.connections, self.in_flight];
        require(!counts.contains(&0), "a replayed shape needs records, batches and connections")
    }
}
