//! This module holds the wire schema of each request: the versions that can be read, and the layout that the guard
//! checks.
//!
//! The broker's table of handlers must have a row for each schema, and ApiVersions advertises them all.

use std::ops::RangeInclusive;

pub use kafka_protocol::messages::ApiKey;

use crate::layout::{
    Field::{self, Array, Fixed, Optional, Values},
    Layout, always, between, since,
};

#[derive(Debug)]
pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    /// The layout is `None` for Produce and Fetch, which have readers of their own in this crate.
    pub(crate) layout: Option<Layout>,
}

const INT8: Field = Fixed(1);
const INT16: Field = Fixed(2);
const INT32: Field = Fixed(4);
const INT64: Field = Fixed(8);
const FLOAT64: Field = Fixed(8);
const UUID: Field = Fixed(16);
/// A producer's id is followed by its epoch.
const PRODUCER: Field = Fixed(10);
const STRING: Field = Field::String;
const BYTES: Field = Field::Bytes;
const NAMED_BYTES: Field = Array(&[always(STRING), always(BYTES)]);
/// An ACL, and a filter for ACLs, have a resource type, name and pattern type, a principal, a host, an operation and a permission.
const ACL: Layout =
    &[always(INT8), always(STRING), always(INT8), always(STRING), always(STRING), always(INT8), always(INT8)];
const TOPICS_WITH_INDEXES: Field = Array(&[always(STRING), always(Values(&INT32))]);

