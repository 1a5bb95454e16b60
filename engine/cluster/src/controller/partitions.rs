//! Changes to a partition's leader and ISR. Each change is followed by an election if one is needed, and takes the next
//! partition epoch.

use std::{collections::BTreeMap, sync::Arc};

use logwheel_protocol::ErrorCode;

use super::{election_context::ElectionContext, state::Controller};
use crate::{
    command::{Command, ElectionType, IsrChange, PartitionId, Rejection},
    image::{FORMAT_1_METADATA_VERSION, LogReport, MetadataImage, MetadataRecord, NodeId, PartitionState, Topic},
};

/// Returns an election for each partition whose preferred leader could take over.
pub fn preferred_leader_elections(image: &MetadataImage) -> Vec<Command> {
    let mut elections = Vec::new();
    for topic in image.topics.values() {
        for (index, partition) in (0..).zip(&topic.partitions) {
            let preferred = partition.preferred_leader();
            if partition.leader != Some(preferred) && partition.isr.contains(&preferred) {
                let partition = PartitionId::of(topic, index);
                elections.push(Command::ElectLeader { partition, election: ElectionType::Preferred });
            }
        }
    }
    elections
}

impl Controller {
    pub(super) fn alter_partition(&mut self, id: &PartitionId, change: &IsrChange) -> Result<(), Rejection> {
        // A follower that has been fenced, or has restarted, since it caught up stays out (KIP-841, KIP-903).
        let adding = change.adding.iter().filter(|(node, epoch)| self.image().is_active_in(*node, *epoch));
        let adding: Vec<_> = adding.map(|(node, _)| *node).collect();
        self.change_partition(id, |partition, _| {
            if partition.partition_epoch != change.partition_epoch {
                return Err(Rejection::new(ErrorCode::InvalidUpdateVersion, "The partition has changed meanwhile."));
            }
            partition.shrink_isr(|node| change.removing.contains(&node));
            for node in adding {
                partition.expand_isr(node);
            }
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
        let is_format_1 = self.image().metadata_version == FORMAT_1_METADATA_VERSION;
        self.change_partition(id, |partition, _| {
            let is_wanted = match report {
                LogReport::Intact(_) => partition.leader.is_none(),
                LogReport::Unwritable | LogReport::PartlyDamaged => partition.leader.is_some(),
                LogReport::Whole => partition.leader == Some(node) && !partition.has_fault_on(node),
                LogReport::Healthy => partition.has_fault_on(node),
                LogReport::Failed | LogReport::Damaged | LogReport::Lost => true,
            };
            if partition.leader_epoch != leader_epoch || !is_wanted {
                return Err(Rejection::new(ErrorCode::FencedLeaderEpoch, "The partition has changed meanwhile."));
            }
            if report.is_offline() {
                partition.handle_unclean_shutdown(node);
                // The replica may come back with fewer records in the same broker epoch. A new leader epoch outdates
                // every fetch and report that it has sent.
                partition.leader_epoch += i32::from(!is_format_1);
            }
            if *report == LogReport::Lost {
                // What the replica holds from now on says nothing of what was committed, until it is back in the ISR.
                partition.last_known_elr.retain(|replica| *replica != node);
            }
            match report {
                LogReport::Healthy => partition.log_reports.remove(&node),
                _ => partition.log_reports.insert(node, report.clone()),
            };
            Ok(())
        })
    }

    pub(super) fn elect_leader(&mut self, id: &PartitionId, election: ElectionType) -> Result<(), Rejection> {
        self.change_partition(id, |partition, context| {
            let preferred = partition.preferred_leader();
            let reject = |code, message| Err(Rejection::new(code, message));
            match (election, partition.leader) {
                (ElectionType::Preferred, Some(leader)) if leader == preferred => {
                    reject(ErrorCode::ElectionNotNeeded, "The preferred replica leads already.")
                }
                (ElectionType::Preferred, _) if !partition.isr.contains(&preferred) => {
                    reject(ErrorCode::PreferredLeaderNotAvailable, "The preferred replica is not in the ISR.")
                }
                (ElectionType::Preferred, _) => {
                    partition.set_leader(preferred);
                    Ok(())
                }
                (ElectionType::Unclean, Some(_)) => reject(ErrorCode::ElectionNotNeeded, "The partition has a leader."),
                (ElectionType::Unclean, None) if partition.elect_uncleanly(context) => Ok(()),
                (ElectionType::Unclean, None) => reject(ErrorCode::EligibleLeadersNotAvailable, "No replica is alive."),
            }
        })
    }

    /// The partition epoch is used up even if nothing else changes.
    pub(super) fn change_partition(
        &mut self,
        id: &PartitionId,
        change: impl FnOnce(&mut PartitionState, ElectionContext<'_>) -> Result<(), Rejection>,
    ) -> Result<(), Rejection> {
        let unknown = || Rejection::new(ErrorCode::UnknownTopicOrPartition, "The partition does not exist.");
        let topic = self.image().topics.get(&id.topic).filter(|topic| topic.id == id.topic_id).ok_or_else(unknown)?;
        let context = ElectionContext::new(self.image(), topic);
        let mut state = PartitionState::clone(topic.partitions.get(id.index as usize).ok_or_else(unknown)?);
        change(&mut state, context)?;
        state.maybe_elect_leader(context);
        state.partition_epoch += 1;
        let topic = id.topic.clone();
        self.emit(MetadataRecord::PartitionChange { topic, partitions: vec![id.index], state: Arc::new(state) });
        Ok(())
    }

    pub(super) fn change_all_partitions(&mut self, change: impl Fn(&mut PartitionState)) {
        for topic in self.image().topics.clone().values() {
            self.change_partitions_of(topic, &change);
        }
    }

    /// Only the partitions that end up different get a record and a new partition epoch.
    pub(super) fn change_partitions_of(&mut self, topic: &Topic, change: impl Fn(&mut PartitionState)) {
        let mut by_state = BTreeMap::<_, Vec<i32>>::new();
        for (index, old) in (0..).zip(&topic.partitions) {
            let mut state = PartitionState::clone(old);
            change(&mut state);
            state.maybe_elect_leader(ElectionContext::new(self.image(), topic));
            if state != **old {
                state.partition_epoch += 1;
                by_state.entry(state).or_default().push(index);
            }
        }
        for (state, partitions) in by_state {
            self.emit(MetadataRecord::PartitionChange {
                topic: topic.name.clone(),
                partitions,
                state: Arc::new(state),
            });
        }
    }
}
