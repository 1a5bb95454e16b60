//! Seeded requests that use all that their version has: nested arrays, nulls and unknown tagged fields.

use std::{collections::BTreeMap, fmt::Debug, ops::RangeInclusive};

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::Encodable;
use logwheel_protocol::{Request, StrBytes, api::Api, messages::*};
use uuid::Uuid;

pub trait Sample: Request + PartialEq + Debug {
    fn sample(dice: &Dice) -> Self;
}

pub struct Dice {
    rng: std::cell::RefCell<Rng>,
    pub version: i16,
    is_flexible: bool,
}

/// Dice for every served version of a request.
pub fn dice_for<R: Request>(seeds: u64) -> impl Iterator<Item = Dice> {
    let api = Api::find(R::KEY).unwrap();
    api.versions.clone().flat_map(move |version| {
        let is_flexible = R::header_version(version) == 2;
        (0..seeds).map(move |seed| Dice { rng: Rng::with_seed(seed).into(), version, is_flexible })
    })
}

pub fn encode(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

impl Dice {
    pub fn long(&self) -> i64 {
        self.rng.borrow_mut().i64(..)
    }

    pub fn int(&self) -> i32 {
        self.long() as i32
    }

    pub fn below(&self, limit: usize) -> usize {
        self.long() as usize % limit
    }

    pub fn flag(&self) -> bool {
        self.below(2) == 1
    }

    pub fn id(&self) -> Uuid {
        Uuid::from_u128(self.rng.borrow_mut().u128(..))
    }

    /// Now and then long enough for a compact length to take two bytes.
    pub fn text<T: From<StrBytes>>(&self) -> T {
        let length = if self.below(16) == 0 { 70 } else { self.below(6) };
        StrBytes::from_string((0..length).map(|_| ['a', '.', 'é', '丸'][self.below(4)]).collect()).into()
    }

    pub fn bytes(&self) -> Bytes {
        self.text::<StrBytes>().into_bytes()
    }

    pub fn maybe<T>(&self, value: T) -> Option<T> {
        (self.below(4) > 0).then_some(value)
    }

    pub fn list<T>(&self, element: impl Fn() -> T) -> Vec<T> {
        (0..self.below(4)).map(|_| element()).collect()
    }

    /// `value` in the versions that have the field.
    pub fn within<T>(&self, versions: RangeInclusive<i16>, value: T, default: T) -> T {
        if versions.contains(&self.version) { value } else { default }
    }

    pub fn since<T>(&self, version: i16, value: T, default: T) -> T {
        self.within(version..=i16::MAX, value, default)
    }

    pub fn tags(&self) -> BTreeMap<i32, Bytes> {
        let tags = self.list(|| (50 + self.below(200) as i32, self.bytes()));
        tags.into_iter().filter(|_| self.is_flexible).collect()
    }
}

impl Sample for ApiVersionsRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_client_software_name(dice.since(3, dice.text(), StrBytes::new()))
            .with_client_software_version(dice.since(3, dice.text(), StrBytes::new()))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for MetadataRequest {
    fn sample(dice: &Dice) -> Self {
        let topic = || {
            metadata_request::MetadataRequestTopic::default()
                .with_topic_id(dice.since(10, dice.id(), Uuid::nil()))
                .with_name(dice.since(10, dice.maybe(dice.text()), Some(dice.text())))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_topics(dice.since(1, dice.maybe(dice.list(topic)), Some(dice.list(topic))))
            .with_allow_auto_topic_creation(dice.since(4, dice.flag(), true))
            .with_include_cluster_authorized_operations(dice.within(8..=10, dice.flag(), false))
            .with_include_topic_authorized_operations(dice.since(8, dice.flag(), false))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for ListOffsetsRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            list_offsets_request::ListOffsetsPartition::default()
                .with_partition_index(dice.int())
                .with_current_leader_epoch(dice.since(4, dice.int(), -1))
                .with_timestamp(dice.long())
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            list_offsets_request::ListOffsetsTopic::default()
                .with_name(dice.text())
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_replica_id(dice.int().into())
            .with_isolation_level(dice.since(2, dice.flag().into(), 0))
            .with_topics(dice.list(topic))
            .with_timeout_ms(dice.since(10, dice.int(), 0))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for FindCoordinatorRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_key(dice.within(0..=3, dice.text(), StrBytes::new()))
            .with_key_type(dice.since(1, dice.int() as i8, 0))
            .with_coordinator_keys(dice.since(4, dice.list(|| dice.text()), Vec::new()))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for CreateTopicsRequest {
    fn sample(dice: &Dice) -> Self {
        let assignment = || {
            create_topics_request::CreatableReplicaAssignment::default()
                .with_partition_index(dice.int())
                .with_broker_ids(dice.list(|| dice.int().into()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let config = || {
            create_topics_request::CreatableTopicConfig::default()
                .with_name(dice.text())
                .with_value(dice.maybe(dice.text()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            create_topics_request::CreatableTopic::default()
                .with_name(dice.text())
                .with_num_partitions(dice.int())
                .with_replication_factor(dice.int() as i16)
                .with_assignments(dice.list(assignment))
                .with_configs(dice.list(config))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_topics(dice.list(topic))
            .with_timeout_ms(dice.int())
            .with_validate_only(dice.flag())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DeleteTopicsRequest {
    fn sample(dice: &Dice) -> Self {
        let topic = || {
            delete_topics_request::DeleteTopicState::default()
                .with_name(dice.maybe(dice.text()))
                .with_topic_id(dice.id())
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_topics(dice.since(6, dice.list(topic), Vec::new()))
            .with_topic_names(dice.within(1..=5, dice.list(|| dice.text()), Vec::new()))
            .with_timeout_ms(dice.int())
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for InitProducerIdRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_transactional_id(dice.maybe(dice.text()))
            .with_transaction_timeout_ms(dice.int())
            .with_producer_id(dice.since(3, dice.long(), -1).into())
            .with_producer_epoch(dice.since(3, dice.int() as i16, -1))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for ProduceRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            produce_request::PartitionProduceData::default()
                .with_index(dice.int())
                .with_records(dice.maybe(dice.bytes()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            produce_request::TopicProduceData::default()
                .with_name(dice.since(13, TopicName::default(), dice.text()))
                .with_topic_id(dice.since(13, dice.id(), Uuid::nil()))
                .with_partition_data(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_transactional_id(dice.maybe(dice.text()))
            .with_acks(dice.int() as i16)
            .with_timeout_ms(dice.int())
            .with_topic_data(dice.list(topic))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for FetchRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            fetch_request::FetchPartition::default()
                .with_partition(dice.int())
                .with_current_leader_epoch(dice.since(9, dice.int(), -1))
                .with_fetch_offset(dice.long())
                .with_last_fetched_epoch(dice.since(12, dice.int(), -1))
                .with_log_start_offset(dice.since(5, dice.long(), -1))
                .with_partition_max_bytes(dice.int())
                .with_replica_directory_id(dice.since(17, dice.id(), Uuid::nil()))
                .with_high_watermark(dice.since(18, dice.long(), i64::MAX))
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            fetch_request::FetchTopic::default()
                .with_topic(dice.since(13, TopicName::default(), dice.text()))
                .with_topic_id(dice.since(13, dice.id(), Uuid::nil()))
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_cluster_id(dice.since(12, dice.maybe(dice.text()), None))
            .with_replica_id(dice.since(15, -1, dice.int()).into())
            .with_max_wait_ms(dice.int())
            .with_min_bytes(dice.int())
            .with_max_bytes(dice.int())
            .with_isolation_level(dice.flag().into())
            .with_session_id(dice.since(7, dice.int(), 0))
            .with_session_epoch(dice.since(7, dice.int(), -1))
            .with_topics(dice.list(topic))
            .with_rack_id(dice.since(11, dice.text(), StrBytes::new()))
            .with_unknown_tagged_fields(dice.tags())
    }
}
