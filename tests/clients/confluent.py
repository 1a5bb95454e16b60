"""confluent-kafka for Python, on a current librdkafka."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, TypeVar, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicCollection, TopicPartition
from confluent_kafka import admin as confluent

from tests.clients.interface import (
    FETCH_WAIT_MS,
    TIMEOUT_SECS,
    ClientError,
    Description,
    Fetched,
    Header,
    Listed,
    NewTopic,
    Position,
    Record,
)

Result = TypeVar("Result")


def only(futures: Mapping[Any, Future[Result]]) -> Result:
    """Returns the result of an admin call that named one resource."""
    [future] = futures.values()
    return future.result(TIMEOUT_SECS)


class ConfluentKafka:
    def __init__(self, isolation_level: str = "read_committed", login: Mapping[str, str] | None = None) -> None:
        """Only consumers take `login`, which has librdkafka's keys."""
        self._consumer_config = {"isolation.level": isolation_level, **(login or {})}

    def produce(self, address: str, topic: str, records: Sequence[Record], codec: str = "none") -> None:
        producer = Producer({"bootstrap.servers": address, "compression.type": codec})
        outcomes: list[KafkaError | None] = []
        for record in records:
            producer.produce(
                topic,
                record.value,
                record.key,
                record.partition,
                timestamp=record.timestamp_ms or 0,
                headers=list(record.headers),
                on_delivery=lambda error, _: outcomes.append(error),
            )
        if unanswered := producer.flush(TIMEOUT_SECS):
            raise TimeoutError(f"{unanswered} records were not acknowledged")
        for error in filter(None, outcomes):
            raise _client_error(error)

    def consume(self, address: str, topic: str, partitions: int, start_offset: int = 0) -> list[Fetched]:
        fetched = []
        unfinished = set(range(partitions))
        with _consumer(address, self._consumer_config) as consumer:
            consumer.assign([TopicPartition(topic, partition, start_offset) for partition in unfinished])
            while unfinished:
                message = consumer.poll(TIMEOUT_SECS)
                if message is None:
                    raise TimeoutError(f"partitions {unfinished} never reached their end")
                error = message.error()
                if error is None:
                    fetched.append(_fetched(message))
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(cast(int, message.partition()))
                else:
                    raise _client_error(error)
        return fetched

    def offsets_for_times(self, address: str, topic: str, timestamps_ms: Sequence[int]) -> list[int | None]:
        with _consumer(address, self._consumer_config) as consumer:
            found = [consumer.offsets_for_times([TopicPartition(topic, 0, t)], TIMEOUT_SECS) for t in timestamps_ms]
        return [answer.offset if answer.offset >= 0 else None for [answer] in found]

    def create_topic(self, address: str, topic: NewTopic, validate_only: bool = False) -> None:
        request = confluent.NewTopic(topic.name, topic.partitions, topic.replication_factor, config=dict(topic.config))
        with _admin(address) as admin:
            admin.create_topics([request], validate_only=validate_only)[topic.name].result(TIMEOUT_SECS)

    def delete_topic(self, address: str, topic: str) -> None:
        with _admin(address) as admin:
            admin.delete_topics([topic])[topic].result(TIMEOUT_SECS)

    def list_topics(self, address: str) -> set[str]:
        with _admin(address) as admin:
            return set(admin.list_topics(timeout=TIMEOUT_SECS).topics)

    def describe_topic(self, address: str, topic: str) -> Description:
        with _admin(address) as admin:
            found = admin.describe_topics(TopicCollection([topic]))[topic].result(TIMEOUT_SECS)
        return Description(str(found.topic_id), len(found.partitions))

    def list_offsets(self, address: str, topic: str, timestamps_ms: Sequence[int]) -> list[Listed]:
        partition = TopicPartition(topic, 0)
        with _admin(address) as admin:
            found = [admin.list_offsets({partition: _spec(t)})[partition].result(TIMEOUT_SECS) for t in timestamps_ms]
        return [Listed(answer.offset, answer.timestamp) for answer in found]


def _consumer(address: str, more: Mapping[str, str]) -> closing[Consumer]:
    config: dict[str, Any] = {
        "bootstrap.servers": address,
        # The library insists on a group, even for a consumer that is assigned its partitions and commits nothing.
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "check.crcs": True,
        "fetch.wait.max.ms": FETCH_WAIT_MS,
        **more,
    }
    return closing(Consumer(config))


@contextmanager
def _admin(address: str) -> Iterator[confluent.AdminClient]:
    try:
        yield confluent.AdminClient({"bootstrap.servers": address})
    except KafkaException as exception:
        raise _client_error(exception.args[0]) from exception


def _client_error(error: KafkaError) -> ClientError:
    return ClientError(error.code(), error.str())


def _fetched(message: Message) -> Fetched:
    headers = tuple(cast(list[Header], message.headers() or []))
    _, timestamp_ms = message.timestamp()
    record = Record(cast(int, message.partition()), message.key(), message.value(), headers, timestamp_ms)
    return Fetched(cast(int, message.offset()), record)


def _spec(timestamp_ms: int) -> confluent.OffsetSpec:
    special: dict[int, confluent.OffsetSpec] = {
        Position.LATEST: confluent.OffsetSpec.latest(),
        Position.EARLIEST: confluent.OffsetSpec.earliest(),
        Position.MAX_TIMESTAMP: confluent.OffsetSpec.max_timestamp(),
    }
    return special[timestamp_ms] if timestamp_ms in special else confluent.OffsetSpec.for_timestamp(timestamp_ms)
