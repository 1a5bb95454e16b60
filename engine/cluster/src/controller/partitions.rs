//! Changes to a partition's leader and replicas. Each is settled, and counted in the partition's epoch.

use std::sync::Arc;

use logwheel_protocol::ErrorCode;

use super::election::Surroundings;
use crate::{Command, Election, Image, InSyncChange, LogReport, NodeId, Partition, PartitionId, Rejection, Topic};

/// A method could not leave `topics` free to be changed.
macro_rules! surroundings {
    ($image:expr, $topic:expr) => {
        Surroundings {
            brokers: &$image.brokers,
            cluster_configs: &$image.cluster_configs,
            node_configs: &$image.node_configs,
            topic_configs: &$topic.configs,
        }
    };
}

impl Image {
    /// With fewer in sync, `leader` commits nothing. Elections rest on that, so both ask here.
    pub fn min_in_sync(&self, topic: &Topic, partition: &Partition, leader: NodeId) -> usize {
        surroundings!(self, topic).min_in_sync(partition, leader)
    }

    /// For each partition whose preferred leader could take over.
    pub fn preferred_elections(&self) -> Vec<Command> {
        let partitions =
            self.topics.values().flat_map(|topic| (0..).zip(&topic.partitions).map(move |one| (topic, one)));
        partitions
            .filter(|(_, (_, one))| one.leader != Some(one.replicas[0]) && one.in_sync.contains(&one.replicas[0]))
            .map(|(topic, (index, _))| Command::Elect {
                partition: PartitionId::of(topic, index),
                election: Election::Preferred,
            })
            .collect()
    }

    /// Gives the partitions from `first` on their first leaders, in epoch 0.
    pub(super) fn launch_partitions(&mut self, name: &str, first: usize) {
        let topic = Arc::make_mut(self.topics.get_mut(name).expect("it has just been stored"));
        for partition in &mut topic.partitions[first..] {
            partition.settle(surroundings!(self, topic));
            partition.leader_epoch = 0;
        }
    }

    pub(super) fn revise_partitions(&mut self, is_touched: impl Fn(&Topic) -> bool, change: impl Fn(&mut Partition)) {
        for topic in self.topics.values_mut().filter(|topic| is_touched(topic)) {
            for index in 0..topic.partitions.len() {
                let mut revised = topic.partitions[index].clone();
                change(&mut revised);
                revised.settle(surroundings!(self, topic));
                if revised != topic.partitions[index] {
                    Arc::make_mut(topic).partitions[index] = Partition { epoch: revised.epoch + 1, ..revised };
                }
            }
        }
    }

    fn revise(
        &mut self,
        id: &PartitionId,
        change: impl FnOnce(&mut Partition, Surroundings<'_>) -> Result<(), Rejection>,
    ) -> Result<(), Rejection> {
        let unknown = || Rejection::new(ErrorCode::UnknownTopicOrPartition, "The partition does not exist.");
        let topic = self.topics.get_mut(&id.topic).filter(|topic| topic.id == id.topic_id).ok_or_else(unknown)?;
        let mut revised = topic.partitions.get(id.index as usize).ok_or_else(unknown)?.clone();
        change(&mut revised, surroundings!(self, topic))?;
        revised.settle(surroundings!(self, topic));
        Arc::make_mut(topic).partitions[id.index as usize] = Partition { epoch: revised.epoch + 1, ..revised };
        Ok(())
    }

    pub(super) fn change_in_sync(&mut self, id: &PartitionId, change: &InSyncChange) -> Result<(), Rejection> {
        let joining = change.joining.iter().filter(|(node, epoch)| self.is_active_in(*node, *epoch));
        let joining: Vec<_> = joining.map(|(node, _)| *node).collect();
        self.revise(id, |partition, _| {
            if partition.epoch != change.partition_epoch {
                return Err(Rejection::new(ErrorCode::InvalidUpdateVersion, "The partition has changed meanwhile."));
            }
            partition.drop_from_sync(|node| change.leaving.contains(&node));
            joining.into_iter().for_each(|node| partition.add_to_sync(node));
            Ok(())
        })
    }

    pub(super) fn report_log(
        &mut self,
        id: &PartitionId,
        leader_epoch: i32,
        node: NodeId,
        report: &LogReport,
    ) -> Result<(), Rejection> {
        self.revise(id, |partition, _| {
            if partition.leader_epoch != leader_epoch || (partition.leader.is_some() && *report != LogReport::Damaged) {
                return Err(Rejection::new(ErrorCode::FencedLeaderEpoch, "There has been an election meanwhile."));
            }
            if *report == LogReport::Damaged {
                partition.distrust(node);
            }
            partition.reports.insert(node, report.clone());
            Ok(())
        })
    }

    pub(super) fn elect(&mut self, id: &PartitionId, election: Election) -> Result<(), Rejection> {
        self.revise(id, |partition, around| {
            let (preferred, refuse) = (partition.replicas[0], |code, message| Err(Rejection::new(code, message)));
            match (election, partition.leader) {
                (Election::Preferred, Some(leader)) if leader == preferred => {
                    refuse(ErrorCode::ElectionNotNeeded, "The preferred replica leads already.")
                }
                (Election::Preferred, _) if !partition.in_sync.contains(&preferred) => {
                    refuse(ErrorCode::PreferredLeaderNotAvailable, "The preferred replica is not in sync.")
                }
                (Election::Preferred, _) => {
                    partition.install(preferred);
                    Ok(())
                }
                (Election::Unclean, Some(_)) => refuse(ErrorCode::ElectionNotNeeded, "The partition has a leader."),
                (Election::Unclean, None) if partition.elect_uncleanly(around) => Ok(()),
                (Election::Unclean, None) => refuse(ErrorCode::EligibleLeadersNotAvailable, "No replica is alive."),
            }
        })
    }
}
