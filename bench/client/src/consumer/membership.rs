//! What the consumer does for its group between two batches: it takes and gives up partitions, and commits.

use std::time::{Duration, Instant};

use super::fetcher::Fetcher;
use crate::{
    admin::Offsets,
    error::{ClientError, Result},
    group::{GroupEvent, GroupMember, Subscription},
    net::Endpoint,
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Membership {
    member: GroupMember,
    topics: Vec<String>,
    /// It is `None` if nothing is to be committed.
    commit_interval: Option<Duration>,
    /// It is `None` while a commit is under way, so that commits do not pile up for a slow coordinator.
    last_commit: Option<Instant>,
    /// The consumer had these positions when it lost its partitions. Where the group has no offset it goes on from
    /// them, since `auto.offset.reset` would skip or repeat records.
    lost_positions: Offsets,
    pub joins: u32,
    pub joining: Duration,
    pub joining_since: Option<Instant>,
}

impl Membership {
    pub fn join(endpoint: Endpoint, subscription: Subscription) -> Result<Self> {
        let config = &subscription.config;
        Ok(Self {
            topics: subscription.topics.clone(),
            commit_interval: config.auto_commit.then_some(config.auto_commit_interval),
            last_commit: Some(Instant::now()),
            lost_positions: Offsets::new(),
            joins: 0,
            joining: Duration::ZERO,
            joining_since: Some(Instant::now()),
            member: GroupMember::join(endpoint, Subscription { waits_out_outages: true, ..subscription })?,
        })
    }

    /// `positions` are the offsets up to which the application is done with its partitions.
    pub fn poll_group(&mut self, fetcher: &mut Fetcher, positions: &mut Offsets) -> Result<()> {
        let now = Instant::now();
        self.member.note_poll(now);
        while let Some(event) = self.member.next_event()? {
            self.handle(event, fetcher, positions)?;
        }
        if let Some(topics) = fetcher.matching_topics.take()
            && !topics.is_empty()
            && topics != self.topics
        {
            self.member.subscribe(topics.clone());
            self.topics = topics;
        }
        if let (Some(interval), Some(last)) = (self.commit_interval, self.last_commit)
            && now.saturating_duration_since(last) >= interval
            && !positions.is_empty()
        {
            self.last_commit = None;
            self.member.commit(positions.clone());
        }
        Ok(())
    }

    fn handle(&mut self, event: GroupEvent, fetcher: &mut Fetcher, positions: &mut Offsets) -> Result<()> {
        match event {
            GroupEvent::Assigned(committed) => {
                if let Some(since) = self.joining_since.take() {
                    self.joins += 1;
                    self.joining += since.elapsed();
                }
                for (partition, offset) in committed {
                    let offset = offset.or(self.lost_positions.remove(&partition));
                    positions.extend(offset.map(|offset| (partition.clone(), offset)));
                    fetcher.seek(partition, offset)?;
                }
            }
            GroupEvent::Revoke(revoked) => {
                self.joining_since.get_or_insert_with(Instant::now);
                fetcher.retain(|partition| !revoked.contains(partition));
                let last = positions.extract_if(.., |partition, _| revoked.contains(partition)).collect();
                self.member.revoked(self.to_commit(last));
            }
            GroupEvent::Lost => {
                self.joining_since.get_or_insert_with(Instant::now);
                fetcher.retain(|_| false);
                self.lost_positions.append(positions);
                self.last_commit = Some(Instant::now());
            }
            GroupEvent::Committed(_) | GroupEvent::Left => self.last_commit = Some(Instant::now()),
        }
        Ok(())
    }

    fn to_commit(&self, positions: Offsets) -> Offsets {
        if self.commit_interval.is_some() { positions } else { Offsets::new() }
    }

    /// Commits and leaves. It fails only if there was something to commit.
    pub fn close(self, positions: Offsets) -> Result<()> {
        let positions = self.to_commit(positions);
        let has_commit = !positions.is_empty();
        self.member.leave(positions);
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        let mut is_committed = false;
        let mut is_lost = false;
        let problem = loop {
            match self.member.await_event(deadline) {
                Ok(Some(GroupEvent::Committed(latency))) => is_committed = latency.is_some(),
                Ok(Some(GroupEvent::Lost)) => is_lost = true,
                Ok(Some(GroupEvent::Assigned(_) | GroupEvent::Revoke(_))) => {}
                Ok(Some(GroupEvent::Left)) if is_committed && !is_lost => return Ok(()),
                _ if !has_commit => return Ok(()),
                Ok(Some(GroupEvent::Left)) => break "the group has moved on, or its coordinator cannot be reached",
                Ok(None) if is_committed && !is_lost => return Ok(()),
                Ok(None) => break "the group's coordinator does not answer",
                Err(error) => return Err(error),
            }
        };
        Err(ClientError::NotFound(format!("{problem}, so the last offsets may not be committed")))
    }
}
