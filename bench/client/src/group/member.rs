//! The consumer's side of its heartbeat thread. Only `await_event` blocks.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Instant,
};

use super::{
    classic::ClassicProtocol,
    consumer::ConsumerProtocol,
    coordinator::{Coordinator, Protocol},
    subscription::Subscription,
    thread::{Command, GroupEvent, HeartbeatThread, LastPoll},
};
use crate::{
    admin::{Admin, Offsets},
    config::GroupProtocol,
    error::Result,
    net::Endpoint,
};

/// A member of a group. Dropping it leaves the group without a last commit.
pub struct GroupMember {
    commands: Sender<Command>,
    events: Receiver<Result<GroupEvent>>,
    last_poll: LastPoll,
}

impl GroupMember {
    pub fn join(endpoint: Endpoint, subscription: Subscription) -> Result<Self> {
        let (commands, command_receiver) = mpsc::channel();
        let (event_sender, events) = mpsc::channel();
        let last_poll = LastPoll::default();
        let shared_poll = last_poll.clone();
        thread::Builder::new().name("heartbeat".into()).spawn(move || {
            let protocol: Box<dyn Protocol> = match subscription.protocol {
                GroupProtocol::Classic => Box::new(ClassicProtocol::new(subscription.config.heartbeat_interval)),
                GroupProtocol::Consumer => Box::new(ConsumerProtocol::new()),
            };
            let ended = Admin::connect(&endpoint).and_then(|mut admin| {
                // The member then knows whom else to ask if its bootstrap broker stops.
                admin.brokers()?;
                HeartbeatThread::new(Coordinator { admin, subscription }, protocol, event_sender.clone(), shared_poll)
                    .run(&command_receiver)
            });
            if let Err(error) = ended {
                let _ = event_sender.send(Err(error));
            }
        })?;
        Ok(Self { commands, events, last_poll })
    }

    pub fn next_event(&self) -> Result<Option<GroupEvent>> {
        self.events.try_recv().ok().transpose()
    }

    pub(crate) fn await_event(&self, deadline: Instant) -> Result<Option<GroupEvent>> {
        self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok().transpose()
    }

    /// From the first call on, the member is out of its group while no call has come for `max.poll.interval.ms`.
    pub(crate) fn note_poll(&self, now: Instant) {
        *self.last_poll.lock().expect("nothing panics under this lock") = Some(now);
    }

    pub(crate) fn subscribe(&self, topics: Vec<String>) {
        self.send(Command::Subscribe(topics));
    }

    pub fn commit(&self, positions: Offsets) {
        self.send(Command::Commit(positions));
    }

    /// Answers [`GroupEvent::Revoke`]. The positions are committed before the partitions are given up.
    pub fn revoked(&self, positions: Offsets) {
        self.send(Command::Revoked(positions));
    }

    /// Sends heartbeats more often than is configured, so that a rebalance which is not measured ends sooner.
    pub fn set_fast_heartbeats(&self, has_fast_heartbeats: bool) {
        self.send(Command::SetFastHeartbeats(has_fast_heartbeats));
    }

    /// Commits the positions and leaves the group.
    pub fn leave(&self, positions: Offsets) {
        self.send(Command::Leave(positions));
    }

    fn send(&self, command: Command) {
        // A thread that has failed has left its error among the events.
        let _ = self.commands.send(command);
    }
}
