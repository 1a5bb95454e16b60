//! The table of APIs, through which every request reaches its handler.
//!
//! A request's versions and guard layout are its wire schema, which is in `logwheel_protocol::api`. The broker does not
//! compile unless every schema has its row here, and a row must say what the ACLs have to allow.

use std::pin::pin;

use bytes::{Bytes, BytesMut};
use futures_util::future::LocalBoxFuture;
use logwheel_protocol::{
    Malformed, Request,
    api::{ApiKey, SCHEMAS},
    frame::write_response,
    guard,
};
use logwheel_security::{
    acl::{Operation, ResourceType},
    quota::QuotaKey,
};

use super::{
    acls::{create_acls, delete_acls, describe_acls},
    alter_configs, api_versions,
    cluster::{
        alter_partition_reassignments, alter_replica_log_dirs, describe_cluster, describe_log_dirs, describe_quorum,
        elect_leaders, list_partition_reassignments, raft_voters, unregister_broker,
    },
    context::{RequestContext, Rule},
    create_partitions, create_topics, delete_records, delete_topics, describe_configs, describe_topic_partitions,
    fetch, find_coordinator,
    groups::{
        consumer_group_describe, consumer_group_heartbeat, delete_groups, describe_groups, heartbeat, join_group,
        leave_group, list_groups, offset_commit, offset_delete, offset_fetch, sync_group, txn_offset_commit,
    },
    incremental_alter_configs, list_offsets, metadata, offset_for_leader_epoch,
    produce::{self, PendingProduce},
    quotas::{alter_client_quotas, describe_client_quotas},
    response::Response,
    sasl::{alter_scram_credentials, describe_scram_credentials, sasl_authenticate, sasl_handshake},
    transactions::{
        add_offsets_to_txn, add_partitions_to_txn, describe_producers, describe_transactions, end_txn,
        init_producer_id, list_transactions, write_txn_markers,
    },
};

type Responding<'a> = LocalBoxFuture<'a, Result<Response, Malformed>>;

pub(crate) struct ApiRow {
    key: ApiKey,
    kind: Kind,
    handler: Handler,
    pub rule: Rule,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    /// The request goes by topics and configs, which its client may just have changed through another broker, so this
    /// broker first catches up with the controller.
    Admin,
    /// The response may wait for records or for other clients.
    LongWait,
}

enum Handler {
    /// A connection's requests of this API overlap. Only Produce works so.
    Pipelined,
    /// The request runs alone on its connection.
    Exclusive(for<'a> fn(&'a RequestContext<'a>, Bytes) -> Responding<'a>),
}

/// Makes the row of a handler that takes a decoded request and returns a response to encode.
macro_rules! row {
    ($key:ident, $kind:ident, $handler:path, $rule:expr) => {
        row!($key, $kind, $handler, $rule, |context, response| response.throttle_time_ms = context.throttle(None))
    };
    ($key:ident, $kind:ident, $handler:path, $rule:expr, $throttle:expr) => {
        ApiRow {
            key: ApiKey::$key,
            kind: Kind::$kind,
            handler: Handler::Exclusive(|context, body| decode_and_handle(context, body, $handler, $throttle)),
            rule: $rule,
        }
    };
}

/// Logins, and the markers that brokers send each other, are outside the quotas.
macro_rules! unthrottled_row {
    ($key:ident, $kind:ident, $handler:path, $rule:expr) => {
        row!($key, $kind, $handler, $rule, |_, _| {})
    };
}

/// Where a row names the cluster beside other types, its handler says whether that right does instead, or is for brokers.
macro_rules! needs {
    [$($resource_type:ident: $operation:ident),+] => {
        Rule::Needs(&[$((ResourceType::$resource_type, Operation::$operation)),+])
    };
}

