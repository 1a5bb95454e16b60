//! What a consumer does for its group between two polls: it joins and leaves, takes and gives up partitions, and
//! commits.

use logwheel_client::{Endpoint, GroupEvent, GroupMember, NEVER, Nanos, Offsets, Subscription, TopicPartition, nanos};

use super::{
    fetcher::Fetcher,
    processor::{Positions, Processor},
};
use crate::{error::LoadError, histogram::record_latency, phase::Phase, recorder::Recorder, workload::MemberChange};

pub(super) struct Membership {
    endpoint: Endpoint,
    /// The subscription names exactly one topic.
    subscription: Subscription,
    partition_count: usize,
    /// Set on the one member of its group that joins or leaves under the load.
    change: Option<MemberChange>,
    state: State,
    has_fast_heartbeats: bool,
    has_assignment: bool,
    next_auto_commit: Nanos,
    awaits_commit: bool,
}

enum State {
    NotJoined,
    Joined(GroupMember),
    Leaving(GroupMember),
    Left,
}

impl Membership {
    pub fn new(
        endpoint: Endpoint,
        subscription: Subscription,
        partition_count: usize,
        change: Option<MemberChange>,
    ) -> Self {
        Self {
            endpoint,
            subscription,
            partition_count,
            change,
            state: State::NotJoined,
            has_fast_heartbeats: false,
            has_assignment: false,
            next_auto_commit: NEVER,
            awaits_commit: false,
        }
    }

    /// Returns whether the member has its share of a group of `members`, or is not to join yet.
    pub fn is_settled(&self, owned: usize, members: usize) -> bool {
        let partitions = self.partition_count;
        let has_its_share = (partitions / members..=partitions.div_ceil(members)).contains(&owned);
        self.change == Some(MemberChange::Join) || (self.has_assignment && has_its_share)
    }

    pub fn has_left(&self) -> bool {
        matches!(self.state, State::Left)
    }

    /// Called when a poll's records have all been processed.
    pub fn on_poll_processed(&mut self, phase: Phase, processor: &mut Processor) {
        if let State::Joined(member) = &self.state
            && !self.subscription.config.auto_commit
            && phase < Phase::Flushing
        {
            member.commit(self.offsets(processor.positions_to_commit()));
            self.awaits_commit = true;
        }
    }

    /// Handles the group's events and auto-commit. Returns false while the consumer must wait for a commit's response.
    pub fn poll_group(
        &mut self,
        phase: Phase,
        processor: &mut Processor,
        fetcher: &mut Fetcher,
        recorder: &mut Recorder<'_>,
    ) -> Result<bool, LoadError> {
        let now = recorder.clock.now();
        self.join_or_leave(phase, processor, recorder)?;
        let (State::Joined(member) | State::Leaving(member)) = &self.state else { return Ok(true) };
        // Only rebalances under the load are measured, so fast heartbeats may shorten the others.
        let has_fast_heartbeats = phase == Phase::Connecting || phase >= Phase::Flushing;
        if std::mem::replace(&mut self.has_fast_heartbeats, has_fast_heartbeats) != has_fast_heartbeats {
            member.set_fast_heartbeats(has_fast_heartbeats);
        }
        while let Some(event) = member.next_event()? {
            match event {
                GroupEvent::Assigned(_) | GroupEvent::Revoke(_) if matches!(self.state, State::Leaving(_)) => {}
                GroupEvent::Assigned(committed) => {
                    if !committed.is_empty() {
                        fetcher.on_assigned();
                    }
                    let starts = committed
                        .into_iter()
                        .map(|(partition, offset)| (partition.index as usize, offset.unwrap_or(0)));
                    processor.assign(starts.collect(), now);
                    self.has_assignment = true;
                }
                GroupEvent::Revoke(partitions) => {
                    let indexes: Vec<_> = partitions.iter().map(|partition| partition.index as usize).collect();
                    member.revoked(self.offsets(processor.give_up(&indexes, now, recorder)));
                }
                GroupEvent::Lost => {
                    processor.give_up(&processor.owned(), now, recorder);
                    self.awaits_commit = false;
                }
                GroupEvent::Committed(latency) => {
                    match latency {
                        Some(latency) => record_latency(&mut recorder.totals.commit_latency, nanos(latency), 1),
                        None => recorder.totals.refused_commits += 1,
                    }
                    if std::mem::take(&mut self.awaits_commit) {
                        processor.resume_at(now);
                    }
                }
                GroupEvent::Left => {
                    self.state = State::Left;
                    return Ok(true);
                }
            }
        }
        let config = &self.subscription.config;
        if config.auto_commit && phase > Phase::BuildingBacklog {
            if now >= self.next_auto_commit {
                member.commit(self.offsets(processor.positions_to_commit()));
                self.next_auto_commit = NEVER;
            }
            self.next_auto_commit = self.next_auto_commit.min(now + nanos(config.auto_commit_interval));
        }
        Ok(!self.awaits_commit)
    }

    fn offsets(&self, positions: Positions) -> Offsets {
        let topic = &self.subscription.topics[0];
        positions.into_iter().map(|(index, offset)| (TopicPartition::new(topic, index as i32), offset)).collect()
    }

    fn join_or_leave(
        &mut self,
        phase: Phase,
        processor: &mut Processor,
        recorder: &mut Recorder<'_>,
    ) -> Result<(), LoadError> {
        let has_changed = recorder.disrupted_at() != NEVER;
        let is_member = phase < Phase::Leaving
            && match self.change {
                None => true,
                Some(MemberChange::Join) => has_changed,
                Some(MemberChange::Leave) => !has_changed,
            };
        self.state = match std::mem::replace(&mut self.state, State::Left) {
            State::NotJoined if is_member => {
                State::Joined(GroupMember::join(self.endpoint.clone(), self.subscription.clone())?)
            }
            State::NotJoined if phase >= Phase::Leaving => State::Left,
            State::Joined(member) if !is_member => {
                member.leave(self.offsets(processor.give_up(&processor.owned(), recorder.clock.now(), recorder)));
                State::Leaving(member)
            }
            unchanged => unchanged,
        };
        Ok(())
    }
}
