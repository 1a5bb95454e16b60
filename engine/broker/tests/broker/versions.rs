//! This test calls every API at every advertised version.

use logwheel_protocol::api::SCHEMAS;
use uuid::Uuid;

use crate::{
    admin_versions as admin, consumer_groups, group_versions as groups, security::versions as security, support::*,
    transaction_versions as transactions,
};

#[test]
fn every_api_answers_at_every_version() {
    let open_acls = [AUTHORIZER, "super.users=User:ANONYMOUS"];
    on_each_setup(
        &[[NO_INITIAL_DELAY, FEW_OFFSET_PARTITIONS, FEW_STATE_PARTITIONS].as_slice(), &open_acls].concat(),
        |broker| {
            let client = &mut broker.connect();
            let topic = client.create("versions", 2, &[]);
            for api in SCHEMAS {
                let exchange = match api.key {
                    ApiKey::Produce => produce,
                    ApiKey::Fetch => fetch,
                    ApiKey::ListOffsets => list_offsets,
                    ApiKey::Metadata => describe,
                    ApiKey::FindCoordinator => find_coordinator,
                    ApiKey::ApiVersions => api_versions,
                    ApiKey::CreateTopics => create,
                    ApiKey::DeleteTopics => delete,
                    ApiKey::InitProducerId => producer_id,
                    ApiKey::DeleteRecords => admin::delete_records,
                    ApiKey::OffsetForLeaderEpoch => admin::end_of_epoch,
                    ApiKey::DescribeConfigs => admin::describe_configs,
                    ApiKey::AlterConfigs => admin::replace_configs,
                    ApiKey::DescribeLogDirs => admin::describe_log_dirs,
                    ApiKey::CreatePartitions => admin::create_partitions,
                    ApiKey::IncrementalAlterConfigs => admin::edit_configs,
                    ApiKey::DescribeCluster => admin::describe_cluster,
                    ApiKey::DescribeTopicPartitions => admin::describe_topic_partitions,
                    ApiKey::OffsetCommit => groups::offset_commit,
                    ApiKey::OffsetFetch => groups::offset_fetch,
                    ApiKey::JoinGroup => groups::join_group,
                    ApiKey::Heartbeat => groups::heartbeat,
                    ApiKey::LeaveGroup => groups::leave_group,
                    ApiKey::SyncGroup => groups::sync_group,
                    ApiKey::DescribeGroups => groups::describe_groups,
                    ApiKey::ListGroups => groups::list_groups,
                    ApiKey::DeleteGroups => groups::delete_groups,
                    ApiKey::OffsetDelete => groups::offset_delete,
                    ApiKey::ElectLeaders => admin::elect_leaders,
                    ApiKey::DescribeQuorum => admin::describe_quorum,
                    ApiKey::AddPartitionsToTxn => transactions::add_partitions,
                    ApiKey::AddOffsetsToTxn => transactions::add_offsets,
                    ApiKey::EndTxn => transactions::end_txn,
                    ApiKey::WriteTxnMarkers => transactions::write_markers,
                    ApiKey::TxnOffsetCommit => transactions::commit_offsets,
                    ApiKey::DescribeProducers => transactions::describe_producers,
                    ApiKey::DescribeTransactions => transactions::describe_transactions,
                    ApiKey::ListTransactions => transactions::list_transactions,
                    ApiKey::ConsumerGroupHeartbeat => consumer_groups::heartbeat_at,
                    ApiKey::ConsumerGroupDescribe => consumer_groups::describe_at,
                    ApiKey::SaslHandshake => security::handshake,
                    ApiKey::SaslAuthenticate => security::authenticate,
                    ApiKey::DescribeAcls | ApiKey::CreateAcls | ApiKey::DeleteAcls => security::manage_acls,
                    ApiKey::DescribeClientQuotas | ApiKey::AlterClientQuotas => security::manage_quotas,
                    ApiKey::DescribeUserScramCredentials | ApiKey::AlterUserScramCredentials => security::manage_users,
                    ApiKey::AlterPartitionReassignments | ApiKey::ListPartitionReassignments => admin::reassign,
                    ApiKey::AlterReplicaLogDirs => admin::alter_replica_log_dirs,
                    ApiKey::UnregisterBroker => admin::unregister_broker,
                    ApiKey::AddRaftVoter | ApiKey::RemoveRaftVoter => admin::change_voters,
                    other => panic!("{other:?} is served and has no test"),
                };
                for version in api.versions.clone() {
                    println!("{:?} v{version}", api.key);
                    exchange(client, &topic, version);
                }
            }
        },
    );
}

fn unknown_topic(version: i16) -> ErrorCode {
    if version >= 13 { UnknownTopicId } else { UnknownTopicOrPartition }
}