#[rustfmt::skip]
const TABLE: &[ApiRow] = &[
    // The two hot paths come first, and read and write their own messages.
    ApiRow { key: ApiKey::Produce, kind: Kind::Plain, handler: Handler::Pipelined, rule: needs![Topic: Write, TransactionalId: Write] },
    ApiRow {
        key: ApiKey::Fetch, kind: Kind::LongWait, handler: Handler::Exclusive(|context, body| Box::pin(fetch::handle(context, body))),
        rule: needs![Topic: Read, Cluster: ClusterAction],
    },
    row!(ListOffsets,                  Plain,    list_offsets::handle,               needs![Topic: Describe]),
    row!(Metadata,                     Plain,    metadata::handle,                   needs![Topic: Describe]),
    row!(OffsetCommit,                 Plain,    offset_commit::handle,              needs![Group: Read, Topic: Read]),
    row!(OffsetFetch,                  Plain,    offset_fetch::handle,               needs![Group: Describe, Topic: Describe]),
    row!(FindCoordinator,              Plain,    find_coordinator::handle,           needs![Group: Describe, TransactionalId: Describe]),
    row!(JoinGroup,                    LongWait, join_group::handle,                 needs![Group: Read]),
    row!(Heartbeat,                    Plain,    heartbeat::handle,                  needs![Group: Read]),
    row!(LeaveGroup,                   Plain,    leave_group::handle,                needs![Group: Read]),
    row!(SyncGroup,                    LongWait, sync_group::handle,                 needs![Group: Read]),
    row!(DescribeGroups,               Plain,    describe_groups::handle,            needs![Group: Describe]),
    row!(ListGroups,                   Plain,    list_groups::handle,                needs![Cluster: Describe, Group: Describe]),
    row!(CreateTopics,                 Admin,    create_topics::handle,              needs![Cluster: Create, Topic: Create]),
    row!(DeleteTopics,                 Admin,    delete_topics::handle,              needs![Cluster: Delete, Topic: Delete]),
    row!(InitProducerId,               Plain,    init_producer_id::handle,           needs![TransactionalId: Write, Topic: Write, Cluster: IdempotentWrite]),
    row!(DeleteRecords,                Plain,    delete_records::handle,             needs![Topic: Delete]),
    row!(OffsetForLeaderEpoch,         Plain,    offset_for_leader_epoch::handle,    needs![Cluster: ClusterAction, Topic: Describe]),
    row!(DescribeConfigs,              Admin,    describe_configs::handle,           needs![Topic: DescribeConfigs, Group: DescribeConfigs, Cluster: DescribeConfigs]),
    row!(AlterConfigs,                 Admin,    alter_configs::handle,              needs![Topic: AlterConfigs, Group: AlterConfigs, Cluster: AlterConfigs]),
    row!(DescribeLogDirs,              Plain,    describe_log_dirs::handle,          needs![Cluster: Describe]),
    row!(CreatePartitions,             Admin,    create_partitions::handle,          needs![Topic: Alter]),
    row!(DeleteGroups,                 Plain,    delete_groups::handle,              needs![Group: Delete]),
    row!(ElectLeaders,                 Admin,    elect_leaders::handle,              needs![Cluster: Alter]),
    row!(IncrementalAlterConfigs,      Admin,    incremental_alter_configs::handle,  needs![Topic: AlterConfigs, Group: AlterConfigs, Cluster: AlterConfigs]),
    row!(OffsetDelete,                 Plain,    offset_delete::handle,              needs![Group: Delete, Topic: Read]),
    row!(DescribeCluster,              Plain,    describe_cluster::handle,           Rule::Anyone),
    row!(DescribeTopicPartitions,      Admin,    describe_topic_partitions::handle,  needs![Topic: Describe]),
    row!(AddPartitionsToTxn,           Plain,    add_partitions_to_txn::handle,      needs![TransactionalId: Write, Topic: Write, Cluster: ClusterAction]),
    row!(AddOffsetsToTxn,              Plain,    add_offsets_to_txn::handle,         needs![TransactionalId: Write, Group: Read]),
    row!(EndTxn,                       Plain,    end_txn::handle,                    needs![TransactionalId: Write]),
    row!(TxnOffsetCommit,              Plain,    txn_offset_commit::handle,          needs![TransactionalId: Write, Group: Read, Topic: Read]),
    row!(DescribeProducers,            Plain,    describe_producers::handle,         needs![Topic: Read]),
    row!(DescribeTransactions,         Plain,    describe_transactions::handle,      needs![TransactionalId: Describe, Topic: Describe]),
    row!(ListTransactions,             Plain,    list_transactions::handle,          needs![TransactionalId: Describe]),
    row!(ConsumerGroupHeartbeat,       Plain,    consumer_group_heartbeat::handle,   needs![Group: Read, Topic: Describe]),
    row!(ConsumerGroupDescribe,        Plain,    consumer_group_describe::handle,    needs![Group: Describe, Topic: Describe]),
    row!(DescribeAcls,                 Admin,    describe_acls::handle,              needs![Cluster: Describe]),
    row!(CreateAcls,                   Admin,    create_acls::handle,                needs![Cluster: Alter]),
    row!(DeleteAcls,                   Admin,    delete_acls::handle,                needs![Cluster: Alter]),
    row!(DescribeClientQuotas,         Admin,    describe_client_quotas::handle,     needs![Cluster: DescribeConfigs]),
    row!(AlterClientQuotas,            Admin,    alter_client_quotas::handle,        needs![Cluster: AlterConfigs]),
    row!(DescribeUserScramCredentials, Admin,    describe_scram_credentials::handle, needs![Cluster: Describe]),
    row!(AlterUserScramCredentials,    Admin,    alter_scram_credentials::handle,    needs![Cluster: Alter]),
    row!(AlterPartitionReassignments,  Admin,    alter_partition_reassignments::handle, needs![Cluster: Alter]),
    row!(ListPartitionReassignments,   Admin,    list_partition_reassignments::handle,  needs![Cluster: Describe]),
    row!(AlterReplicaLogDirs,          Admin,    alter_replica_log_dirs::handle,     needs![Cluster: Alter]),
    row!(UnregisterBroker,             Plain,    unregister_broker::handle,          needs![Cluster: Alter]),
    row!(AddRaftVoter,                 Plain,    raft_voters::add,                   needs![Cluster: Alter]),
    row!(RemoveRaftVoter,              Plain,    raft_voters::remove,                needs![Cluster: Alter]),
    row!(ApiVersions, Plain, api_versions::handle, Rule::Anyone, |context, response| {
        response.throttle_time_ms = if context.client.session.is_logged_in() { context.throttle(None) } else { 0 };
    }),
    row!(DescribeQuorum, Plain, describe_quorum::handle, needs![Cluster: Describe], |context, _| _ = context.throttle(None)),
    unthrottled_row!(WriteTxnMarkers,  Plain,    write_txn_markers::handle,          needs![Cluster: ClusterAction]),
    unthrottled_row!(SaslHandshake,    Plain,    sasl_handshake::handle,             Rule::Anyone),
    unthrottled_row!(SaslAuthenticate, Plain,    sasl_authenticate::handle,          Rule::Anyone),
];