/// Every request that can be decoded has a row here. A layout's fields are in the order of Kafka's message definition.
pub const SCHEMAS: &[Api] = &[
    Api { key: ApiKey::Produce, versions: 3..=13, layout: None },
    Api { key: ApiKey::Fetch, versions: 4..=18, layout: None },
    Api {
        key: ApiKey::ListOffsets,
        versions: 1..=10,
        layout: Some(&[
            always(INT32),
            since(2, INT8),
            always(Array(&[always(STRING), always(Array(&[always(INT32), since(4, INT32), always(INT64)]))])),
            since(10, INT32),
        ]),
    },
    Api {
        key: ApiKey::Metadata,
        versions: 0..=13,
        layout: Some(&[
            always(Array(&[since(10, UUID), always(STRING)])),
            since(4, INT8),
            between(8, 10, INT8),
            since(8, INT8),
        ]),
    },
    Api {
        key: ApiKey::OffsetCommit,
        versions: 2..=9,
        layout: Some(&[
            always(STRING),
            always(INT32),
            always(STRING),
            since(7, STRING),
            between(2, 4, INT64),
            always(Array(&[
                always(STRING),
                always(Array(&[always(INT32), always(INT64), since(6, INT32), always(STRING)])),
            ])),
        ]),
    },
    Api {
        key: ApiKey::OffsetFetch,
        versions: 1..=9,
        layout: Some(&[
            between(1, 7, STRING),
            between(1, 7, TOPICS_WITH_INDEXES),
            since(8, Array(&[always(STRING), since(9, STRING), since(9, INT32), always(TOPICS_WITH_INDEXES)])),
            since(7, INT8),
        ]),
    },
    Api {
        key: ApiKey::FindCoordinator,
        versions: 0..=6,
        layout: Some(&[between(0, 3, STRING), since(1, INT8), since(4, Values(&STRING))]),
    },
    Api {
        key: ApiKey::JoinGroup,
        versions: 0..=9,
        layout: Some(&[
            always(STRING),
            always(INT32),
            since(1, INT32),
            always(STRING),
            since(5, STRING),
            always(STRING),
            always(NAMED_BYTES),
            since(8, STRING),
        ]),
    },
    Api {
        key: ApiKey::Heartbeat,
        versions: 0..=4,
        layout: Some(&[always(STRING), always(INT32), always(STRING), since(3, STRING)]),
    },
    Api {
        key: ApiKey::LeaveGroup,
        versions: 0..=5,
        layout: Some(&[
            always(STRING),
            between(0, 2, STRING),
            since(3, Array(&[always(STRING), always(STRING), since(5, STRING)])),
        ]),
    },
    Api {
        key: ApiKey::SyncGroup,
        versions: 0..=5,
        layout: Some(&[
            always(STRING),
            always(INT32),
            always(STRING),
            since(3, STRING),
            since(5, STRING),
            since(5, STRING),
            always(NAMED_BYTES),
        ]),
    },
    Api { key: ApiKey::DescribeGroups, versions: 0..=6, layout: Some(&[always(Values(&STRING)), since(3, INT8)]) },
    Api {
        key: ApiKey::ListGroups,
        versions: 0..=5,
        layout: Some(&[since(4, Values(&STRING)), since(5, Values(&STRING))]),
    },
    Api { key: ApiKey::ApiVersions, versions: 0..=4, layout: Some(&[since(3, STRING), since(3, STRING)]) },
    Api {
        key: ApiKey::CreateTopics,
        versions: 2..=7,
        layout: Some(&[
            always(Array(&[
                always(STRING),
                always(INT32),
                always(INT16),
                always(Array(&[always(INT32), always(Values(&INT32))])),
                always(Array(&[always(STRING), always(STRING)])),
            ])),
            always(INT32),
            always(INT8),
        ]),
    },
    Api {
        key: ApiKey::DeleteTopics,
        versions: 1..=6,
        layout: Some(&[
            since(6, Array(&[always(STRING), always(UUID)])),
            between(1, 5, Values(&STRING)),
            always(INT32),
        ]),
    },
    Api {
        key: ApiKey::InitProducerId,
        versions: 0..=5,
        layout: Some(&[always(STRING), always(INT32), since(3, INT64), since(3, INT16)]),
    },
    Api {
        key: ApiKey::DeleteRecords,
        versions: 0..=2,
        layout: Some(&[
            always(Array(&[always(STRING), always(Array(&[always(INT32), always(INT64)]))])),
            always(INT32),
        ]),
    },
    Api {
        key: ApiKey::OffsetForLeaderEpoch,
        versions: 2..=4,
        layout: Some(&[
            since(3, INT32),
            always(Array(&[always(STRING), always(Array(&[always(INT32), always(INT32), always(INT32)]))])),
        ]),
    },
    Api {
        key: ApiKey::DescribeConfigs,
        versions: 1..=4,
        layout: Some(&[
            always(Array(&[always(INT8), always(STRING), always(Values(&STRING))])),
            always(INT8),
            since(3, INT8),
        ]),
    },
    Api {
        key: ApiKey::AlterConfigs,
        versions: 0..=2,
        layout: Some(&[
            always(Array(&[always(INT8), always(STRING), always(Array(&[always(STRING), always(STRING)]))])),
            always(INT8),
        ]),
    },
    Api { key: ApiKey::DescribeLogDirs, versions: 1..=4, layout: Some(&[always(TOPICS_WITH_INDEXES)]) },
    Api {
        key: ApiKey::CreatePartitions,
        versions: 0..=3,
        layout: Some(&[
            always(Array(&[always(STRING), always(INT32), always(Array(&[always(Values(&INT32))]))])),
            always(INT32),
            always(INT8),
        ]),
    },
    Api { key: ApiKey::DeleteGroups, versions: 0..=2, layout: Some(&[always(Values(&STRING))]) },
    Api {
        key: ApiKey::ElectLeaders,
        versions: 0..=2,
        layout: Some(&[since(1, INT8), always(TOPICS_WITH_INDEXES), always(INT32)]),
    },
    Api {
        key: ApiKey::IncrementalAlterConfigs,
        versions: 0..=1,
        layout: Some(&[
            always(Array(&[
                always(INT8),
                always(STRING),
                always(Array(&[always(STRING), always(INT8), always(STRING)])),
            ])),
            always(INT8),
        ]),
    },
    Api {
        key: ApiKey::OffsetDelete,
        versions: 0..=0,
        layout: Some(&[always(STRING), always(Array(&[always(STRING), always(Array(&[always(INT32)]))]))]),
    },
    Api {
        key: ApiKey::DescribeQuorum,
        versions: 0..=2,
        layout: Some(&[always(Array(&[always(STRING), always(Array(&[always(INT32)]))]))]),
    },
    Api {
        key: ApiKey::DescribeCluster,
        versions: 0..=2,
        layout: Some(&[always(INT8), since(1, INT8), since(2, INT8)]),
    },
    Api {
        key: ApiKey::DescribeTopicPartitions,
        versions: 0..=0,
        layout: Some(&[
            always(Array(&[always(STRING)])),
            always(INT32),
            always(Optional(&[always(STRING), always(INT32)])),
        ]),
    },
    Api {
        key: ApiKey::AddPartitionsToTxn,
        versions: 0..=5,
        layout: Some(&[
            since(4, Array(&[always(STRING), always(PRODUCER), always(INT8), always(TOPICS_WITH_INDEXES)])),
            between(0, 3, STRING),
            between(0, 3, PRODUCER),
            between(0, 3, TOPICS_WITH_INDEXES),
        ]),
    },
    Api {
        key: ApiKey::AddOffsetsToTxn,
        versions: 0..=4,
        layout: Some(&[always(STRING), always(PRODUCER), always(STRING)]),
    },
    Api { key: ApiKey::EndTxn, versions: 0..=5, layout: Some(&[always(STRING), always(PRODUCER), always(INT8)]) },
    Api {
        key: ApiKey::WriteTxnMarkers,
        versions: 1..=1,
        layout: Some(&[always(Array(&[always(PRODUCER), always(INT8), always(TOPICS_WITH_INDEXES), always(INT32)]))]),
    },
    Api {
        key: ApiKey::TxnOffsetCommit,
        versions: 0..=5,
        layout: Some(&[
            always(STRING),
            always(STRING),
            always(PRODUCER),
            since(3, INT32),
            since(3, STRING),
            since(3, STRING),
            always(Array(&[
                always(STRING),
                always(Array(&[always(INT32), always(INT64), since(2, INT32), always(STRING)])),
            ])),
        ]),
    },
    Api { key: ApiKey::DescribeProducers, versions: 0..=0, layout: Some(&[always(TOPICS_WITH_INDEXES)]) },
    Api { key: ApiKey::DescribeTransactions, versions: 0..=0, layout: Some(&[always(Values(&STRING))]) },
    Api {
        key: ApiKey::ListTransactions,
        versions: 0..=2,
        layout: Some(&[always(Values(&STRING)), always(Values(&INT64)), since(1, INT64), since(2, STRING)]),
    },
    Api {
        key: ApiKey::ConsumerGroupHeartbeat,
        versions: 0..=1,
        layout: Some(&[
            always(STRING),
            always(STRING),
            always(INT32),
            always(STRING),
            always(STRING),
            always(INT32),
            always(Values(&STRING)),
            since(1, STRING),
            always(STRING),
            always(Array(&[always(UUID), always(Values(&INT32))])),
        ]),
    },
    Api { key: ApiKey::ConsumerGroupDescribe, versions: 0..=1, layout: Some(&[always(Values(&STRING)), always(INT8)]) },
    Api { key: ApiKey::SaslHandshake, versions: 0..=1, layout: Some(&[always(STRING)]) },
    Api { key: ApiKey::SaslAuthenticate, versions: 0..=2, layout: Some(&[always(BYTES)]) },
    Api { key: ApiKey::DescribeAcls, versions: 1..=3, layout: Some(ACL) },
    Api { key: ApiKey::CreateAcls, versions: 1..=3, layout: Some(&[always(Array(ACL))]) },
    Api { key: ApiKey::DeleteAcls, versions: 1..=3, layout: Some(&[always(Array(ACL))]) },
    Api {
        key: ApiKey::DescribeClientQuotas,
        versions: 0..=1,
        layout: Some(&[always(Array(&[always(STRING), always(INT8), always(STRING)])), always(INT8)]),
    },
    Api {
        key: ApiKey::AlterClientQuotas,
        versions: 0..=1,
        layout: Some(&[
            always(Array(&[
                always(Array(&[always(STRING), always(STRING)])),
                always(Array(&[always(STRING), always(FLOAT64), always(INT8)])),
            ])),
            always(INT8),
        ]),
    },
    Api {
        key: ApiKey::DescribeUserScramCredentials,
        versions: 0..=0,
        layout: Some(&[always(Array(&[always(STRING)]))]),
    },
    Api {
        key: ApiKey::AlterUserScramCredentials,
        versions: 0..=0,
        layout: Some(&[
            always(Array(&[always(STRING), always(INT8)])),
            always(Array(&[always(STRING), always(INT8), always(INT32), always(BYTES), always(BYTES)])),
        ]),
    },
    Api {
        key: ApiKey::AlterPartitionReassignments,
        versions: 0..=1,
        layout: Some(&[
            always(INT32),
            since(1, INT8),
            always(Array(&[always(STRING), always(Array(&[always(INT32), always(Values(&INT32))]))])),
        ]),
    },
    Api {
        key: ApiKey::ListPartitionReassignments,
        versions: 0..=0,
        layout: Some(&[always(INT32), always(TOPICS_WITH_INDEXES)]),
    },
    Api {
        key: ApiKey::AlterReplicaLogDirs,
        versions: 1..=2,
        layout: Some(&[always(Array(&[always(STRING), always(TOPICS_WITH_INDEXES)]))]),
    },
    Api { key: ApiKey::UnregisterBroker, versions: 0..=0, layout: Some(&[always(INT32)]) },
    Api {
        key: ApiKey::AddRaftVoter,
        versions: 0..=0,
        layout: Some(&[
            always(STRING),
            always(INT32),
            always(INT32),
            always(UUID),
            always(Array(&[always(STRING), always(STRING), always(INT16)])),
        ]),
    },
    Api { key: ApiKey::RemoveRaftVoter, versions: 0..=0, layout: Some(&[always(STRING), always(INT32), always(UUID)]) },
];

impl Api {
    pub fn find(key: i16) -> Option<&'static Self> {
        SCHEMAS.iter().find(|api| api.key as i16 == key)
    }

    pub fn advertised_versions(&self) -> RangeInclusive<i16> {
        match self.key {
            // Before 2.11.1, librdkafka silently stops compressing unless it sees version 0. Kafka 4 therefore
            // advertises that version too, although KIP-896 removed it.
            ApiKey::Produce => 0..=*self.versions.end(),
            _ => self.versions.clone(),
        }
    }

    /// A flexible version has compact lengths and tagged fields (KIP-482).
    pub fn is_flexible(&self, version: i16) -> bool {
        self.key.request_header_version(version) >= 2
    }
}
