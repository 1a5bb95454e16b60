//! Starts, cancels and lists the reassignments of partitions (KIP-455).

use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{
    ErrorCode,
    messages::{
        AlterPartitionReassignmentsRequest, ListPartitionReassignmentsRequest,
        alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic},
    },
};

use super::{
    client::{Admin, Destination, Retries},
    partition::{Outcomes, TopicPartition},
    topics::{broker_ids, plain_ids},
};
use crate::{
    error::{ClientError, Result, check_code},
    requests::{milliseconds, require_api, text},
};

/// The replicas of each partition, with the preferred leader first.
pub type Assignment = BTreeMap<TopicPartition, Vec<i32>>;
pub type Reassignments = BTreeMap<TopicPartition, Reassignment>;

/// A reassignment that is under way.
#[derive(Clone, Debug)]
pub struct Reassignment {
    /// The target replicas, followed by those that are being removed.
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
}

impl Reassignment {
    /// Returns the replicas that the partition will have when the reassignment has ended.
    pub fn target(&self) -> Vec<i32> {
        self.replicas.iter().copied().filter(|broker| !self.removing.contains(broker)).collect()
    }

    /// Returns the replicas that the partition would have if the reassignment were cancelled.
    pub fn origin(&self) -> Vec<i32> {
        self.replicas.iter().copied().filter(|broker| !self.adding.contains(broker)).collect()
    }
}

impl Admin {
    pub fn reassignments(&mut self) -> Result<Reassignments> {
        self.reassignments_within(self.timeout())
    }

    /// Lists the reassignments, and waits no longer than `timeout` for a controller.
    pub fn reassignments_within(&mut self, timeout: Duration) -> Result<Reassignments> {
        let timeout_ms = milliseconds(timeout);
        let request = ListPartitionReassignmentsRequest::default().with_timeout_ms(timeout_ms).with_topics(None);
        self.retry_with(Retries::within(timeout), |admin| {
            let broker = admin.connection(Destination::Controller)?;
            require_api::<ListPartitionReassignmentsRequest>(broker, 0, "list reassignments")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("list reassignments"))?;
            let mut reassignments = Reassignments::new();
            for topic in response.topics {
                for partition in topic.partitions {
                    let reassignment = Reassignment {
                        replicas: plain_ids(&partition.replicas),
                        adding: plain_ids(&partition.adding_replicas),
                        removing: plain_ids(&partition.removing_replicas),
                    };
                    reassignments.insert(TopicPartition::new(&topic.name, partition.partition_index), reassignment);
                }
            }
            Ok(reassignments)
        })
    }

    /// Returns whether the controller can be told to refuse a change of replication factor (KIP-860).
    pub fn can_guard_replication_factor(&mut self) -> Result<bool> {
        self.call(Destination::Controller, |broker| {
            Ok(broker.writer.version::<AlterPartitionReassignmentsRequest>().is_ok_and(|version| version >= 1))
        })
    }

    pub fn reassign(&mut self, targets: &Assignment, may_change_factor: bool) -> Result<Outcomes> {
        let targets = targets.iter().map(|(partition, replicas)| (partition, Some(replicas.as_slice())));
        self.alter_reassignments(targets, may_change_factor, "reassign")
    }

    pub fn cancel_reassignments<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Result<Outcomes> {
        let targets = partitions.into_iter().map(|partition| (partition, None));
        self.alter_reassignments(targets, true, "cancel the reassignment of")
    }

    fn alter_reassignments<'a>(
        &mut self,
        targets: impl Iterator<Item = (&'a TopicPartition, Option<&'a [i32]>)>,
        may_change_factor: bool,
        action: &str,
    ) -> Result<Outcomes> {
        let entries = targets.map(|(partition, replicas)| {
            let entry = ReassignablePartition::default().with_partition_index(partition.index);
            (partition, entry.with_replicas(replicas.map(broker_ids)))
        });
        let topics = TopicPartition::by_topic(entries)
            .into_iter()
            .map(|(name, partitions)| ReassignableTopic::default().with_name(text(name)).with_partitions(partitions));
        let request = AlterPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_allow_replication_factor_change(may_change_factor)
            .with_topics(topics.collect());
        self.call(Destination::Controller, |broker| {
            require_api::<AlterPartitionReassignmentsRequest>(broker, 0, "reassign partitions")?;
            if !may_change_factor {
                require_api::<AlterPartitionReassignmentsRequest>(broker, 1, "forbid a change of replication factor")?;
            }
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("{action} partitions"))?;
            let mut outcomes = Outcomes::new();
            for topic in response.responses {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, result.partition_index);
                    let message = result.error_message.as_deref();
                    let outcome = check_code(result.error_code, message, format_args!("{action} {partition}"));
                    outcomes.insert(partition, outcome);
                }
            }
            // A broker that lost its controller may say so for each partition, and not for the request.
            if outcomes.values().all(|outcome| outcome.as_ref().is_err_and(is_controller_change))
                && let Some((_, Err(error))) = outcomes.pop_first()
            {
                return Err(error);
            }
            Ok(outcomes)
        })
    }
}

fn is_controller_change(error: &ClientError) -> bool {
    matches!(error.code(), Some(ErrorCode::NotController | ErrorCode::RequestTimedOut))
}