fn produce(client: &mut Client, topic: &Topic, version: i16) {
    let end = client.end_offset(topic, 0);
    let batch = batch(2, 10);
    let response = client.call_at(version, &topic.produce(0, &batch));
    let entry = &response.responses[0].partition_responses[0];
    assert_eq!((entry.error_code, entry.base_offset, entry.log_append_time_ms), (0, end, -1));
    assert_eq!(entry.log_start_offset, if version >= 5 { 0 } else { -1 });

    let refused = client.call_at(version, &Topic::unknown().produce(0, &batch));
    assert_eq!(base_offsets(&refused), [Err(unknown_topic(version))]);
    let zstd = client.call_at(version, &topic.produce(0, &timed_batch(&[now_ms()], 10, Codec::Zstd)));
    assert_eq!(base_offsets(&zstd), [if version >= 7 { Ok(end + 2) } else { Err(UnsupportedCompressionType) }]);
}

fn fetch(client: &mut Client, topic: &Topic, version: i16) {
    let end = client.end_offset(topic, 0);
    let batch = client.append(topic, 0, &batch(2, 10));
    let response = client.call_at(version, &topic.fetch([(0, end, 1 << 20), (1, 5, 1 << 20)]));
    assert_eq!(records(&response), [Ok(batch), Err(OffsetOutOfRange)]);
    let entries = response.responses[0].partitions.iter();
    let ends = entries.map(|entry| (entry.high_watermark, entry.last_stable_offset, entry.log_start_offset));
    assert_eq!(Vec::from_iter(ends), [(end + 2, end + 2, if version >= 5 { 0 } else { -1 }), (-1, -1, -1)]);
    assert_eq!(records(&client.call_at(version, &Topic::unknown().fetch([(0, 0, 1)]))), [Err(unknown_topic(version))]);
}

fn list_offsets(client: &mut Client, topic: &Topic, version: i16) {
    let time = now_ms() + 60_000 * i64::from(version);
    let offset = client.produce(topic, 1, &timed_batch(&[time], 10, Codec::None)).unwrap();
    let since = |first, found| if version >= first { Ok(found) } else { Err(UnsupportedVersion) };
    for (timestamp, expected) in [
        (time, Ok((offset, time))),
        (time + 1, Ok((-1, -1))),
        (LATEST, Ok((offset + 1, -1))),
        (EARLIEST, Ok((0, -1))),
        (LARGEST_TIMESTAMP, since(7, (offset, time))),
        (-4, since(8, (0, -1))),
        (-5, since(9, (-1, -1))),
        (-6, Err(UnsupportedVersion)),
    ] {
        let response = client.call_at(version, &topic.list_offsets([(1, timestamp)]));
        assert_eq!(offsets(&response), [expected], "{timestamp}");
        let has_epoch = version >= 4 && expected.is_ok_and(|(offset, _)| offset >= 0);
        assert_eq!(response.topics[0].partitions[0].leader_epoch, if has_epoch { 0 } else { -1 });
    }
}

fn describe(client: &mut Client, topic: &Topic, version: i16) {
    let request = metadata(&["versions"])
        .with_include_topic_authorized_operations(version >= 8)
        .with_include_cluster_authorized_operations((8..=10).contains(&version));
    let response = client.call_at(version, &request);
    let node = &response.brokers[0];
    let described = &response.topics[0];
    assert_eq!(format!("{}:{}", node.host, node.port), client.stream.peer_addr().unwrap().to_string());
    assert_eq!(response.controller_id, if version >= 1 { 1 } else { -1 });
    assert_eq!(response.cluster_id.map(|id| id.len()), (version >= 2).then_some(22));
    assert_eq!(response.cluster_authorized_operations, if (8..=10).contains(&version) { 8096 } else { i32::MIN });
    assert_eq!(described.topic_authorized_operations, if version >= 8 { 3576 } else { i32::MIN });
    assert_eq!(described.topic_id, if version >= 10 { topic.id } else { Uuid::nil() });
    assert_eq!(described.partitions.len(), 2);
    for partition in &described.partitions {
        assert_eq!((partition.leader_id.0, partition.leader_epoch), (1, if version >= 7 { 0 } else { -1 }));
        assert_eq!([&partition.replica_nodes, &partition.isr_nodes], [&[BrokerId(1)]; 2]);
    }

    assert_eq!(client.call_at(version, &metadata(&["no/slash"])).topics[0].error_code, InvalidTopicException.code());
    assert_eq!(client.call_at(version, &metadata(&[])).topics.is_empty(), version > 0, "only v0 takes none for all");
}

fn find_coordinator(client: &mut Client, _: &Topic, version: i16) {
    let port = i32::from(client.stream.peer_addr().unwrap().port());
    let mut find = |key_type| {
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        if version >= 4 {
            let found = client.call_at(version, &request.with_coordinator_keys(vec![text("g")])).coordinators.remove(0);
            assert_eq!(found.key.as_str(), "g");
            outcome(found.error_code, (found.node_id.0, found.port))
        } else {
            let found = client.call_at(version, &request.with_key(text("g")));
            outcome(found.error_code, (found.node_id.0, found.port))
        }
    };
    assert_eq!(find(0), Ok((1, port)));
    if version >= 1 {
        assert_eq!([find(1), find(2)], [Ok((1, port)), Err(InvalidRequest)]);
    }
}

