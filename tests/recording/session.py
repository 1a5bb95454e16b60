"""Changes a broker or a cluster through librdkafka, and keeps its own account of what they must then hold."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    ConsumerGroupTopicPartitions,
    ElectionType,
    KafkaError,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    ResourceType,
)

from tests.clients.confluent import ConfluentKafka, only
from tests.clients.interface import TIMEOUT_SECS
from tests.support.checks import MeasurementError
from tests.support.segments import CODECS

# A fixture is opened years after it was recorded, when the default retention would delete its records.
KEEP_FOREVER = {"retention.ms": "-1"}
RECORDS_PER_WRITE = 4

Result = TypeVar("Result")


class Stored(NamedTuple):
    offset: int
    timestamp_ms: int
    key: str
    value: str | None


@dataclass
class Log:
    start: int = 0
    end: int = 0
    records: list[Stored] = field(default_factory=list)


@dataclass
class Topic:
    configs: dict[str, str]
    logs: list[Log]


class Session:
    def __init__(self, bootstrap: str) -> None:
        self.topics: dict[str, Topic] = {}
        self.broker_configs: dict[str, dict[str, str]] = {}
        """The key is a node's id."""
        self.groups: dict[str, dict[tuple[str, int], int]] = {}
        self._bootstrap = bootstrap
        self._numbers = itertools.count()
        self._producers = self._new_producers()

    def create_topic(self, name: str, replicas: Sequence[list[int]], configs: Mapping[str, str]) -> None:
        self.topics[name] = Topic({**KEEP_FOREVER, **configs}, [Log() for _ in replicas])
        topic = NewTopic(name, len(replicas), replica_assignment=list(replicas), config=self.topics[name].configs)
        self._call(lambda admin: admin.create_topics([topic]))

    def add_partition(self, name: str, replicas: list[int]) -> None:
        logs = self.topics[name].logs
        logs.append(Log())
        self._call(lambda admin: admin.create_partitions([NewPartitions(name, len(logs), [replicas])]))
        # A producer refuses a partition that its cached metadata does not list.
        self._producers = self._new_producers()

    def delete_topic(self, name: str) -> None:
        self._call(lambda admin: admin.delete_topics([name]))
        # A producer would ignore a new topic of that name, whose leader epochs are lower than those that it has seen.
        self._producers = self._new_producers()
        del self.topics[name]
        for offsets in self.groups.values():
            for partition in [partition for partition in offsets if partition[0] == name]:
                del offsets[partition]

    def set_topic_config(self, name: str, key: str, value: str | None) -> None:
        self._set_config(ResourceType.TOPIC, name, self.topics[name].configs, key, value)

    def set_broker_config(self, node: int, key: str, value: str) -> None:
        self._set_config(ResourceType.BROKER, str(node), self.broker_configs.setdefault(str(node), {}), key, value)

    def write(self, name: str, partition: int, keys: Sequence[str] = (), is_tombstone: bool = False) -> None:
        """Appends a record for each key, or a few with new keys."""
        producer = next(self._producers)
        deliveries: list[tuple[KafkaError | None, Message]] = []
        for key in keys or [f"key-{next(self._numbers)}" for _ in range(RECORDS_PER_WRITE)]:
            value = None if is_tombstone else f"value-{next(self._numbers)}-{'x' * 16}"
            timestamp_ms = int(time.time() * 1000)
            producer.produce(
                name, value, key, partition, timestamp=timestamp_ms, on_delivery=lambda *done: deliveries.append(done)
            )
        if producer.flush(TIMEOUT_SECS) or any(error for error, _ in deliveries):
            raise MeasurementError(f"a write to {name}-{partition} failed: {[error for error, _ in deliveries]}")
        log = self.topics[name].logs[partition]
        for _, message in deliveries:
            log.records.append(stored(log.end, message.timestamp()[1], message.key(), message.value()))
            log.end += 1

    def write_everywhere(self) -> None:
        for name, topic in self.topics.items():
            for partition in range(len(topic.logs)):
                self.write(name, partition)

    def delete_records(self, name: str, partition: int, before: int) -> None:
        self._call(lambda admin: admin.delete_records([TopicPartition(name, partition, before)]))
        log = self.topics[name].logs[partition]
        log.start = before
        log.records = [record for record in log.records if record.offset >= before]

    def expect_compaction(self, name: str, partition: int) -> None:
        """Drops all but the last record of each key from the account."""
        log = self.topics[name].logs[partition]
        log.records = sorted({record.key: record for record in log.records}.values())

    def commit(self, group: str, offsets: Mapping[tuple[str, int], int]) -> None:
        request = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        self._call(lambda admin: admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, request)]))
        self.groups.setdefault(group, {}).update(offsets)

    def delete_group(self, group: str) -> None:
        self._call(lambda admin: admin.delete_consumer_groups([group]))
        self.groups[group] = {}

    def elect_preferred_leaders(self) -> None:
        admin = self._new_admin()
        admin.elect_leaders(ElectionType.PREFERRED).result(TIMEOUT_SECS)

    def cluster_id(self) -> str:
        admin = self._new_admin()
        return str(admin.describe_cluster().result(TIMEOUT_SECS).cluster_id)

    def describe(self, name: str) -> Any:  # noqa: ANN401 (confluent-kafka has no types for its description)
        return self._call(lambda admin: admin.describe_topics(TopicCollection([name])))

    def is_served(self, name: str) -> bool:
        """Returns whether a consumer of the topic reads exactly the records in the account."""
        logs = self.topics[name].logs
        read: list[list[Stored]] = [[] for _ in logs]
        for offset, record in ConfluentKafka().consume(self._bootstrap, name, len(logs), OFFSET_BEGINNING):
            read[record.partition].append(stored(offset, record.timestamp_ms, record.key, record.value))
        return read == [log.records for log in logs]

    def is_committed(self, group: str) -> bool:
        """Returns whether the group has exactly the offsets in the account."""
        found = self._call(lambda admin: admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
        return {(each.topic, each.partition): each.offset for each in found.topic_partitions} == self.groups[group]

    def _new_producers(self) -> Iterator[Producer]:
        """Each codec has an idempotent producer of its own, and they take turns."""
        config: dict[str, Any] = {"bootstrap.servers": self._bootstrap, "enable.idempotence": True, "log_level": 2}
        return itertools.cycle([Producer(config | {"compression.type": codec}) for codec in CODECS])

    def _set_config(self, kind: ResourceType, name: str, account: dict[str, str], key: str, value: str | None) -> None:
        operation = AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
        entry = ConfigEntry(key, value, incremental_operation=operation)
        resource = ConfigResource(kind, name, incremental_configs=[entry])
        self._call(lambda admin: admin.incremental_alter_configs([resource]))
        if value is None:
            del account[key]
        else:
            account[key] = value

    def _call(self, request: Callable[[AdminClient], Mapping[Any, Future[Result]]]) -> Result:
        admin = self._new_admin()
        return only(request(admin))

    def _new_admin(self) -> AdminClient:
        """Each call has a new client, since an old one may send it to a node that has been killed."""
        return AdminClient({"bootstrap.servers": self._bootstrap, "log_level": 2})


def stored(offset: int, timestamp_ms: int | None, key: bytes | None, value: bytes | None) -> Stored:
    assert timestamp_ms is not None
    assert key is not None
    return Stored(offset, timestamp_ms, key.decode(), None if value is None else value.decode())
