//! The Kafka client of the harness and the tools. It uses epoll, and works with any Kafka broker. Internal to Logwheel.
//!
//! [`ClientProperties`] give an [`Endpoint`], which dials brokers with TLS and SASL. An [`Admin`] makes blocking calls
//! through it. A [`Producer`] is either the [`NativeProducer`], which batches as Java's does and can use
//! transactions, or librdkafka. The tools read with a [`Consumer`]. The harness builds its own, which shares a thread,
//! from a [`Router`], a [`BrokerLink`] to each leader, [`fetch_request`] and [`AbortedTransactions`]. Both get their
//! partitions from a group through a [`GroupMember`].

mod aborted;
mod admin;
mod clock;
mod config;
mod consumer;
mod error;
mod fetch;
mod find_coordinator;
mod group;
pub mod headers;
mod librdkafka;
mod net;
mod producer;
mod properties;
mod requests;
mod routing;

pub use aborted::AbortedTransactions;
pub use admin::{
    AbortMarker, ActiveProducers, Admin, Assignment, BrokerDescription, ClusterDescription, CommittedOffset,
    ConfigEdits, ConfigEntry, ConfigResource, EARLIEST, ElectionType, FeatureChange, GroupDescription, LATEST,
    LEADER_TIMEOUT, Leaders, ListedGroup, LogDir, MemberDescription, NewTopic, Offsets, Outcomes, PartitionState,
    ProducerState, Quorum, QuorumListener, QuorumReplica, QuotaEntity, QuotaEntry, QuotaName, Reassignment,
    Reassignments, ReplicaLog, ScramPassword, TopicPartition, TransactionDescription, TransactionFilter,
    TransactionListing, config_source, missing_topic,
};
pub use clock::{Clock, MILLISECOND, NEVER, Nanos, SECOND, nanos};
pub use config::{
    Acks, ClientKind, ConsumerConfig, GroupConfig, GroupProtocol, IsolationLevel, ProducerConfig, TransactionConfig,
};
pub use consumer::{ConsumedRecord, Consumer, ConsumerOptions, FetchedBatch, Source, Timestamp, TopicFilter};
pub use error::{ClientError, check_code, require};
pub use fetch::fetch_request;
pub use group::{Assignor, GroupEvent, GroupMember, Subscription};
pub use librdkafka::{LibrdkafkaProducer, check_librdkafka_build};
pub use net::{BlockingConnection, EncodedRequest, Endpoint, PipelinedConnection, Poller, Security};
pub use producer::{
    BatchContents, BatchSample, Completion, DeliveryListener, EndedTransaction, NativeProducer, Producer,
    ProducerRecord, STAMP_BYTES, SendError, SendReason, SentBatch, TransactionProtocol,
};
pub use properties::{ClientProperties, parse_properties, read_properties, read_untrimmed_properties};
pub use routing::{BrokerLink, OutageLimits, Router};
