//! The consumer as the application sees it.

use std::time::{Duration, Instant};

use logwheel_protocol::Offset;

use super::{
    batch::FetchedBatch,
    fetcher::Fetcher,
    membership::Membership,
    options::{ConsumerOptions, Source},
};
use crate::{
    admin::{Admin, Offsets, TopicPartition},
    error::Result,
};

/// The heartbeat thread does not wake the consumer, which looks for its assignment this often.
const JOINING_POLL: Duration = Duration::from_millis(2);

pub struct Consumer {
    fetcher: Fetcher,
    membership: Option<Membership>,
    checks_crcs: bool,
    /// The application is done with each partition up to here. A start counts too, so that a group that has read
    /// nothing still gets what is sent while it is away.
    positions: Offsets,
    current: Option<CurrentBatch>,
}

/// The batch that the last poll returned.
struct CurrentBatch {
    partition: TopicPartition,
    done_before: Offset,
    next_offset: Offset,
}

impl Consumer {
    pub fn start(options: ConsumerOptions, admin: Admin, source: Source) -> Result<Self> {
        let (starts, membership, filter) = match source {
            Source::Partitions(starts) => (starts, None, None),
            Source::Group(subscription, filter) => {
                (Offsets::new(), Some(Membership::join(options.endpoint.clone(), subscription)?), filter)
            }
        };
        let checks_crcs = options.checks_crcs;
        let mut fetcher = Fetcher::new(options, admin, filter)?;
        for (partition, offset) in starts {
            fetcher.seek(partition, Some(offset))?;
        }
        Ok(Self { fetcher, membership, checks_crcs, positions: Offsets::new(), current: None })
    }

    /// Returns the next batch, or `None` after the timeout. The application must be done with the last one.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<FetchedBatch>> {
        if let Some(CurrentBatch { partition, next_offset, .. }) = self.current.take() {
            self.positions.insert(partition, next_offset);
        }
        let start = Instant::now();
        loop {
            if let Some(membership) = &mut self.membership {
                membership.poll_group(&mut self.fetcher, &mut self.positions)?;
            }
            if let Some(fetched) = self.next_batch()? {
                return Ok(Some(fetched));
            }
            let Some(left) = timeout.checked_sub(start.elapsed()) else { return Ok(None) };
            self.fetcher.receive(if self.joining_for().is_some() { left.min(JOINING_POLL) } else { left })?;
            self.positions.extend(std::mem::take(&mut self.fetcher.new_starts));
        }
    }

    fn next_batch(&mut self) -> Result<Option<FetchedBatch>> {
        while let Some(fetched) = self.fetcher.batches.pop_front() {
            if self.checks_crcs && !fetched.batch.has_valid_crc() {
                return Err(fetched.damaged());
            }
            let partition = fetched.partition.clone();
            let next_offset = fetched.next_offset();
            if !fetched.is_hidden {
                self.current = Some(CurrentBatch { partition, done_before: fetched.first_offset, next_offset });
                return Ok(Some(fetched));
            }
            self.positions.insert(partition, next_offset);
        }
        Ok(None)
    }

    /// Notes that the application is done with a record of the last batch, in case it stops before the batch's end.
    #[inline]
    pub fn mark_done(&mut self, offset: Offset) {
        if let Some(current) = &mut self.current {
            current.done_before = offset + 1;
        }
    }

    /// Returns for how long the consumer has been waiting for an assignment, if it is.
    pub fn joining_for(&self) -> Option<Duration> {
        Some(self.membership.as_ref()?.joining_since?.elapsed())
    }

    /// Returns how often the consumer has joined its group, and how long that has taken, the present attempt included.
    pub fn joins(&self) -> (u32, Duration) {
        let (joins, ended) = self.membership.as_ref().map(|member| (member.joins, member.joining)).unwrap_or_default();
        (joins, ended + self.joining_for().unwrap_or_default())
    }

    /// Commits, if the settings say so, and leaves the group.
    pub fn close(mut self) -> Result<()> {
        self.positions.extend(self.current.map(|current| (current.partition, current.done_before)));
        self.membership.map_or(Ok(()), |membership| membership.close(self.positions))
    }
}
