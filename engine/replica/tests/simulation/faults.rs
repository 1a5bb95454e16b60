//! The faults, and the operator who repairs what needs one.

use logwheel_cluster::{LogReport, preferred_leader_elections};
use logwheel_faulty_disk::ENOSPC;
use uuid::Uuid;

use crate::{
    network::{Message, Tick},
    node::{LogState, Process},
    records::value_of,
    scenario::FLUSH_POLICIES,
    world::{World, partition_in, set_min_isr},
};

const DISK_FAULT_RATE: f64 = 0.03;
/// Every value begins so once its first bit is flipped.
const FLIPPED_VALUE: &[u8] = b"secord";

impl World {
    pub fn inject_fault(&mut self) {
        let leader = partition_in(self.image()).leader;
        let place = match leader {
            Some(leader) if self.rng.bool() => leader as usize - 1,
            _ => self.rng.usize(..self.nodes.len()),
        };
        let until = self.now + self.rng.u32(..30);
        // A node that is no replica now may be one in a moment, and would then count as a lost copy.
        let may_be_added =
            self.scenario.has_reassignments && !partition_in(self.image()).replicas.contains(&self.nodes[place].id);
        let may_lose =
            !may_be_added && (self.nodes[place].is_lost_copy() || self.lost_copies() + 1 < self.least_copies);
        let is_durable = self.scenario.is_durable;
        let is_replicated = self.scenario.replicas.len() > 1 || self.scenario.has_reassignments;
        match self.rng.u8(..26) {
            0..3 => self.propose_fencing(place),
            3 | 4 => self.nodes[place].paused_until = until,
            5 | 6 => self.nodes[place].without_metadata_until = until,
            7 => {
                if let Some(process) = &mut self.nodes[place].process {
                    process.stopping_until = Some(until);
                }
            }
            8 | 9 if may_lose || is_durable => self.cut_power(place, until),
            10 if may_lose => self.replace_disk(place, until),
            11 | 12 if may_lose => self.damage_a_file(place, until),
            13 if may_lose || (is_durable && !is_replicated) => {
                // A failed sync loses what it should have written.
                self.nodes[place].may_have_lost_records |= !is_durable;
                self.nodes[place].may_have_failed = is_replicated;
                self.nodes[place].disk_faulty_until = until;
            }
            8..15 => self.kill(place, until),
            15 => {
                for place in 0..self.nodes.len() {
                    let until = self.now + self.rng.u32(..10);
                    if is_durable { self.cut_power(place, until) } else { self.kill(place, until) }
                }
            }
            22 | 23 if may_lose => self.flip_a_bit(place),
            24 if may_lose || !is_replicated => {
                // A truncation that finds the disk full fails the log.
                self.nodes[place].may_have_failed = is_replicated;
                self.nodes[place].disk_full_until = until + 20;
            }
            16 => self.change_min_isr(),
            17 if !is_durable => {
                self.scenario.config.flush = self.rng.choice(FLUSH_POLICIES).unwrap();
                for place in 0..self.nodes.len() {
                    self.apply_metadata(place);
                }
            }
            _ => self.network.send(Message::Proposal(preferred_leader_elections(self.image()))),
        }
    }

    /// This is kill -9: the work in flight stops where it is, and the page cache survives.
    fn kill(&mut self, place: usize, until: Tick) {
        let node = &mut self.nodes[place];
        // After a power cut, recovery may take a flipped bit in the last large append for a torn write.
        node.crash_epoch = if node.has_flipped_bit { None } else { node.epoch() };
        self.statistics.interrupted +=
            usize::from(node.process.take().is_some_and(|process| !process.tasks.is_empty()));
        node.paused_until = until;
    }

    fn cut_power(&mut self, place: usize, until: Tick) {
        self.kill(place, until);
        self.nodes[place].disk.cut_power();
        self.nodes[place].may_have_lost_records |= !self.scenario.is_durable;
    }

    fn replace_disk(&mut self, place: usize, until: Tick) {
        self.kill(place, until);
        self.empty_disk(place);
        self.nodes[place].directory_id = Uuid::from_u128(self.rng.u128(..));
    }

