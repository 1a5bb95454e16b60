//! A member's heartbeat thread. It moves the member from the partitions that it owns to those that it is assigned, and
//! commits for it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use logwheel_protocol::{ErrorCode, Offset};

use super::{
    coordinator::{Coordinator, Heartbeat, Protocol},
    partitions::Partitions,
};
use crate::{
    admin::{Offsets, TopicPartition},
    error::{ClientError, Result},
};

const FAST_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);
/// Heartbeats are at least this far apart, whatever the config or the coordinator says.
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(5);

pub(super) type LastPoll = Arc<Mutex<Option<Instant>>>;

/// What a consumer learns from its group.
#[derive(Debug)]
pub enum GroupEvent {
    /// The consumer now also owns these partitions, which may be none. Each has the group's offset, if there is one.
    Assigned(BTreeMap<TopicPartition, Option<Offset>>),
    /// The consumer must stop reading these partitions, and hand in their positions.
    Revoke(Partitions),
    /// The consumer has lost all its partitions, and can no longer commit for them.
    Lost,
    /// A commit took this long, or was refused because the group had moved on.
    Committed(Option<Duration>),
    Left,
}

pub(super) enum Command {
    Commit(Offsets),
    Revoked(Offsets),
    Subscribe(Vec<String>),
    SetFastHeartbeats(bool),
    Leave(Offsets),
}

pub(super) struct HeartbeatThread {
    coordinator: Coordinator,
    protocol: Box<dyn Protocol>,
    events: Sender<Result<GroupEvent>>,
    owned: Partitions,
    /// The partitions that the member is to have. It is `None` once the consumer has been told.
    target: Option<Partitions>,
    /// The consumer has been told to give up these partitions, and has not answered yet.
    revoking: Partitions,
    last_poll: LastPoll,
    /// Set while the member is out of its group because the consumer does not poll.
    is_stalled: bool,
    has_fast_heartbeats: bool,
    /// It is `None` when a heartbeat is due at once.
    last_heartbeat: Option<Instant>,
}

impl HeartbeatThread {
    pub fn new(
        coordinator: Coordinator,
        protocol: Box<dyn Protocol>,
        events: Sender<Result<GroupEvent>>,
        last_poll: LastPoll,
    ) -> Self {
        let owned = Partitions::new();
        Self {
            coordinator,
            protocol,
            events,
            owned,
            target: None,
            revoking: Partitions::new(),
            last_poll,
            is_stalled: false,
            has_fast_heartbeats: false,
            last_heartbeat: None,
        }
    }

    /// The member leaves after a failure too, or its group would wait for it until its session ends.
    pub fn run(mut self, commands: &Receiver<Command>) -> Result<()> {
        let served = self.serve(commands);
        // A member that fails to leave is taken out when its session expires.
        let _ = self.protocol.leave(&mut self.coordinator);
        served.map(|()| self.send_event(GroupEvent::Left))
    }

