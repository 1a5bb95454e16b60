//! A cluster whose followers and quorum log in to each other.

use std::net::TcpStream;

use crate::{cluster::nodes::Cluster, support::*};

const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";

fn admin_on(cluster: &Cluster, authority: &Authority, node: i32) -> Client {
    wait_until(|| authority.gets_in(&cluster.address(node), None));
    let mut client = authority.connect(&cluster.address(node), None);
    client.log_in(Some(ScramHash::Sha256), "node", PASSWORD).unwrap();
    client
}

#[test]
fn nodes_replicate_over_sasl_and_tls_and_a_stranger_cannot_join() {
    let authority = Authority::new();
    let [key_store, trust_store] = authority.stores_for("node");
    let quorum_entry = |user: &str, password: &str| {
        format!(
            "listener.name.controller.plain.sasl.jaas.config={PLAIN_MODULE} username={user} password={password} user_guest={PASSWORD};"
        )
    };
    let mut cluster = Cluster::unstarted(&[
        "listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL",
        "listener.name.controller.ssl.client.auth=required",
        &key_store,
        &trust_store,
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256",
        "sasl.mechanism.controller.protocol=PLAIN",
        &format!(
            "listener.name.plaintext.scram-sha-256.sasl.jaas.config={SCRAM_MODULE} username=node password={PASSWORD};"
        ),
        &quorum_entry("node", PASSWORD),
        "sasl.scram.initial.user=node",
        &format!("sasl.scram.initial.password={PASSWORD}"),
        AUTHORIZER,
        "super.users=User:node",
        FEW_STATE_PARTITIONS,
    ]);
    (1..=3).for_each(|node| cluster.spawn(node, &[]));
    let mut clients = [1, 2, 3].map(|node| admin_on(&cluster, &authority, node));
    wait_until(|| clients[0].call(&metadata(&[])).brokers.len() == 3);
    let decoy_salts = [1, 2, 3].map(|node| authority.connect(&cluster.address(node), None).salt_of("nobody"));
    assert!(decoy_salts.iter().all(|salt| *salt == decoy_salts[0]), "{decoy_salts:?}");
    let topic = clients[0].create("t", 3, &["min.insync.replicas=3"]);
    let leaders = clients[0].call(&metadata(&["t"])).topics.remove(0).partitions;
    let coordinator = clients[0].transaction_coordinator_of("p") as usize - 1;
    let mut producer = clients[coordinator].start_transactional("p", 600_000);
    for (partition, state) in (0..).zip(&leaders) {
        let leader = &mut clients[state.leader_id.0 as usize - 1];
        retried(|| leader.produce(&topic, partition, &batch(1, 300_000))).unwrap();
        leader.write_in(&producer, &topic, partition, 0).unwrap();
    }
    clients[coordinator].end(&mut producer, true).unwrap();
    for (partition, state) in (0..).zip(&leaders) {
        let leader = &mut clients[state.leader_id.0 as usize - 1];
        wait_until(|| leader.read_committed(&topic, partition, 0).last_stable_offset >= 3);
    }

    let other_authority = Authority::new();
    let untrusted = format!("ssl.keystore.location={}", other_authority.issue("node").display());
    let strangers = [
        (4, &untrusted, "invalid peer certificate"),
        (5, &quorum_entry("node", "mistyped"), r#"the password of "node" is wrong"#),
        (6, &quorum_entry("guest", PASSWORD), r#"principal="User:guest" peer=127.0.0.1 operation=ClusterAction"#),
    ];
    for (node, setting, logged) in strangers {
        cluster.spawn(node, &[setting]);
        wait_until(|| cluster.log(1).contains(logged));
        cluster.signal(node, rustix::process::Signal::KILL);
    }
    let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
    assert_eq!(clients[0].call(&request).brokers.len(), 3);
}

#[test]
fn followers_renew_their_sessions_on_open_connections() {
    let mut cluster = Cluster::unstarted(&[
        "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256",
        "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-256",
        "listener.name.plaintext.scram-sha-256.connections.max.reauth.ms=3000",
        &format!(
            "listener.name.plaintext.scram-sha-256.sasl.jaas.config={SCRAM_MODULE} username=node password={PASSWORD};"
        ),
        &format!("listener.name.plaintext.plain.sasl.jaas.config={PLAIN_MODULE} user_admin={PASSWORD};"),
        "sasl.scram.initial.user=node",
        &format!("sasl.scram.initial.password={PASSWORD}"),
    ]);
    (1..=3).for_each(|node| cluster.spawn(node, &[]));
    let mut clients = [1, 2, 3].map(|node| {
        wait_until(|| TcpStream::connect(cluster.address(node)).is_ok());
        logged_in(&cluster.address(node), "admin")
    });
    wait_until(|| clients[0].call(&metadata(&[])).brokers.len() == 3);
    let topic = clients[0].create("t", 1, &["min.insync.replicas=3"]);
    let leader = clients[0].call(&metadata(&["t"])).topics[0].partitions[0].leader_id.0;
    let producer = &mut clients[leader as usize - 1];
    retried(|| producer.produce(&topic, 0, &batch(1, 10))).unwrap();

    // A client that does not renew its sessions shows, on another node, that two of them have passed.
    for _ in 0..2 {
        let mut client = cluster.connect(leader % 3 + 1);
        assert_eq!(client.log_in(Some(ScramHash::Sha256), "node", PASSWORD), Ok(3_000));
        wait_until(|| {
            producer.produce(&topic, 0, &batch(1, 10)).unwrap();
            client.is_session_over()
        });
    }
    let ended = "its session has ended";
    wait_until(|| cluster.log(leader % 3 + 1).contains(ended));
    let log = cluster.log(leader);
    assert!(!log.contains(ended) && !log.contains("it logged in again"), "{log}");
}
