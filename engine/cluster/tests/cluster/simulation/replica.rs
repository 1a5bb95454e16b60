//! What a broker does as a leader and as a follower.

use std::time::Instant;

use logwheel_cluster::{Divergence, Fetch, Leadership};
use logwheel_protocol::Offset;

use super::{
    Follower, MAX_LAG, Tick,
    ledger::Ledger,
    log::Record,
    network::{Answer, Message, Network, Ticket},
    node::Node,
};
use crate::bench::partition_in;

const REPLY_PATIENCE: Tick = 6;
const RECORDS_PER_FETCH: Offset = 4;

impl Node {
    /// With the epoch that it leads in.
    pub fn leadership(&self) -> Option<(&Leadership, i32)> {
        Some((self.process.as_ref()?.leadership.as_ref()?, partition_in(self.image()?).leader_epoch))
    }

    /// Without `wants_all` the acknowledgement promises nothing that outlasts the leader.
    pub fn produce(&mut self, record: Record, wants_all: bool) {
        let Some((leadership, epoch)) = self.leadership() else { return };
        if !wants_all || leadership.has_enough_in_sync() {
            self.process.as_mut().unwrap().waiters.extend(wants_all.then_some((self.log.end(), record)));
            self.log.append(epoch, record);
        }
    }

    pub fn advance_high_watermark(&mut self, ledger: &mut Ledger) {
        let Some(process) = &mut self.process else { return };
        let Some(leadership) = &process.leadership else { return };
        self.log.raise_high_watermark(leadership.committed(self.log.end()).unwrap_or(0));
        ledger.note_committed(&self.log);
        ledger.acknowledged.extend(process.waiters.extract_if(.., |(offset, _)| *offset < self.log.high_watermark));
        if !leadership.has_enough_in_sync() {
            process.waiters.clear();
        }
    }

    pub fn hear_follower(&mut self, leader_epoch: i32, fetch: Fetch, last_epoch: Option<i32>, now: Instant) -> Answer {
        if self.leadership().is_none_or(|(_, epoch)| epoch != leader_epoch) {
            return Answer::Refused;
        }
        if let Some(divergence) = self.log.history().divergence_of(fetch.offset, last_epoch) {
            return Answer::Diverging(divergence);
        }
        let (process, log) = (self.process.as_mut().unwrap(), &self.log);
        let leadership = process.leadership.as_mut().unwrap();
        leadership.note_fetch(fetch, log.end(), now);
        leadership.admit(process.image.as_ref().unwrap(), log.high_watermark, MAX_LAG, now);
        let records = log.read_with_epochs(fetch.offset..log.end().min(fetch.offset + RECORDS_PER_FETCH));
        Answer::Records { records, high_watermark: log.high_watermark, log_start_offset: log.start }
    }

    pub fn follow(&mut self, follower: Follower, network: &mut Network, now: Tick) {
        let (Some(broker_epoch), Some(state)) = (self.epoch(), self.image().map(partition_in)) else { return };
        let leader = state.leader.filter(|leader| *leader != self.id && state.replicas.contains(&self.id));
        let (Some(to), leader_epoch) = (leader, state.leader_epoch) else { return };
        let (process, log) = (self.process.as_mut().unwrap(), &mut self.log);
        match process.awaited {
            Some((_, deadline)) if now < deadline => return,
            None if follower == Follower::TruncatesToHighWatermark => log.cut_at(log.high_watermark),
            _ => {}
        }
        let ticket = network.new_ticket();
        process.awaited = Some((ticket, now + REPLY_PATIENCE));
        let fetch = Fetch { node: self.id, broker_epoch, offset: log.end(), log_start_offset: log.start };
        network.post(Message::Fetch { to, ticket, leader_epoch, fetch, last_epoch: log.history().last_epoch() });
    }

    /// Says whether that cut records off.
    pub fn copy(&mut self, ticket: Ticket, answer: Answer) -> bool {
        let Some(process) = &mut self.process else { return false };
        if process.awaited.is_none_or(|(awaited, _)| awaited != ticket) {
            return false;
        }
        process.awaited = Some((Ticket::MAX, 0));
        let (old_end, log) = (self.log.end(), &mut self.log);
        match answer {
            Answer::Refused => {}
            Answer::Diverging(Divergence::StartOver(offset)) => log.start_over_at(offset),
            Answer::Diverging(divergence) => log.cut_at(log.history().cut_for(divergence)),
            Answer::Records { records, high_watermark, log_start_offset } => {
                records.into_iter().for_each(|(epoch, record)| log.append(epoch, record));
                log.raise_high_watermark(high_watermark);
                process.trim_due = Some(log_start_offset.min(log.high_watermark)).filter(|start| *start > log.start);
            }
        }
        log.end() < old_end
    }
}
