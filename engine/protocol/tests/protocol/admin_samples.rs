//! Seeded requests of the admin APIs.

use logwheel_protocol::messages::*;

use crate::samples::{Dice, Sample};

impl Sample for DeleteRecordsRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            delete_records_request::DeleteRecordsPartition::default()
                .with_partition_index(dice.int())
                .with_offset(dice.long())
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            delete_records_request::DeleteRecordsTopic::default()
                .with_name(dice.text())
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_topics(dice.list(topic))
            .with_timeout_ms(dice.int())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for OffsetForLeaderEpochRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            offset_for_leader_epoch_request::OffsetForLeaderPartition::default()
                .with_partition(dice.int())
                .with_current_leader_epoch(dice.int())
                .with_leader_epoch(dice.int())
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            offset_for_leader_epoch_request::OffsetForLeaderTopic::default()
                .with_topic(dice.text())
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_replica_id(dice.since(3, dice.int(), -2).into())
            .with_topics(dice.list(topic))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DescribeConfigsRequest {
    fn sample(dice: &Dice) -> Self {
        let resource = || {
            describe_configs_request::DescribeConfigsResource::default()
                .with_resource_type(dice.int() as i8)
                .with_resource_name(dice.text())
                .with_configuration_keys(dice.maybe(dice.list(|| dice.text())))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_resources(dice.list(resource))
            .with_include_synonyms(dice.flag())
            .with_include_documentation(dice.since(3, dice.flag(), false))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for AlterConfigsRequest {
    fn sample(dice: &Dice) -> Self {
        let config = || {
            alter_configs_request::AlterableConfig::default()
                .with_name(dice.text())
                .with_value(dice.maybe(dice.text()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let resource = || {
            alter_configs_request::AlterConfigsResource::default()
                .with_resource_type(dice.int() as i8)
                .with_resource_name(dice.text())
                .with_configs(dice.list(config))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_resources(dice.list(resource))
            .with_validate_only(dice.flag())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for IncrementalAlterConfigsRequest {
    fn sample(dice: &Dice) -> Self {
        let config = || {
            incremental_alter_configs_request::AlterableConfig::default()
                .with_name(dice.text())
                .with_config_operation(dice.int() as i8)
                .with_value(dice.maybe(dice.text()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let resource = || {
            incremental_alter_configs_request::AlterConfigsResource::default()
                .with_resource_type(dice.int() as i8)
                .with_resource_name(dice.text())
                .with_configs(dice.list(config))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_resources(dice.list(resource))
            .with_validate_only(dice.flag())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DescribeLogDirsRequest {
    fn sample(dice: &Dice) -> Self {
        let topic = || {
            describe_log_dirs_request::DescribableLogDirTopic::default()
                .with_topic(dice.text())
                .with_partitions(dice.list(|| dice.int()))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default().with_topics(dice.maybe(dice.list(topic))).with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for CreatePartitionsRequest {
    fn sample(dice: &Dice) -> Self {
        let assignment = || {
            create_partitions_request::CreatePartitionsAssignment::default()
                .with_broker_ids(dice.list(|| dice.int().into()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            create_partitions_request::CreatePartitionsTopic::default()
                .with_name(dice.text())
                .with_count(dice.int())
                .with_assignments(dice.maybe(dice.list(assignment)))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_topics(dice.list(topic))
            .with_timeout_ms(dice.int())
            .with_validate_only(dice.flag())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DescribeClusterRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_include_cluster_authorized_operations(dice.flag())
            .with_endpoint_type(dice.since(1, dice.int() as i8, 1))
            .with_include_fenced_brokers(dice.since(2, dice.flag(), false))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DescribeTopicPartitionsRequest {
    fn sample(dice: &Dice) -> Self {
        let topic = || {
            describe_topic_partitions_request::TopicRequest::default()
                .with_name(dice.text())
                .with_unknown_tagged_fields(dice.tags())
        };
        let cursor = describe_topic_partitions_request::Cursor::default()
            .with_topic_name(dice.text())
            .with_partition_index(dice.int())
            .with_unknown_tagged_fields(dice.tags());
        Self::default()
            .with_topics(dice.list(topic))
            .with_response_partition_limit(dice.int())
            .with_cursor(dice.maybe(cursor))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for ElectLeadersRequest {
    fn sample(dice: &Dice) -> Self {
        let topic = || {
            elect_leaders_request::TopicPartitions::default()
                .with_topic(dice.text())
                .with_partitions(dice.list(|| dice.int()))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_election_type(dice.since(1, dice.int() as i8, 0))
            .with_topic_partitions(dice.maybe(dice.list(topic)))
            .with_timeout_ms(dice.int())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DescribeQuorumRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            describe_quorum_request::PartitionData::default()
                .with_partition_index(dice.int())
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            describe_quorum_request::TopicData::default()
                .with_topic_name(dice.text())
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default().with_topics(dice.list(topic)).with_unknown_tagged_fields(dice.tags())
    }
}