    fn serve(&mut self, commands: &Receiver<Command>) -> Result<()> {
        loop {
            let until_heartbeat = self.until_heartbeat();
            // Each turn takes one command and sends at most one heartbeat, so that neither can starve the other.
            match commands.recv_timeout(until_heartbeat) {
                Ok(Command::Commit(positions)) => self.commit(positions)?,
                Ok(Command::Revoked(positions)) => self.finish_revoking(positions)?,
                Ok(Command::Subscribe(topics)) => {
                    self.coordinator.subscription.topics = topics;
                    self.protocol.on_new_topics();
                    self.last_heartbeat = None;
                }
                Ok(Command::SetFastHeartbeats(has_fast_heartbeats)) => self.has_fast_heartbeats = has_fast_heartbeats,
                Ok(Command::Leave(positions)) => return self.commit(positions),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if self.until_heartbeat().is_zero() {
                self.heartbeat()?;
            }
            self.reconcile()?;
        }
    }

    fn until_heartbeat(&self) -> Duration {
        let longest = if self.has_fast_heartbeats { FAST_HEARTBEAT_INTERVAL } else { Duration::MAX };
        let interval = self.protocol.heartbeat_interval().clamp(MIN_HEARTBEAT_INTERVAL, longest);
        self.last_heartbeat.map_or(Duration::ZERO, |last| interval.saturating_sub(last.elapsed()))
    }

    fn heartbeat(&mut self) -> Result<()> {
        let answer = if self.leave_if_stalled() {
            Ok(Heartbeat::Unchanged)
        } else {
            self.protocol.heartbeat(&mut self.coordinator, &self.owned)
        };
        self.last_heartbeat = Some(Instant::now());
        match answer {
            Ok(Heartbeat::Unchanged) => {}
            Ok(Heartbeat::Assignment(partitions)) => self.target = Some(partitions),
            Ok(Heartbeat::Rejoin) => self.last_heartbeat = None,
            Ok(Heartbeat::Fenced) => {
                self.lose_partitions();
                self.last_heartbeat = None;
            }
            Err(error) if self.is_outage(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns whether the consumer has stopped polling, so that its partitions should go to others (KIP-62).
    fn leave_if_stalled(&mut self) -> bool {
        let last_poll = *self.last_poll.lock().expect("nothing panics under this lock");
        let limit = self.coordinator.subscription.config.max_poll_interval;
        let is_stalled = last_poll.is_some_and(|last| last.elapsed() > limit);
        if is_stalled && !self.is_stalled {
            // A member that fails to leave is taken out when its session expires.
            let _ = self.protocol.leave(&mut self.coordinator);
            self.lose_partitions();
        }
        self.is_stalled = is_stalled;
        is_stalled
    }

    fn lose_partitions(&mut self) {
        self.owned.clear();
        self.target = None;
        self.send_event(GroupEvent::Lost);
    }

    /// Returns whether to wait for another coordinator. If none comes, the consumer's own connections fail too.
    fn is_outage(&self, error: &ClientError) -> bool {
        matches!(error, ClientError::Unreachable { .. })
            || (self.coordinator.subscription.waits_out_outages && error.is_transient())
    }

    /// Takes the next step towards the target: first the partitions that go, then those that come.
    fn reconcile(&mut self) -> Result<()> {
        let Some(target) = &self.target else { return Ok(()) };
        if !self.revoking.is_empty() {
            return Ok(());
        }
        self.revoking = &self.owned - target;
        if !self.revoking.is_empty() {
            self.send_event(GroupEvent::Revoke(self.revoking.clone()));
            return Ok(());
        }
        let added = match self.coordinator.committed(target - &self.owned) {
            Err(error) if self.is_outage(&error) => return Ok(()),
            added => added?,
        };
        self.owned.extend(added.keys().cloned());
        self.target = None;
        // Under KIP-848 a heartbeat acknowledges the assignment.
        self.last_heartbeat = None;
        self.send_event(GroupEvent::Assigned(added));
        Ok(())
    }

    fn finish_revoking(&mut self, positions: Offsets) -> Result<()> {
        self.commit(positions)?;
        self.owned = &self.owned - &std::mem::take(&mut self.revoking);
        self.last_heartbeat = None;
        Ok(())
    }

    fn commit(&mut self, mut positions: Offsets) -> Result<()> {
        // The consumer may have asked before it learnt that it had lost its partitions.
        positions.retain(|partition, _| self.owned.contains(partition));
        if positions.is_empty() {
            return Ok(());
        }
        let start = Instant::now();
        let latency = match self.coordinator.commit(self.protocol.identity(), &positions) {
            Ok(()) => Some(start.elapsed()),
            Err(error) if self.is_outage(&error) || has_group_moved_on(&error) => None,
            Err(error) => return Err(error),
        };
        self.send_event(GroupEvent::Committed(latency));
        Ok(())
    }

    fn send_event(&self, event: GroupEvent) {
        // If the consumer has gone, the next wait for a command ends this thread.
        let _ = self.events.send(Ok(event));
    }
}

fn has_group_moved_on(error: &ClientError) -> bool {
    use ErrorCode::{FencedMemberEpoch, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnknownMemberId};
    matches!(
        error.code(),
        Some(RebalanceInProgress | IllegalGeneration | UnknownMemberId | StaleMemberEpoch | FencedMemberEpoch)
    )
}
