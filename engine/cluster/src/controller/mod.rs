//! The controller: a function from an image and a command to the next image. It makes no choice of its own.

mod brokers;
mod election;
mod partitions;
mod topics;

pub use topics::check_topic_name;

use crate::{Applied, Command, Image, Rejection};

impl Image {
    pub fn apply(&mut self, command: &Command) -> Result<Applied, Rejection> {
        match command {
            Command::FoundCluster { id } if self.cluster_id.is_nil() => self.cluster_id = *id,
            Command::FoundCluster { .. } => {}
            Command::Register { node, registration } => {
                return self.register(*node, registration).map(Applied::Registered);
            }
            Command::Unfence { node, epoch } => self.set_fenced(*node, *epoch, false)?,
            Command::Fence { node, epoch } => self.set_fenced(*node, *epoch, true)?,
            Command::CreateTopic(topic) => self.create_topic(topic)?,
            Command::DeleteTopic { name, id } => self.delete_topic(name, *id)?,
            Command::AddPartitions { name, id, first, partitions } => {
                self.add_partitions(name, *id, *first, partitions)?
            }
            Command::EditConfigs { scope, replace, edits } => self.edit_configs(scope, *replace, edits)?,
            Command::ReserveProducerIds { count } => {
                let first = self.next_producer_id;
                self.next_producer_id += i64::from(*count);
                return Ok(Applied::ProducerIds(first..self.next_producer_id));
            }
            Command::ChangeInSync { partition, change } => self.change_in_sync(partition, change)?,
            Command::ReportLog { partition, leader_epoch, node, epoch, report } => {
                self.check_broker_epoch(*node, *epoch)?;
                self.report_log(partition, *leader_epoch, *node, report)?;
            }
            Command::Elect { partition, election } => self.elect(partition, *election)?,
        }
        Ok(Applied::Done)
    }
}
