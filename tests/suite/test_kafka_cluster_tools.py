"""Kafka's own tools move replicas, change voters and unregister brokers, and consumers read from their own rack."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.clients.interface import TIMEOUT_SECS
from tests.clients.kafka_tools import tool
from tests.clients.waiting import wait_until
from tests.support.admin_tools import write_plan
from tests.support.batches import filler
from tests.support.brokers import first_and_last_cpu, free_ports
from tests.support.cluster import NODES, Cluster, Endpoint, kafka_nodes, logwheel_nodes, running_cluster
from tests.support.metrics import metric_sums

SELECTOR = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"
BATCHES, VALUE_BYTES = 40, 50_000
SLOW_BYTES_PER_SEC = "1024"
"""At this rate a copy of the batches takes half an hour."""


@pytest.fixture
def ports() -> dict[str, int]:
    return free_ports(f"{use}-{node}" for use in ("clients", "quorum", "metrics") for node in NODES)


@pytest.fixture
def cluster(ports, tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """Each node has a rack of its own, and the directories `data-N` and `second-N`."""
    is_kafka = pytestconfig.option.kafka
    if is_kafka:
        commands = kafka_nodes([SELECTOR])
        for node, command in commands.items():
            command += [f"broker.rack=rack-{node}", f"log.dirs={tmp_path}/data-{node},{tmp_path}/second-{node}"]
    else:
        endpoints = {node: Endpoint("127.0.0.1", ports[f"clients-{node}"], ports[f"quorum-{node}"]) for node in NODES}
        commands = logwheel_nodes(pytestconfig.option.logwheel, endpoints, first_and_last_cpu(), [SELECTOR])
        for node, command in commands.items():
            command += [f"--override=broker.rack=rack-{node}"]
            command += [f"--override=metrics.listen=127.0.0.1:{ports[f'metrics-{node}']}"]
    with running_cluster(commands, tmp_path, has_second_dirs=not is_kafka) as started:
        yield started


def fill(cluster: Cluster, topic: str, replicas: list[int]) -> None:
    with cluster.connect(replicas[0]) as connection:
        connection.create_placed_topic(topic, [replicas], {})
        wait_until("the leader takes writes", lambda: not connection.produce(topic, {0: filler(VALUE_BYTES)})[0].error)
        for _ in range(BATCHES - 1):
            connection.store(topic, {0: filler(VALUE_BYTES)})


def stored_values(cluster: Cluster, confluent, topic: str) -> list[int]:
    return [len(fetched.record.value) for fetched in confluent.consume(cluster.bootstrap, topic, 1)]


def test_reassign_partitions_plans_throttles_cancels_and_moves(cluster: Cluster, confluent, topic, tmp_path) -> None:
    def reassign(*arguments: str | Path) -> str:
        return tool("reassign-partitions", cluster.nodes[1], *arguments)

    def replicas() -> tuple[int, ...]:
        return cluster.partitions()[topic, 0].replicas

    fill(cluster, topic, [1])
    topics, plan = tmp_path / "topics.json", tmp_path / "plan.json"
    topics.write_text(json.dumps({"version": 1, "topics": [{"topic": topic}]}))
    proposed = reassign("--generate", "--topics-to-move-json-file", topics, "--broker-list", "2").splitlines()[-1]
    assert json.loads(proposed)["partitions"][0]["replicas"] == [2]
    plan.write_text(proposed)

    assert "Successfully started" in reassign(
        "--execute", "--reassignment-json-file", plan, "--throttle", SLOW_BYTES_PER_SEC
    )
    assert f"{topic}-0: replicas: 2,1. adding: 2. removing: 1." in reassign("--list")
    assert "Successfully cancelled" in reassign("--cancel", "--reassignment-json-file", plan)
    wait_until("the move is undone", lambda: replicas() == (1,))

    # A new broker's first partition goes to its first directory. A throttle that was left would hold this move up.
    wanted = tmp_path / "second-2"
    flag = write_plan(plan, {(topic, 0): [2]}, [wanted])
    assert f"Successfully started moving log directory to {wanted}" in reassign("--execute", flag)
    wait_until("the replica has arrived", lambda: replicas() == (2,) and (wanted / f"{topic}-0").exists())
    verified = reassign("--verify", flag)
    assert f"Reassignment of partition {topic}-0 is completed." in verified
    assert f"Reassignment of replica {topic}-0-2 completed successfully." in verified
    assert stored_values(cluster, confluent, topic) == [VALUE_BYTES] * BATCHES


def test_a_voter_is_removed_and_its_broker_unregistered(cluster: Cluster, pytestconfig: pytest.Config) -> None:
    asked = cluster.nodes[1]

    def voters() -> dict[int, str | None]:
        status = tool("metadata-quorum", asked, "describe", "--status")
        return {voter["id"]: voter.get("directoryId") for voter in json.loads(re.search("Voters: *(.*)", status)[1])}

    def endpoints() -> list[list[str]]:
        rows = tool("cluster list-endpoints", asked, "--include-fenced-brokers").splitlines()[1:]
        return sorted(
            [node, f"{host}:{port}", rack, state] for node, host, port, rack, state, _ in map(str.split, rows)
        )

    directory_ids = voters()
    assert list(directory_ids) == list(NODES)
    if not pytestconfig.option.kafka:
        # Apache Kafka cannot change voters that were founded with a fixed list.
        flags = ["--controller-id", "3", "--controller-directory-id", directory_ids.pop(3)]
        assert "Removed KRaft controller 3" in tool("metadata-quorum", asked, "remove-controller", *flags)
        assert voters() == directory_ids

    rows = [[str(node), broker.address, f"rack-{node}", "unfenced"] for node, broker in cluster.nodes.items()]
    cluster.nodes[3].stop()
    assert endpoints() == [*rows[:2], [*rows[2][:3], "fenced"]]
    assert "Broker 3 is no longer registered." in tool("cluster unregister", asked, "--id", "3")
    assert endpoints() == rows[:2]


def read_with_java(cluster: Cluster, topic: str, rack: str) -> None:
    flags = ["--topic", topic, "--partition", "0", "--offset", "earliest", "--max-messages", str(BATCHES)]
    printed = tool("console-consumer", cluster.nodes[1], *flags, "--command-property", f"client.rack={rack}")
    assert list(map(len, printed.splitlines())) == [VALUE_BYTES] * BATCHES


def read_with_librdkafka(cluster: Cluster, topic: str, rack: str) -> None:
    config = {"bootstrap.servers": cluster.bootstrap, "group.id": "unused", "enable.auto.commit": False}
    with closing(Consumer(config | {"client.rack": rack})) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert [len(message.value()) for message in consumer.consume(BATCHES, TIMEOUT_SECS)] == [VALUE_BYTES] * BATCHES


def test_a_consumer_with_a_rack_reads_only_from_the_follower_there(
    request: pytest.FixtureRequest, ports, topic
) -> None:
    if request.config.option.kafka:
        pytest.skip("only Logwheel's metrics show which broker served")
    cluster = request.getfixturevalue("cluster")

    def bytes_out() -> list[float]:
        return [metric_sums(ports[f"metrics-{node}"]).get("logwheel_topic_bytes_out_total", 0) for node in NODES]

    fill(cluster, topic, list(NODES))
    size = len(filler(VALUE_BYTES)) * BATCHES
    read_with_java(cluster, topic, "rack-2")
    assert bytes_out() == [0, size, 0]
    read_with_librdkafka(cluster, topic, "rack-3")
    assert bytes_out() == [0, size, size]
