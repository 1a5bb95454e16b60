//! What befalls the cluster during the storm.

use logwheel_cluster::Command;

use super::{World, log::Log, network::Message};
use crate::bench::{MIN_IN_SYNC, partition_in, setting};

impl World {
    pub(super) fn strike(&mut self) {
        let leader = partition_in(&self.controller.image).leader.filter(|_| self.rng.bool());
        let number = leader.map_or(self.rng.usize(..self.nodes.len()), |leader| leader as usize - 1);
        let (until, may_lose) = (self.now + self.rng.u32(..30), self.tolerates_another_loss());
        let node = &mut self.nodes[number];
        match self.rng.u8(..16) {
            0..3 => self.propose_fencing(number),
            3 | 4 => node.asleep_until = until,
            5 | 6 => node.deaf_until = until,
            7 => node.process.iter_mut().for_each(|process| process.stopping_until = Some(until)),
            8 | 9 if may_lose => {
                node.crash_keeping(self.rng.i64(node.log.synced..=node.log.end()));
                node.asleep_until = until;
            }
            10 if may_lose => {
                (node.process, node.log, node.clean_epoch) = (None, Log::default(), None);
                (node.folder, node.is_wounded, node.asleep_until) = (self.rng.u128(..), true, until);
            }
            8..12 => {
                node.crash_keeping(node.log.end());
                node.asleep_until = until;
            }
            12 if self.rng.bool() => {
                for node in &mut self.nodes {
                    node.crash_keeping(node.log.end());
                    node.asleep_until = self.now + self.rng.u32(..10);
                }
            }
            13 => self.change_min_in_sync(),
            _ => self.propose(self.controller.image.preferred_elections()),
        }
    }

    pub(super) fn propose_fencing(&mut self, number: usize) {
        let node = self.nodes[number].id;
        self.propose(vec![Command::Fence { node, epoch: self.controller.epoch_of(node) }]);
    }

    fn propose(&mut self, commands: Vec<Command>) {
        self.network.post(Message::Proposal { ticket: 0, commands });
    }

    fn wounded(&self) -> usize {
        self.nodes.iter().filter(|node| node.is_wounded).count()
    }

    fn tolerates_another_loss(&self) -> bool {
        self.wounded() + 1 < self.least_copies
    }

    fn change_min_in_sync(&mut self) {
        let count = self.rng.usize(self.wounded() + 1..=partition_in(&self.controller.image).replicas.len());
        (self.min_in_sync, self.least_copies) = (count, self.least_copies.min(count));
        self.decide(0, vec![setting(MIN_IN_SYNC, count)]);
    }

    /// Being in sync heals a replica, and a raised `min.insync.replicas` protects only once so many are in sync.
    pub(super) fn note_healing(&mut self) {
        let (image, state) = (&self.controller.image, partition_in(&self.controller.image));
        let mut copies = 0;
        for node in self.nodes.iter_mut().filter(|node| state.in_sync.contains(&node.id) && node.is_known_to(image)) {
            (node.is_wounded, copies) = (false, copies + 1);
        }
        if copies >= self.min_in_sync {
            self.least_copies = self.min_in_sync;
        }
    }
}
