"""Partitions, settings, deleted records and transactions, through confluent-kafka and Kafka's own tools."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    ResourceType,
)

from tests.clients.confluent import ConfluentKafka, only
from tests.clients.interface import TIMEOUT_SECS, NewTopic, Position, Record
from tests.clients.kafka_tools import tool
from tests.clients.waiting import create_and_wait, wait_until, wait_until_stored
from tests.support.brokers import Broker

NODE = "1"
RECORDS = [Record(0, b"key", b"%d" % number) for number in range(5)]


SET, DELETE = AlterConfigOpType.SET, AlterConfigOpType.DELETE
APPEND, SUBTRACT = AlterConfigOpType.APPEND, AlterConfigOpType.SUBTRACT


@pytest.fixture
def api(broker: Broker) -> AdminClient:
    return AdminClient({"bootstrap.servers": broker.address})


def refusal(call: Callable[[], object]) -> KafkaError:
    with pytest.raises(KafkaException) as raised:
        call()
    error: KafkaError = raised.value.args[0]
    return error


def only_error(futures: dict[Any, Future[Any]]) -> int:
    return refusal(lambda: only(futures)).code()


def edit(
    api: AdminClient, name: str, key: str, operation: AlterConfigOpType, value: str | None, validate_only: bool = False
) -> None:
    """`name` is a topic's, or the broker's id."""
    entry = ConfigEntry(key, value, incremental_operation=operation)
    resource = ConfigResource(kind_of(name), name, incremental_configs=[entry])
    only(api.incremental_alter_configs([resource], validate_only=validate_only))


def kind_of(name: str) -> ResourceType:
    return ResourceType.BROKER if name == NODE else ResourceType.TOPIC


def settings(api: AdminClient, name: str) -> dict[str, tuple[str, ConfigSource]]:
    entries = only(api.describe_configs([ConfigResource(kind_of(name), name)]))
    return {key: (entry.value, ConfigSource(entry.source)) for key, entry in entries.items()}


def wait_for_setting(api: AdminClient, name: str, key: str, value: str, source: ConfigSource) -> None:
    wait_until(f"{key} is {value!r} from {source.name}", lambda: settings(api, name)[key] == (value, source))


def test_the_cluster_is_one_broker(broker: Broker, api: AdminClient) -> None:
    cluster = api.describe_cluster(include_authorized_operations=True).result(TIMEOUT_SECS)
    assert [f"{node.id} {node.host}:{node.port}" for node in cluster.nodes] == [f"{NODE} {broker.address}"]
    assert (cluster.controller.id, len(cluster.cluster_id), len(cluster.authorized_operations)) == (1, 22, 7)


def test_a_topic_grows_and_never_shrinks(
    broker: Broker, topic: str, api: AdminClient, confluent: ConfluentKafka
) -> None:
    create_and_wait(broker, NewTopic(topic, partitions=2))
    only(api.create_partitions([NewPartitions(topic, 9)], validate_only=True))
    only(api.create_partitions([NewPartitions(topic, 3)]))
    wait_until("the topic has grown", lambda: confluent.describe_topic(broker.address, topic).partitions == 3)
    confluent.produce(broker.address, topic, [Record(2, None, b"new")])
    for request, code in [
        (NewPartitions(topic, 3), KafkaError.INVALID_PARTITIONS),
        (NewPartitions(topic, 2), KafkaError.INVALID_PARTITIONS),
        (NewPartitions(topic, 4, [[2]]), KafkaError.INVALID_REPLICA_ASSIGNMENT),
        (NewPartitions("absent", 2), KafkaError.UNKNOWN_TOPIC_OR_PART),
    ]:
        assert only_error(api.create_partitions([request])) == code


def test_a_topic_inherits_the_brokers_setting_until_it_has_its_own(
    broker: Broker, topic: str, api: AdminClient
) -> None:
    create_and_wait(broker, NewTopic(topic))
    edit(api, NODE, "message.max.bytes", SET, "2000000")
    try:
        wait_for_setting(api, topic, "max.message.bytes", "2000000", ConfigSource.DYNAMIC_BROKER_CONFIG)
        edit(api, topic, "max.message.bytes", SET, "3000")
        wait_for_setting(api, topic, "max.message.bytes", "3000", ConfigSource.DYNAMIC_TOPIC_CONFIG)
    finally:
        edit(api, NODE, "message.max.bytes", DELETE, None)
    edit(api, topic, "max.message.bytes", DELETE, None)
    wait_for_setting(api, topic, "max.message.bytes", "1048588", ConfigSource.DEFAULT_CONFIG)


def test_lists_are_edited_by_item(broker: Broker, topic: str, api: AdminClient) -> None:
    create_and_wait(broker, NewTopic(topic))
    edit(api, topic, "retention.ms", SET, "1", validate_only=True)
    for operation, item, expected in [(APPEND, "compact", "delete,compact"), (SUBTRACT, "delete", "compact")]:
        edit(api, topic, "cleanup.policy", operation, item)
        wait_for_setting(api, topic, "cleanup.policy", expected, ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert settings(api, topic)["retention.ms"] == ("604800000", ConfigSource.DEFAULT_CONFIG)


@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
def test_the_old_api_replaces_all_settings(broker: Broker, topic: str, api: AdminClient) -> None:
    create_and_wait(broker, NewTopic(topic, config={"retention.ms": "60000"}))
    only(api.alter_configs([ConfigResource(ResourceType.TOPIC, topic, set_config={"segment.ms": "70000"})]))
    wait_for_setting(api, topic, "segment.ms", "70000", ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert settings(api, topic)["retention.ms"] == ("604800000", ConfigSource.DEFAULT_CONFIG)


def test_a_bad_setting_is_refused(broker: Broker, topic: str, api: AdminClient) -> None:
    create_and_wait(broker, NewTopic(topic))
    mistakes = {
        (topic, "retention.mss", SET, "1"): "INVALID_CONFIG",
        (topic, "retention.ms", SET, "soon"): "INVALID_CONFIG",
        (topic, "segment.bytes", SET, "1000"): "INVALID_CONFIG",
        (topic, "retention.ms", APPEND, "1"): "INVALID_CONFIG",
        (topic, "cleanup.policy", APPEND, "shred"): "INVALID_CONFIG",
        ("absent", "retention.ms", SET, "1"): "UNKNOWN_TOPIC_OR_PART",
        (NODE, "node.id", SET, "2"): "INVALID_REQUEST",
        (NODE, "log.retention.ms", SET, "soon"): "INVALID_REQUEST",
    }
    assert {mistake: refusal(partial(edit, api, *mistake)).name() for mistake in mistakes} == mistakes


def test_deleted_records_are_not_read(broker: Broker, topic: str, api: AdminClient, confluent: ConfluentKafka) -> None:
    create_and_wait(broker, NewTopic(topic))
    confluent.produce(broker.address, topic, RECORDS)
    assert [only(api.delete_records([TopicPartition(topic, 0, end)])).low_watermark for end in (3, 1)] == [3, 3]
    assert only_error(api.delete_records([TopicPartition(topic, 0, 6)])) == KafkaError.OFFSET_OUT_OF_RANGE
    assert confluent.consume(broker.address, topic, 1, OFFSET_BEGINNING) == [(3, RECORDS[3]), (4, RECORDS[4])]


def test_kafkas_topics_tool_grows_a_topic_and_describes_it_in_pages(
    broker: Broker, topic: str, confluent: ConfluentKafka
) -> None:
    create_and_wait(broker, NewTopic(topic, config={"retention.ms": "60000"}))
    tool("topics", broker, "--alter", "--topic", topic, "--partitions", "3")
    wait_until("the topic has grown", lambda: confluent.describe_topic(broker.address, topic).partitions == 3)
    described = tool("topics", broker, "--describe", "--topic", topic, "--partition-size-limit-per-response", "2")
    head, *partitions = (" ".join(line.split()) for line in described.splitlines())
    assert "PartitionCount: 3 ReplicationFactor: 1 Configs: " in head
    assert "retention.ms=60000" in head
    assert partitions == [
        f"Topic: {topic} Partition: {index} Leader: 1 Replicas: 1 Isr: 1 Elr: LastKnownElr:" for index in range(3)
    ]


def test_kafkas_configs_tool_sets_the_clusters_default_and_shows_a_topics_layers(
    broker: Broker, topic: str, api: AdminClient
) -> None:
    create_and_wait(broker, NewTopic(topic))
    cluster = ("--alter", "--entity-type", "brokers", "--entity-default")
    tool("configs", broker, *cluster, "--add-config", "log.index.interval.bytes=8192")
    try:
        tool("configs", broker, "--alter", "--topic", topic, "--add-config", "index.interval.bytes=100")
        wait_for_setting(api, topic, "index.interval.bytes", "100", ConfigSource.DYNAMIC_TOPIC_CONFIG)
        described = tool("configs", broker, "--describe", "--topic", topic)
    finally:
        tool("configs", broker, *cluster, "--delete-config", "log.index.interval.bytes")
    assert described.splitlines()[1:] == [
        "  index.interval.bytes=100 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:index.interval.bytes=100, "
        "DYNAMIC_DEFAULT_BROKER_CONFIG:log.index.interval.bytes=8192, DEFAULT_CONFIG:log.index.interval.bytes=4096}"
    ]


def test_kafkas_tools_delete_records_and_tell_a_logs_size(
    broker: Broker, topic: str, confluent: ConfluentKafka, tmp_path: Path
) -> None:
    create_and_wait(broker, NewTopic(topic))
    confluent.produce(broker.address, topic, RECORDS)
    offsets = tmp_path / "offsets.json"
    offsets.write_text(json.dumps({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 2}]}))
    assert f"partition: {topic}-0\tlow_watermark: 2" in tool("delete-records", broker, "--offset-json-file", offsets)
    assert confluent.list_offsets(broker.address, topic, [Position.EARLIEST])[0].offset == 2

    described = json.loads(tool("log-dirs", broker, "--describe", "--topic-list", topic).splitlines()[-1])
    stored_bytes = sum(batch.size_bytes for batch in wait_until_stored(broker, topic, 0, len(RECORDS)))
    [directory] = described["brokers"][0]["logDirs"]
    assert (directory["logDir"], directory["error"]) == (str(broker.data_dir.resolve()), None)
    assert [(log["partition"], log["size"]) for log in directory["partitions"]] == [(f"{topic}-0", stored_bytes)]
