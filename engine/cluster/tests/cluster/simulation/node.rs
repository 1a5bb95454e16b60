//! A broker's folder, and the life of its process: registering, adopting images, and speaking to the controller.

use std::{rc::Rc, time::Instant};

use logwheel_cluster::{BrokerEpoch, Command, Image, Leadership, NodeId};
use logwheel_protocol::Offset;

use super::{
    MAX_LAG, Tick,
    log::{Log, Record},
    network::{Message, Network, Ticket},
};
use crate::bench::{TOPIC, partition_id, partition_in, registration};

#[derive(Debug, Default)]
pub struct Node {
    pub id: NodeId,
    pub folder: u128,
    pub log: Log,
    pub clean_epoch: Option<BrokerEpoch>,
    pub process: Option<Process>,
    /// Until then it stays down, or does nothing.
    pub asleep_until: Tick,
    /// Until then it hears of no new image.
    pub deaf_until: Tick,
    /// It has lost records, and has not been in sync since.
    pub is_wounded: bool,
}

#[derive(Debug, Default)]
pub struct Process {
    pub ticket: Ticket,
    /// Its epoch, and the first image that shows it.
    pub registered: Option<(BrokerEpoch, u64)>,
    pub image: Option<Rc<Image>>,
    /// It has asked to be fenced, and waits for that until then.
    pub stopping_until: Option<Tick>,
    pub leadership: Option<Leadership>,
    /// Records that were sent with acks=all.
    pub waiters: Vec<(Offset, Record)>,
    /// The fetch that it waits for, and until when.
    pub awaited: Option<(Ticket, Tick)>,
    /// What the leader has deleted goes in the background.
    pub trim_due: Option<Offset>,
}

impl Node {
    pub fn epoch(&self) -> Option<BrokerEpoch> {
        self.process.as_ref()?.registered.map(|(epoch, _)| epoch)
    }

    pub fn image(&self) -> Option<&Image> {
        self.process.as_ref()?.image.as_deref()
    }

    /// Whether its process is the one that `image` knows.
    pub fn is_known_to(&self, image: &Image) -> bool {
        self.epoch() == Some(image.brokers[&self.id].epoch)
    }

    pub fn stop_cleanly(&mut self) {
        if self.image().is_some() {
            self.log.checkpoint();
            self.clean_epoch = self.epoch();
        }
        self.process = None;
    }

    pub fn crash_keeping(&mut self, end: Offset) {
        self.is_wounded |= end < self.log.end();
        self.log.recover_up_to(end);
        self.process = None;
    }

    pub fn adopt(&mut self, image: Rc<Image>, now: Instant) {
        if !self.is_known_to(&image) {
            return self.stop_cleanly();
        }
        let (process, partition) = (self.process.as_mut().unwrap(), partition_in(&image));
        let min_in_sync = image.min_in_sync(&image.topics[TOPIC], partition, self.id);
        let term = |image: &Image| (partition_in(image).leader, partition_in(image).leader_epoch);
        if process.image.as_deref().map(term) != Some(term(&image)) {
            (process.waiters, process.awaited) = (Vec::new(), None);
            let leads = partition.leader == Some(self.id);
            process.leadership = leads.then(|| Leadership::new(partition, min_in_sync, self.log.end(), now));
        } else if let Some(leadership) = &mut process.leadership {
            leadership.update(partition, min_in_sync, now);
        }
        process.image = Some(image);
    }

    /// Each command stands until an image shows that it is settled.
    pub fn speak(&mut self, network: &mut Network, now: Instant) {
        let (node, process) = (self.id, self.process.as_mut().unwrap());
        let mut commands = Vec::new();
        match (process.registered, &process.image) {
            (None, _) => commands.push(registration(node, process.ticket.into(), self.folder, self.clean_epoch)),
            (Some((epoch, _)), _) if process.stopping_until.is_some() => commands.push(Command::Fence { node, epoch }),
            (Some(_), None) => {}
            (Some((epoch, _)), Some(image)) => {
                let state = partition_in(image);
                if state.replicas.contains(&node) && state.awaits_report_from(node) {
                    let (leader_epoch, report) = (state.leader_epoch, self.log.history().report());
                    commands.push(Command::ReportLog { partition: partition_id(), leader_epoch, node, epoch, report });
                } else if let Some(leadership) = &mut process.leadership {
                    leadership.expel(self.log.end(), MAX_LAG, now);
                    let request = leadership.request().cloned();
                    commands.extend(request.map(|change| Command::ChangeInSync { partition: partition_id(), change }));
                }
                commands.extend((!image.is_active(node)).then_some(Command::Unfence { node, epoch }));
            }
        }
        if !commands.is_empty() {
            network.post(Message::Proposal { ticket: process.ticket, commands });
        }
    }
}