    /// A committed record is damaged while its node runs on.
    fn flip_a_bit(&mut self, place: usize) {
        let Some(record) = self.rng.choice(self.history.promised_records()) else { return };
        let node = &mut self.nodes[place];
        for (name, bytes) in node.disk.files().into_iter().filter(|(name, _)| name.ends_with(".log")) {
            let value = value_of(record);
            if let Some(position) = bytes.windows(value.len()).position(|window| window == value.as_bytes()) {
                node.disk.damage(&name, |bytes| bytes[position] ^= 1);
                node.has_flipped_bit = true;
                node.crash_epoch = None;
                node.may_have_lost_records = true;
            }
        }
    }

    /// A segment loses its end, and any other file has a bit flipped.
    fn damage_a_file(&mut self, place: usize, until: Tick) {
        self.kill(place, until);
        let node = &mut self.nodes[place];
        let files = node.disk.files().into_iter().filter(|(_, bytes)| !bytes.is_empty());
        let (segments, others): (Vec<_>, Vec<_>) = files.partition(|(name, _)| name.ends_with(".log"));
        let is_segment = self.rng.bool();
        let Some((name, bytes)) = self.rng.choice(if is_segment { segments } else { others }) else { return };
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
        let position = self.rng.usize(..=used);
        node.disk.damage(&name, |bytes| if is_segment { bytes.truncate(position) } else { bytes[position] ^= 1 });
        node.clean_shutdown_epoch = None;
        node.crash_epoch = None;
        node.may_have_lost_records = true;
    }

    fn lost_copies(&self) -> usize {
        self.replica_nodes().filter(|node| node.is_lost_copy()).count()
    }

    fn change_min_isr(&mut self) {
        let count = self.rng.usize(self.lost_copies() + 1..=self.scenario.replicas.len());
        self.scenario.min_isr = count;
        self.least_copies = self.least_copies.min(count);
        self.decide(&[set_min_isr(count)]);
    }

    pub fn repair_nodes(&mut self) {
        let image = self.image().clone();
        let mut whole_copies = 0;
        for place in 0..self.nodes.len() {
            let node = &mut self.nodes[place];
            let has_disk_faults = self.now < node.disk_faulty_until;
            node.disk.0.borrow_mut().fault_rate = if has_disk_faults { DISK_FAULT_RATE } else { 0.0 };
            let is_full = self.now < node.disk_full_until;
            node.disk.0.borrow_mut().broken = is_full.then_some(("write", ENOSPC));
            node.has_flipped_bit = node.has_flipped_bit
                && node
                    .disk
                    .files()
                    .values()
                    .any(|bytes| bytes.windows(FLIPPED_VALUE.len()).any(|window| window == FLIPPED_VALUE));
            let is_healthy = node.replica().is_some_and(|replica| replica.fault().is_none() && !replica.is_damaged());
            let is_damaged = matches!(node.process, Some(Process { log: LogState::Offline(LogReport::Damaged), .. }));
            let state = partition_in(&image);
            // Segments that were deleted while no write succeeded look lost to recovery, until a recovery point says otherwise.
            let may_look_damaged = node.replica().is_some_and(|replica| replica.has_unrecorded_deletion());
            if is_healthy
                && !may_look_damaged
                && !(has_disk_faults || is_full || node.has_flipped_bit)
                && node.is_known_to(&image)
                && state.isr.contains(&node.id)
            {
                node.may_have_lost_records = false;
                node.may_have_failed = false;
                whole_copies += 1;
            } else if is_damaged && state.leader.is_none() && self.history.committed_offset() == 0 {
                // The controller cannot know that the last copy held nothing committed, so an operator must give it up.
                self.replace_disk(place, self.now);
            }
        }
        // A raised `min.insync.replicas` protects the older records only once so many replicas are in the ISR.
        if whole_copies >= self.scenario.min_isr {
            self.least_copies = self.scenario.min_isr;
        }
    }
}
