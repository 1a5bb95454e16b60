//! One file for each API. The versions are in `logwheel_protocol::api`.

mod alter_configs;
mod api_versions;
mod config_resource;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_quorum;
mod describe_topic_partitions;
mod elect_leaders;
mod fetch;
mod find_coordinator;
mod groups;
mod incremental_alter_configs;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    hash::Hash,
    net::IpAddr,
};

pub(crate) use api_versions::offer_older_api_versions;
use bytes::Bytes;
use logwheel_cluster::{Image, LogReport, NodeId, Partition, Rejection, check_topic_name};
use logwheel_protocol::{
    ErrorCode, Malformed, Request, StrBytes, TopicRef,
    api::ApiKey,
    frame::{RequestHeader, write_response},
    guard,
    messages::BrokerId,
};
pub(crate) use produce::{PendingProduce, start_produce};

use crate::{
    catalog::{Catalog, HostedTopic},
    config::Address,
    connection::Outlet,
    shard::Shard,
    steward,
};

/// Without ACLs everyone may do everything. These are Kafka's bits for all operations on each kind of resource.
const ALL_TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
const ALL_GROUP_OPERATIONS: i32 = 0b1101_0100_1000;
const ALL_CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

/// What a handler knows of its connection.
pub(crate) struct Context {
    pub shard: &'static Shard,
    /// The name of the listener that took it.
    pub listener: &'static str,
    /// Where this client should connect to reach this broker, for as long as that is the only one.
    pub advertised: Address,
    pub client_address: IpAddr,
    pub is_follower: Cell<bool>,
    /// Those that were active at its last Metadata request, or else when it connected.
    pub listed_brokers: Cell<Vec<NodeId>>,
}

impl Context {
    /// `None` for a broker that is fenced, or lacks this client's listener.
    fn address_of<'a>(&'a self, image: &'a Image, node: NodeId) -> Option<&'a Address> {
        // A client that is told of no broker at all forgets those that it knew.
        let is_last_resort = || node == self.shard.config.node_id && image.active_brokers().next().is_none();
        let broker = image.brokers.get(&node).filter(|broker| !broker.is_fenced || is_last_resort())?;
        if image.brokers.len() == 1 { Some(&self.advertised) } else { broker.registration.listeners.get(self.listener) }
    }

    fn brokers<'a>(&'a self, image: &'a Image) -> impl Iterator<Item = (BrokerId, &'a Address)> {
        image.brokers.keys().filter_map(|node| Some((BrokerId(*node), self.address_of(image, *node)?)))
    }

    /// Where clients send admin requests. Any broker takes them.
    fn controller(&self, image: &Image) -> BrokerId {
        let own = BrokerId(self.shard.config.node_id);
        self.brokers(image).map(|(node, _)| node).min_by_key(|node| *node != own).unwrap_or(BrokerId(-1))
    }
}

/// These go by topics and settings, which a client may just have changed through another broker.
const ADMIN_APIS: [ApiKey; 8] = [
    ApiKey::CreateTopics,
    ApiKey::DeleteTopics,
    ApiKey::CreatePartitions,
    ApiKey::DescribeTopicPartitions,
    ApiKey::DescribeConfigs,
    ApiKey::AlterConfigs,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::ElectLeaders,
];

