//! Sends each command to its rule.

use uuid::Uuid;

use super::state::Controller;
use crate::{
    command::{Command, Outcome, Rejection},
    image::{METADATA_VERSION, MetadataRecord, is_supported},
};

impl Controller {
    /// Gives a cluster that is new its id, and one that is new or has just been migrated its founding id and metadata version.
    pub fn bootstrap(&mut self, new_cluster_id: impl FnOnce() -> Uuid) {
        if self.image().cluster_id.is_nil() {
            self.emit(MetadataRecord::ClusterId(new_cluster_id()));
        }
        if !is_supported(self.image().metadata_version) {
            self.emit(MetadataRecord::MetadataVersion(METADATA_VERSION));
        }
        if self.image().founding_id.is_nil() {
            self.emit(MetadataRecord::FoundingId(Uuid::new_v4()));
        }
    }

    pub fn decide(&mut self, command: &Command) -> Result<Outcome, Rejection> {
        match command {
            Command::RegisterBroker { node, registration } => {
                return self.register_broker(*node, registration).map(Outcome::Registered);
            }
            Command::UnregisterBroker(node) => self.unregister_broker(*node)?,
            Command::RegisterController { node, registration } => self.register_controller(*node, registration)?,
            Command::UnregisterController(node) => self.emit(MetadataRecord::UnregisterController(*node)),
            Command::UnfenceBroker { node, epoch } => self.set_fenced(*node, *epoch, false)?,
            Command::FenceBroker { node, epoch } => self.set_fenced(*node, *epoch, true)?,
            Command::FenceBrokers(brokers) => self.fence_together(brokers),
            Command::CreateTopic(topic) => self.create_topic(topic)?,
            Command::DeleteTopic { name, id } => self.delete_topic(name, *id)?,
            Command::CreatePartitions { name, id, existing, partitions, is_assigned } => {
                self.create_partitions(name, *id, *existing, partitions, *is_assigned)?;
            }
            Command::AlterConfigs { resource, replace, edits } => self.alter_configs(resource, *replace, edits)?,
            Command::AllocateProducerIds { count } => {
                let first = self.image().next_producer_id;
                let block = first..first + i64::from(*count);
                self.emit(MetadataRecord::NextProducerId(block.end));
                return Ok(Outcome::ProducerIds(block));
            }
            Command::AlterPartition { partition, change } => self.alter_partition(partition, change)?,
            Command::ReportLog { partition, leader_epoch, node, epoch, report } => {
                self.check_broker_epoch(*node, *epoch)?;
                self.report_log(partition, *leader_epoch, *node, report)?;
            }
            Command::ElectLeader { partition, election } => self.elect_leader(partition, *election)?,
            Command::ReassignPartition { partition, target: Some(target), may_change_replication_factor } => {
                self.reassign_partition(partition, target, *may_change_replication_factor)?;
            }
            Command::ReassignPartition { partition, target: None, .. } => self.cancel_reassignment(partition)?,
            Command::CreateAcl(acl) => self.create_acl(acl)?,
            Command::DeleteAcls(filter) => return Ok(Outcome::DeletedAcls(self.delete_acls(filter))),
            Command::AlterScramUser { user, hash, credential } => {
                self.alter_scram_user(user, *hash, credential.clone())?
            }
            Command::AddInitialUser { user, credentials } => self.add_initial_user(user, credentials),
            Command::SetScramDecoyKey(key) => self.set_scram_decoy_key(key),
            Command::AlterQuotas { entity, changes } => self.alter_quotas(entity, changes)?,
        }
        Ok(Outcome::Done)
    }
}
