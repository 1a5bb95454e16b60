//! A consumer's poll loop. Its partitions come from its group, or are fixed.

use std::time::Duration;

use logwheel_client::{Admin, ConsumerConfig, MILLISECOND, NEVER, Nanos, Poller, SECOND, Subscription, nanos};

use super::{fetcher::Fetcher, load_client::LoadClient, membership::Membership, processor::Processor};
use crate::{
    error::LoadError,
    phase::Phase,
    recorder::Recorder,
    workload::{Clients, MemberChange, Workload},
};

/// The heartbeat thread does not wake the consumer, which looks for the answer to a commit this often.
const COMMIT_POLL: Nanos = MILLISECOND / 5;
/// How long a member may take for its last commit and to leave.
const LEAVE_TIMEOUT: Nanos = 2 * SECOND;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ConsumerRole {
    pub set: usize,
    pub topic: usize,
    /// The consumer's index within its set.
    pub member: usize,
}

pub(crate) struct Consumer<'a> {
    clients: &'a Clients,
    fetcher: Fetcher,
    processor: Processor,
    membership: Option<Membership>,
    is_polling: bool,
    has_caught_up: bool,
}

impl<'a> Consumer<'a> {
    pub fn connect(
        admin: &mut Admin,
        (workload, clients): (&Workload, &'a Clients),
        ConsumerRole { set, topic, member }: ConsumerRole,
        poller: &Poller,
    ) -> Result<Self, LoadError> {
        let mut fetcher = Fetcher::new(admin, &workload.topics[topic], clients, poller)?;
        let commits_each_poll = clients.group_protocol.is_some() && !clients.consumer.group.auto_commit;
        let uses_polls = commits_each_poll || !clients.process_time.is_zero();
        let mut processor =
            Processor::new(set, topic, clients.reads_committed(), nanos(clients.process_time), uses_polls);
        let members = clients.consumers_per_set as usize;
        let membership = clients.group_protocol.map(|protocol| {
            let group = workload.group(topic, set);
            let config = clients.consumer.group.clone();
            let change = match clients.member_change {
                Some(MemberChange::Join) if member == members => clients.member_change,
                Some(MemberChange::Leave) if member + 1 == members => clients.member_change,
                _ => None,
            };
            let subscription = Subscription::new(group, vec![workload.topics[topic].clone()], protocol, config);
            Membership::new(admin.endpoint().clone(), subscription, fetcher.topic().leaders.len(), change)
        });
        if membership.is_none() {
            let partitions = (member..fetcher.topic().leaders.len()).step_by(members);
            fetcher.connect(partitions.clone())?;
            processor.assign(partitions.map(|partition| (partition, 0)).collect(), 0);
        }
        Ok(Self { clients, fetcher, processor, membership, is_polling: false, has_caught_up: false })
    }

    /// Processes and polls for as long as it need not wait, and returns when to call again.
    fn poll_loop(&mut self, phase: Phase, recorder: &mut Recorder<'_>) -> Result<Nanos, LoadError> {
        let now = recorder.clock.now();
        loop {
            if let Some(poll_end) = self.processor.process(now, recorder) {
                return Ok(poll_end);
            }
            if let Some(membership) = &mut self.membership {
                if self.is_polling {
                    membership.on_poll_processed(phase, &mut self.processor);
                }
                self.is_polling = false;
                if !membership.poll_group(phase, &mut self.processor, &mut self.fetcher, recorder)? {
                    return Ok(now + COMMIT_POLL);
                }
            }
            self.is_polling = self.processor.poll(self.clients.consumer.max_poll_records) > 0;
            // As in Java, the next fetch goes out with the poll that empties the buffer.
            let next_call = if self.processor.has_unpolled() {
                NEVER
            } else {
                self.fetcher.fetch(&self.processor.fetch_offsets, now)?
            };
            if !self.is_polling {
                return Ok(next_call);
            }
        }
    }

    fn poll_group(&mut self, phase: Phase, recorder: &mut Recorder<'_>) -> Result<(), LoadError> {
        if let Some(membership) = &mut self.membership {
            membership.poll_group(phase, &mut self.processor, &mut self.fetcher, recorder)?;
        }
        Ok(())
    }
}

impl LoadClient for Consumer<'_> {
    fn drive(&mut self, phase: Phase, recorder: &mut Recorder<'_>) -> Result<Nanos, LoadError> {
        if phase == Phase::BuildingBacklog || phase >= Phase::Leaving {
            return self.poll_group(phase, recorder).map(|()| NEVER);
        }
        // After the measured period records are only verified, so they are read as fast as possible.
        if phase >= Phase::Flushing {
            self.processor.process_time = 0;
            self.processor.uses_polls = false;
            let isolation_level = self.clients.consumer.isolation_level;
            self.fetcher.config = ConsumerConfig { isolation_level, ..ConsumerConfig::default() };
        }
        let payload_before = recorder.counts.consumed_payload_bytes;
        for response in self.fetcher.receive(recorder)? {
            let now = recorder.clock.now();
            for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
                self.processor.accept(data, now, recorder)?;
            }
        }
        let next_call = self.poll_loop(phase, recorder)?;
        if self.clients.backlog_bytes > 0 && !self.has_caught_up && recorder.is_measuring() {
            self.has_caught_up = self.processor.has_caught_up();
            recorder.totals.drained_payload_bytes += recorder.counts.consumed_payload_bytes - payload_before;
            recorder.totals.last_caught_up = recorder.clock.now();
        }
        self.processor.report_ends(recorder);
        Ok(next_call)
    }

    fn get_ready(&mut self, recorder: &mut Recorder<'_>) -> Result<bool, LoadError> {
        self.poll_group(Phase::Connecting, recorder)?;
        let members = self.clients.consumers_per_set as usize;
        Ok(self
            .membership
            .as_ref()
            .is_none_or(|membership| membership.is_settled(self.processor.fetch_offsets.len(), members)))
    }

    fn is_done(&self, recorder: &Recorder<'_>) -> bool {
        let leaving_since = recorder.entered_at(Phase::Leaving);
        let has_left = self.membership.as_ref().is_none_or(Membership::has_left);
        leaving_since != NEVER && (has_left || recorder.clock.now() >= leaving_since + LEAVE_TIMEOUT)
    }

    fn finish(mut self: Box<Self>, recorder: &mut Recorder<'_>) {
        self.processor.give_up(&self.processor.owned(), NEVER, recorder);
        let totals = &mut recorder.totals;
        totals.consumers_behind += usize::from(!self.has_caught_up);
        totals.processing = totals.processing.max(Duration::from_nanos(self.processor.processing));
    }
}