/// Answers any request but Produce.
pub(crate) async fn handle(
    context: &Context,
    header: RequestHeader,
    frame: Bytes,
    outlet: &mut Outlet,
) -> Result<(), Malformed> {
    if ADMIN_APIS.contains(&header.api.key) {
        Box::pin(steward::catch_up(context.shard)).await;
    }
    let call = Call { context, header, body: frame.slice(header.length..), outlet };
    match header.api.key {
        ApiKey::Fetch => fetch::handle(context, header, &call.body, call.outlet).await,
        ApiKey::ListOffsets => call.answer(list_offsets::handle).await,
        ApiKey::Metadata => call.answer(metadata::handle).await,
        ApiKey::FindCoordinator => call.answer(find_coordinator::handle).await,
        ApiKey::ApiVersions => call.answer(api_versions::handle).await,
        ApiKey::CreateTopics => call.answer(create_topics::handle).await,
        ApiKey::DeleteTopics => call.answer(delete_topics::handle).await,
        ApiKey::InitProducerId => call.answer(init_producer_id::handle).await,
        ApiKey::DeleteRecords => call.answer(delete_records::handle).await,
        ApiKey::OffsetForLeaderEpoch => call.answer(offset_for_leader_epoch::handle).await,
        ApiKey::DescribeConfigs => call.answer(describe_configs::handle).await,
        ApiKey::AlterConfigs => call.answer(alter_configs::handle).await,
        ApiKey::DescribeLogDirs => call.answer(describe_log_dirs::handle).await,
        ApiKey::CreatePartitions => call.answer(create_partitions::handle).await,
        ApiKey::IncrementalAlterConfigs => call.answer(incremental_alter_configs::handle).await,
        ApiKey::DescribeCluster => call.answer(describe_cluster::handle).await,
        ApiKey::DescribeTopicPartitions => call.answer(describe_topic_partitions::handle).await,
        ApiKey::ElectLeaders => call.answer(elect_leaders::handle).await,
        ApiKey::DescribeQuorum => call.answer(describe_quorum::handle).await,
        ApiKey::JoinGroup => {
            let client_id = RequestHeader::client_id(&frame);
            call.answer(async |context, request, version| {
                groups::join_group::handle(context, client_id, request, version).await
            })
            .await
        }
        ApiKey::OffsetCommit => call.answer(groups::offset_commit::handle).await,
        ApiKey::OffsetFetch => call.answer(groups::offset_fetch::handle).await,
        ApiKey::Heartbeat => call.answer(groups::heartbeat::handle).await,
        ApiKey::LeaveGroup => call.answer(groups::leave_group::handle).await,
        ApiKey::SyncGroup => call.answer(groups::sync_group::handle).await,
        ApiKey::DescribeGroups => call.answer(groups::describe_groups::handle).await,
        ApiKey::ListGroups => call.answer(groups::list_groups::handle).await,
        ApiKey::DeleteGroups => call.answer(groups::delete_groups::handle).await,
        ApiKey::OffsetDelete => call.answer(groups::offset_delete::handle).await,
        other => unreachable!("{other:?} is advertised and has no handler"),
    }
}

struct Call<'a> {
    context: &'a Context,
    header: RequestHeader,
    body: Bytes,
    outlet: &'a mut Outlet,
}

impl Call<'_> {
    /// A handler takes the request and its version.
    async fn answer<R: Request>(
        self,
        handler: impl AsyncFnOnce(&Context, R, i16) -> R::Response,
    ) -> Result<(), Malformed> {
        let RequestHeader { version, correlation_id, .. } = self.header;
        let response = Box::pin(handler(self.context, guard::decode(self.body, version)?, version)).await;
        write_response(&mut self.outlet.bytes, correlation_id, version, &response)
    }
}

fn text(string: &str) -> StrBytes {
    StrBytes::from_string(string.to_owned())
}

fn is_internal(topic: &str) -> bool {
    topic == logwheel_groups::OFFSETS_TOPIC
}

fn broker_ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().copied().map(BrokerId).collect()
}

/// Those on a fenced broker, and those whose logs are damaged.
fn offline_replicas(image: &Image, partition: &Partition) -> Vec<BrokerId> {
    let is_offline =
        |node: &&NodeId| !image.is_active(**node) || partition.reports.get(node) == Some(&LogReport::Damaged);
    partition.replicas.iter().filter(is_offline).copied().map(BrokerId).collect()
}

fn find_topic<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a HostedTopic, Rejection> {
    check_topic_name(name)?;
    let unknown = |code| Rejection::new(code, format!("The topic '{name}' does not exist."));
    Ok(catalog.topic(TopicRef::Name(name)).map_err(unknown)?)
}

fn code<T>(outcome: &Result<T, ErrorCode>) -> i16 {
    outcome.as_ref().err().map_or(0, ErrorCode::code)
}

/// The error code and message of a response entry.
fn status<T>(result: &Result<T, Rejection>) -> (i16, Option<StrBytes>) {
    result.as_ref().err().map_or((0, None), |rejection| (rejection.code.code(), Some(text(&rejection.message))))
}

/// What a request lists more than once, which Kafka refuses.
fn repeated<T: Hash + Eq>(items: impl Iterator<Item = T>) -> HashSet<T> {
    let mut counts = HashMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().filter_map(|(item, count)| (count > 1).then_some(item)).collect()
}

/// A filter for a response, since Kafka answers a repeated entry once.
fn first_of_each<T, K: Hash + Eq>(key: impl Fn(&T) -> K) -> impl FnMut(&T) -> bool {
    let mut seen = HashSet::new();
    move |entry| seen.insert(key(entry))
}
