//! These functions check each admin API at one version, for the test in `versions`.

use crate::support::*;

pub fn delete_records(client: &mut Client, _: &Topic, version: i16) {
    let topic = client.create(&format!("trimmed-{version}"), 1, &[]);
    client.append(&topic, 0, &batch(3, 10));
    let response = client.call_at(version, &topic.delete_before([(0, 2), (1, 0)]));
    assert_eq!(log_starts(&response), [Ok(2), Err(UnknownTopicOrPartition)]);
}

pub fn end_of_epoch(client: &mut Client, topic: &Topic, version: i16) {
    let end = client.end_offset(topic, 0);
    assert_eq!(epoch_end(&client.call_at(version, &topic.end_of_epoch(0))), Ok((0, end)));
    assert_eq!(epoch_end(&client.call_at(version, &Topic::unknown().end_of_epoch(0))), Err(UnknownTopicOrPartition));
}

pub fn describe_configs(client: &mut Client, topic: &Topic, version: i16) {
    let request = topic.resource().describe(&["retention.ms"]).with_include_synonyms(true);
    let key = client.call_at(version, &request).results.remove(0).configs.remove(0);
    assert_eq!((key.value.as_deref(), key.config_source), (Some("604800000"), 5));
    assert_eq!(
        (key.synonyms[0].name.as_str(), key.config_type),
        ("log.retention.ms", if version >= 3 { 5 } else { 0 })
    );
    let unknown = client.call_at(version, &Topic::unknown().resource().describe(&[]));
    assert_eq!(unknown.results[0].error_code, UnknownTopicOrPartition.code());
}

pub fn replace_configs(client: &mut Client, topic: &Topic, version: i16) {
    let mut set =
        |setting: &str| client.call_at(version, &topic.resource().replace(&[setting])).responses[0].error_code;
    assert_eq!([set(&format!("segment.jitter.ms=1{version}")), set("no=1")], [0, InvalidConfig.code()]);
    assert_eq!(client.setting(topic.resource(), "segment.jitter.ms"), format!("1{version}"));
}

pub fn edit_configs(client: &mut Client, topic: &Topic, version: i16) {
    let mut set = |setting: &str| client.call_at(version, &topic.resource().edit(&[setting])).responses[0].error_code;
    assert_eq!([set(&format!("segment.jitter.ms=2{version}")), set("no=1")], [0, InvalidConfig.code()]);
    assert_eq!(client.setting(topic.resource(), "segment.jitter.ms"), format!("2{version}"));
}

pub fn describe_log_dirs(client: &mut Client, topic: &Topic, version: i16) {
    let directory = client.call_at(version, &DescribeLogDirsRequest::default().with_topics(None)).results.remove(0);
    let listed = directory.topics.iter().find(|listed| listed.name == topic.name).unwrap();
    assert_eq!(listed.partitions[0].partition_size, client.read_all(topic, 0).len() as i64);
    assert_eq!(directory.total_bytes > 0, version >= 4);
}

pub fn create_partitions(client: &mut Client, _: &Topic, version: i16) {
    let topic = client.create(&format!("grown-{version}"), 1, &[]);
    let codes = [(); 2].map(|()| client.call_at(version, &topic.grow_to(2)).results[0].error_code);
    assert_eq!((codes, client.partition_count(&topic)), ([0, InvalidPartitions.code()], 2));
}

pub fn describe_cluster(client: &mut Client, _: &Topic, version: i16) {
    let request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
    let response = client.call_at(version, &request);
    assert_eq!((response.error_code, response.controller_id.0, response.cluster_authorized_operations), (0, 1, 8096));
    let node = &response.brokers[0];
    assert_eq!(format!("{}:{}", node.host, node.port), client.stream.peer_addr().unwrap().to_string());
}

pub fn describe_topic_partitions(client: &mut Client, topic: &Topic, version: i16) {
    let described = client.call_at(version, &describe_partitions(&[&topic.name])).topics.remove(0);
    assert_eq!((described.error_code, described.topic_id, described.topic_authorized_operations), (0, topic.id, 3576));
    assert_eq!(described.partitions.len(), 2);
    for (partition, index) in described.partitions.iter().zip(0..) {
        assert_eq!((partition.partition_index, partition.leader_id.0, partition.leader_epoch), (index, 1, 0));
        assert_eq!([&partition.replica_nodes, &partition.isr_nodes], [&[BrokerId(1)]; 2]);
    }
}

pub fn elect_leaders(client: &mut Client, topic: &Topic, version: i16) {
    let results = client.call_at(version, &topic.elect(PREFERRED, &[0, 999]));
    assert_eq!(elections(&results), [Err(ElectionNotNeeded), Err(UnknownTopicOrPartition)]);
    assert_eq!(elections(&client.call_at(version, &ElectLeadersRequest::default().with_topic_partitions(None))), []);
}

pub fn describe_quorum(client: &mut Client, _: &Topic, version: i16) {
    let quorum = client.call_at(version, &quorum_request()).topics.remove(0).partitions.remove(0);
    assert_eq!((quorum.leader_id.0, quorum.current_voters.len(), quorum.observers.len()), (1, 1, 0));
    assert_eq!(quorum.current_voters[0].log_end_offset, quorum.high_watermark);
    let other = client.call_at(version, &DescribeQuorumRequest::default());
    assert_eq!(outcome(other.error_code, ()), Err(UnknownTopicOrPartition));
}

pub fn reassign(client: &mut Client, topic: &Topic, version: i16) {
    let mut reassign = |target| client.call_at(version, &topic.reassign(target)).responses[0].partitions[0].error_code;
    let codes = [reassign(Some(&[1])), reassign(Some(&[2])), reassign(None)];
    assert_eq!(codes, [0, InvalidReplicaAssignment.code(), NoReassignmentInProgress.code()]);
    assert!(client.reassignments().is_empty());
}

pub fn alter_replica_log_dirs(client: &mut Client, topic: &Topic, version: i16) {
    let own = client.call(&DescribeLogDirsRequest::default()).results.remove(0).log_dir;
    let mut alter =
        |topic: &Topic, path| client.call_at(version, &topic.move_to(path)).results[0].partitions[0].error_code;
    let codes = [alter(topic, &own), alter(topic, "/nowhere"), alter(&Topic::unknown(), &own)];
    assert_eq!(codes, [0, LogDirNotFound.code(), ReplicaNotAvailable.code()]);
}

pub fn unregister_broker(client: &mut Client, _: &Topic, version: i16) {
    assert_eq!(client.call_at(version, &unregister(99)).error_code, BrokerIdNotRegistered.code());
}

pub fn change_voters(client: &mut Client, _: &Topic, version: i16) {
    assert_eq!(client.call_at(version, &add_voter(2)).error_code, UnsupportedVersion.code());
    let of_other_cluster = remove_voter(1).with_cluster_id(Some(text("other")));
    assert_eq!(client.call_at(version, &of_other_cluster).error_code, InconsistentClusterId.code());
}
