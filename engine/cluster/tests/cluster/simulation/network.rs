//! Messages, which may be lost, late or doubled, and so overtake each other.

use std::collections::BTreeMap;

use fastrand::Rng;
use logwheel_cluster::{BrokerEpoch, Command, Divergence, Fetch, NodeId};
use logwheel_protocol::Offset;

use super::{Tick, log::Record};

/// Pairs a reply with its request, as a connection does.
pub type Ticket = u64;

#[derive(Clone, Debug)]
pub enum Message {
    Proposal { ticket: Ticket, commands: Vec<Command> },
    Registered { to: NodeId, ticket: Ticket, epoch: BrokerEpoch, version: u64 },
    Fetch { to: NodeId, ticket: Ticket, leader_epoch: i32, fetch: Fetch, last_epoch: Option<i32> },
    Fetched { to: NodeId, ticket: Ticket, answer: Answer },
}

#[derive(Clone, Debug)]
pub enum Answer {
    Refused,
    Diverging(Divergence),
    Records { records: Vec<(i32, Record)>, high_watermark: Offset, log_start_offset: Offset },
}

pub struct Network {
    rng: Rng,
    /// The chance of each kind of mishap.
    pub fault_rate: f32,
    now: Tick,
    tickets: Ticket,
    /// By the time of arrival.
    in_flight: BTreeMap<(Tick, Ticket), Message>,
}

impl Network {
    pub fn new(rng: Rng, fault_rate: f32) -> Self {
        Self { rng, fault_rate, now: 0, tickets: 0, in_flight: BTreeMap::new() }
    }

    pub fn new_ticket(&mut self) -> Ticket {
        self.tickets += 1;
        self.tickets
    }

    pub fn post(&mut self, message: Message) {
        if self.has_mishap() {
            self.carry(message.clone(), 80);
        }
        if !self.has_mishap() {
            let longest_delay = if self.has_mishap() { 40 } else { 1 };
            self.carry(message, longest_delay);
        }
    }

    fn has_mishap(&mut self) -> bool {
        self.rng.f32() < self.fault_rate
    }

    fn carry(&mut self, message: Message, longest_delay: Tick) {
        let place = (self.now + self.rng.u32(..=longest_delay), self.new_ticket());
        self.in_flight.insert(place, message);
    }

    pub fn next_due(&mut self, now: Tick) -> Option<Message> {
        self.now = now;
        self.in_flight.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}