fn ranges(response: &ApiVersionsResponse) -> Vec<(i16, i16, i16)> {
    response.api_keys.iter().map(|api| (api.api_key, api.min_version, api.max_version)).collect()
}

fn api_versions(client: &mut Client, _: &Topic, version: i16) {
    let request = ApiVersionsRequest::default().with_client_software_name(text("test"));
    let response = client.call_at(version, &request.with_client_software_version(text("1")));
    let basic =
        [(0, 0, 13), (1, 4, 18), (2, 1, 10), (3, 0, 13), (10, 0, 6), (18, 0, 4), (19, 2, 7), (20, 1, 6), (22, 0, 5)];
    let admin =
        [(21, 0, 2), (23, 2, 4), (32, 1, 4), (33, 0, 2), (35, 1, 4), (37, 0, 3), (44, 0, 1), (60, 0, 2), (75, 0, 0)];
    let groups = [
        (8, 2, 9),
        (9, 1, 9),
        (11, 0, 9),
        (12, 0, 4),
        (13, 0, 5),
        (14, 0, 5),
        (15, 0, 6),
        (16, 0, 5),
        (42, 0, 2),
        (47, 0, 0),
    ];
    let security =
        [(17, 0, 1), (36, 0, 2), (29, 1, 3), (30, 1, 3), (31, 1, 3), (48, 0, 1), (49, 0, 1), (50, 0, 0), (51, 0, 0)];
    let transactions = [(24, 0, 5), (25, 0, 4), (26, 0, 5), (27, 1, 1), (28, 0, 5), (61, 0, 0), (65, 0, 0), (66, 0, 2)];
    let cluster = [(34, 1, 2), (45, 0, 1), (46, 0, 0), (64, 0, 0), (80, 0, 0), (81, 0, 0)];
    let finalized =
        Vec::from_iter(response.finalized_features.iter().map(|one| (one.name.as_str(), one.max_version_level)));
    let features = [("group.version", 1), ("transaction.version", 2)];
    assert_eq!((finalized == features, response.finalized_features_epoch >= 0), (version >= 3, version >= 3));
    let mut served = ranges(&response);
    let mut expected = [
        &basic[..],
        &admin,
        &groups,
        &transactions,
        &security,
        &cluster,
        &[(43, 0, 2), (55, 0, 2), (68, 0, 1), (69, 0, 1)],
    ]
    .concat();
    served.sort_unstable();
    expected.sort_unstable();
    assert_eq!((response.error_code, served), (0, expected));
}

fn create(client: &mut Client, _: &Topic, version: i16) {
    let request = create_topics([new_topic(&format!("created-{version}"), 3, &["segment.ms=60000"])]);
    let created = client.call_at(version, &request).topics.remove(0);
    assert_eq!((created.error_code, created.topic_id.is_nil()), (0, version < 7));
    if version >= 5 {
        assert_eq!((created.num_partitions, created.replication_factor), (3, 1));
        let own = created.configs.unwrap().into_iter().filter(|config| config.config_source == 1);
        assert_eq!(Vec::from_iter(own.map(|own| (own.name, own.value))), [(text("segment.ms"), Some(text("60000")))]);
    }
    assert_eq!(client.call_at(version, &request).topics[0].error_code, TopicAlreadyExists.code());
}

fn delete(client: &mut Client, _: &Topic, version: i16) {
    let to_delete = client.create("doomed", 1, &[]);
    let request =
        if version >= 6 { delete_topic("doomed") } else { delete_topics([]).with_topic_names(vec![text("doomed")]) };
    let deleted = client.call_at(version, &request).responses.remove(0);
    assert_eq!((deleted.error_code, deleted.name), (0, Some(to_delete.name)));
    assert_eq!(deleted.topic_id, if version >= 6 { to_delete.id } else { Uuid::nil() });
    assert_eq!(client.call_at(version, &request).responses[0].error_code, UnknownTopicOrPartition.code());
}

fn producer_id(client: &mut Client, _: &Topic, version: i16) {
    let last = client.new_producer_id();
    let response = client.call_at(version, &init_producer_id());
    assert_eq!((response.error_code, response.producer_id.0, response.producer_epoch), (0, last + 1, 0));
    transactions::init_producer_id(client, version);
}

#[test]
fn an_unsupported_api_versions_request_gets_the_supported_range_in_version_0() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    client.write(b"\0\0\0\x0b\0\x12\0\x63\0\0\0\x07???");
    let correlation_id = [0, 0, 0, 7];
    let unsupported_version = [0, 35];
    let one_range = [0, 0, 0, 1, 0, 18, 0, 0, 0, 4];
    assert_eq!(client.read_frame(), [&correlation_id[..], &unsupported_version, &one_range].concat());
    assert_eq!(client.call_at(4, &ApiVersionsRequest::default()).error_code, 0);
}