const _: () = {
    let mut place = 0;
    while place < SCHEMAS.len() {
        ApiRow::of(SCHEMAS[place].key);
        place += 1;
    }
    assert!(TABLE.len() == SCHEMAS.len(), "an API has a row and no schema");
};

impl ApiRow {
    pub const fn of(key: ApiKey) -> &'static Self {
        let mut place = 0;
        while place < TABLE.len() {
            if TABLE[place].key as i16 == key as i16 {
                return &TABLE[place];
            }
            place += 1;
        }
        panic!("an API has a schema and no row");
    }

    pub fn is_pipelined(&self) -> bool {
        matches!(self.handler, Handler::Pipelined)
    }

    pub fn may_wait_long(&self) -> bool {
        self.kind == Kind::LongWait
    }

    /// Returns once the request's batches are on their way. `reserve` is told of the memory that the request grows by.
    pub async fn start_pipelined(
        &self,
        context: &RequestContext<'_>,
        body: BytesMut,
        reserve: impl FnMut(usize),
    ) -> Result<PendingProduce, Malformed> {
        let request_bytes = context.header_bytes.len() + body.len();
        let mut pending = context.client.quotas.timed(pin!(produce::handle(context, body, reserve))).await?;
        pending.throttle_time_ms = context.throttle(Some((QuotaKey::ProducerByteRate, request_bytes)));
        Ok(pending)
    }

    pub async fn handle(&self, context: &RequestContext<'_>, body: Bytes) -> Result<Response, Malformed> {
        let Handler::Exclusive(handler) = self.handler else {
            unreachable!("a pipelined request is started, not handled")
        };
        if self.kind == Kind::Admin && !context.services.config.cluster.is_single_node() {
            Box::pin(context.services.controller.catch_up()).await;
        }
        handler(context, body).await
    }
}

fn decode_and_handle<'a, R: Request + 'a, F: Future<Output = R::Response> + 'a>(
    context: &'a RequestContext<'a>,
    body: Bytes,
    handler: fn(&'a RequestContext<'a>, R) -> F,
    throttle: fn(&RequestContext<'_>, &mut R::Response),
) -> Responding<'a> {
    Box::pin(async move {
        let header = context.header;
        let handle = async { Ok::<_, Malformed>(handler(context, guard::decode(body, header.version)?).await) };
        let mut message = context.client.quotas.timed(pin!(handle)).await?;
        throttle(context, &mut message);
        let mut response = Response::with_usual_capacity();
        write_response(&mut response.bytes, header.correlation_id, header.version, &message)?;
        Ok(response)
    })
}
