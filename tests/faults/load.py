"""Clients that work through every fault, each on a thread, and note all that they send and see."""

import ctypes
import itertools
import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce
from pathlib import Path
from threading import Event
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from tests.clients.confluent import ConfluentKafka
from tests.crashes.history import Outcome, Read, Send
from tests.crashes.load import number_in, value_of
from tests.faults.copies import GROUP_PROTOCOLS, Supervisor
from tests.support.batches import batch_of
from tests.support.logs import run_noting_failure
from tests.support.wire import NOT_ENOUGH_REPLICAS, Connection

TOPIC = "faults"
PARTITIONS = range(6)
OFFSETS_TOPIC, OFFSETS_PARTITIONS = "__consumer_offsets", range(3)
SEND_PAUSE_SECS, PROBE_PAUSE_SECS = 0.06, 0.25
RECORDS_PER_SEND = 2
BYTES_PER_SEC = 100_000
"""The clients add at most about this much to each node's disk."""
MAX_WAITING_RECORDS = 2_000
PROBE_TIMEOUT_SECS = 2
DEADLOCK_SECS = 15
# The short-lived kind of producer keeps asking for new producer ids.
PRODUCER_LIFETIMES_SECS = (float("inf"), 5)

CLIENT = {
    "reconnect.backoff.ms": 50,
    "reconnect.backoff.max.ms": 300,
    "retry.backoff.max.ms": 300,
    "topic.metadata.refresh.interval.ms": 1_000,
    "socket.connection.setup.timeout.ms": 3_000,
    "logger": logging.getLogger("clients"),
}
# A record that timed out would start a new epoch, under which the client itself may double others.
PRODUCER = {"enable.idempotence": True, "acks": "all", "message.timeout.ms": 0, "linger.ms": 0}
CONSUMER = {"auto.offset.reset": "error", "check.crcs": True, "auto.commit.interval.ms": 500}
CONSUMERS: dict[str, dict[str, int]] = {"usual": {}, "tiny-fetches": {"max.partition.fetch.bytes": 1}}
# These mean that the log has lost what the consumer had read, or is corrupt. A consumer recovers from other errors.
CONSUMER_FAILURES = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION, KafkaError._BAD_MSG)


def read_logs(bootstrap: str, topic: str, partitions: int) -> list[list[Read]]:
    logs: list[list[Read]] = [[] for _ in range(partitions)]
    for fetched in ConfluentKafka().consume(bootstrap, topic, partitions):
        logs[fetched.record.partition].append(Read(fetched.offset, number_in(fetched.record.value)))
    return logs


def offsets_partition_of(group: str) -> int:
    """Kafka places a group by the absolute value of Java's hash of its name."""
    java_hash = reduce(lambda hashed, letter: 31 * hashed + ord(letter), group, 0)
    return abs(ctypes.c_int32(java_hash).value) % len(OFFSETS_PARTITIONS)


class Load:
    def __init__(self, bootstrap: str, directory: Path) -> None:
        """The copiers log into the directory."""
        self.copiers = [Supervisor(bootstrap, protocol, directory) for protocol in GROUP_PROTOCOLS]
        self.sends: list[list[Send]] = [[] for _ in PARTITIONS]
        self.polls: dict[str, list[list[Read]]] = {name: [[] for _ in PARTITIONS] for name in CONSUMERS}
        self.commits: dict[str, int] = {}
        """Each acknowledged commit has a group to itself, so that no later commit hides its loss."""
        self.failures: list[str] = []
        """These are the clients' errors that no fault should cause."""
        self.deadlocks = 0
        self.is_damage_expected = False
        """While this is set, a consumer that gets a batch with a bad checksum reads it again."""
        self.stop_writing, self.stop_reading = Event(), Event()
        self._config: dict[str, Any] = {"bootstrap.servers": bootstrap, **CLIENT}
        self._numbers = itertools.count()
        self._newest_acknowledged = [[-1 for _ in PARTITIONS] for _ in PRODUCER_LIFETIMES_SECS]
        self._newest_polled = {name: [-1 for _ in PARTITIONS] for name in CONSUMERS}
        self._newest_committed = [-1 for _ in OFFSETS_PARTITIONS]
        self._writers: list[Future[None]] = []

    def mark(self) -> int:
        """Returns a number that is lower than that of every later record and commit."""
        return next(self._numbers)

    def stalled_since(self, mark: int) -> str | None:
        """Names a client that has made no progress since the mark."""
        for partition in PARTITIONS:
            for kind, newest in enumerate(self._newest_acknowledged):
                if newest[partition] < mark:
                    return f"producer {kind} has had no new record acknowledged on partition {partition}"
            for name, newest in self._newest_polled.items():
                if newest[partition] < mark:
                    return f"the consumer {name} has had no new record from partition {partition}"
        for copier in self.copiers:
            if copier.newest_copied < mark:
                return f"the {copier.protocol} copier has committed no new record"
        return "no new offset has been committed" if max(self._newest_committed) < mark else None

    def stalled_coordinator_since(self, mark: int) -> str | None:
        for partition, newest in enumerate(self._newest_committed):
            if newest < mark:
                return f"no new offset has been committed to {OFFSETS_TOPIC}-{partition}"
        return None

    def write_once(self, address: str, topic: str, partition: int, history: list[Send]) -> bool:
        """Sends a new record to one node, leader or not, and returns whether it was acknowledged."""
        with suppress(OSError), Connection(address, PROBE_TIMEOUT_SECS) as connection:
            number = self.mark()
            history.append(send := Send(number, producer=number))
            answer = connection.produce(topic, {partition: batch_of(value_of(number))})[partition]
            if not answer.error:
                send.outcome, send.offset = Outcome.ACKNOWLEDGED, answer.offset
                return True
            # Any other error may come after the append, even "not the leader".
            if answer.error == NOT_ENOUGH_REPLICAS:
                send.outcome = Outcome.FAILED
        return False

    def newest_acknowledged(self) -> dict[int, Send]:
        """Returns an acknowledged record at or near the end of each partition."""
        return {
            partition: next(send for send in reversed(sends) if send.offset is not None)
            for partition, sends in enumerate(self.sends)
        }

    def has_finished_writing(self) -> bool:
        return all(writer.done() for writer in self._writers)

    @contextmanager
    def running(self, addresses: Iterable[str]) -> Iterator[None]:
        writers: list[Callable[[], None]] = [
            partial(self._produce, kind) for kind in range(len(PRODUCER_LIFETIMES_SECS))
        ]
        writers += [partial(write, address) for address in addresses for write in (self._probe, self._commit)]
        with ThreadPoolExecutor(len(writers) + len(CONSUMERS) + len(self.copiers)) as threads:
            try:
                self._writers = [threads.submit(run_noting_failure, writer, self.failures) for writer in writers]
                for name in CONSUMERS:
                    threads.submit(run_noting_failure, partial(self._consume, name), self.failures)
                for copier in self.copiers:
                    threads.submit(run_noting_failure, partial(copier.run, self.stop_reading), self.failures)
                yield
            finally:
                self.stop_writing.set()
                self.stop_reading.set()

    def _produce(self, kind: int) -> None:
        while not self.stop_writing.is_set():
            producer, identity = Producer(self._config | PRODUCER), self.mark()
            replace_at = time.monotonic() + PRODUCER_LIFETIMES_SECS[kind]
            while time.monotonic() < replace_at and not self.stop_writing.wait(SEND_PAUSE_SECS):
                producer.poll(0)
                partition = random.choice(PARTITIONS)
                for _ in range(RECORDS_PER_SEND if len(producer) < MAX_WAITING_RECORDS else 0):
                    send = Send(self.mark(), producer=identity)
                    self.sends[partition].append(send)
                    on_delivery = partial(self._note_delivery, kind, partition, send)
                    producer.produce(TOPIC, value_of(send.number), partition=partition, on_delivery=on_delivery)
            while producer.flush(0.1) and not self.stop_reading.is_set():
                pass

    def _note_delivery(self, kind: int, partition: int, send: Send, error: KafkaError | None, message: Message) -> None:
        if error is None:
            send.outcome, send.offset = Outcome.ACKNOWLEDGED, message.offset()
            self._newest_acknowledged[kind][partition] = send.number
        else:
            self.failures.append(f"an idempotent producer gave up record {send.number}: {error}")

    def _probe(self, address: str) -> None:
        """Writes to one node, leader or not, and never retries: so former leaders are tried, and some sends fail."""
        while not self.stop_writing.wait(PROBE_PAUSE_SECS):
            partition = random.choice(PARTITIONS)
            self.write_once(address, TOPIC, partition, self.sends[partition])

    def _commit(self, address: str) -> None:
        """Commits offsets to one node, whether it is the coordinator or not."""
        while not self.stop_writing.wait(PROBE_PAUSE_SECS):
            with suppress(OSError), Connection(address, PROBE_TIMEOUT_SECS) as connection:
                number = self.mark()
                if not connection.commit(group := f"commit-{number}", TOPIC, number):
                    self.commits[group] = self._newest_committed[offsets_partition_of(group)] = number

    def _consume(self, name: str) -> None:
        while reason := self._consume_until_replaced(name):
            logging.warning("the consumer %s %s, so a new one takes its place", name, reason)

    def _consume_until_replaced(self, name: str) -> str | None:
        """Returns why a new consumer must go on from the last record polled, or None once told to stop.

        librdkafka 2.16 can deadlock when a broker leaves the metadata during an OffsetForLeaderEpoch. Its statistics,
        which depend on no broker, then stop coming.
        """
        statistics_times = [time.monotonic()]
        statistics = {"statistics.interval.ms": 1_000, "stats_cb": lambda _: statistics_times.append(time.monotonic())}
        consumer = Consumer(self._config | CONSUMER | CONSUMERS[name] | statistics | {"group.id": name})
        offsets = [polls[-1].offset + 1 if polls else 0 for polls in self.polls[name]]
        with ExitStack() as cleanup:
            cleanup.callback(consumer.close)
            consumer.assign([TopicPartition(TOPIC, partition, offsets[partition]) for partition in PARTITIONS])
            while not self.stop_reading.is_set():
                if time.monotonic() - statistics_times[-1] > DEADLOCK_SECS:
                    # Closing or freeing a deadlocked consumer would hang.
                    cleanup.pop_all()
                    ctypes.pythonapi.Py_IncRef(ctypes.py_object(consumer))
                    self.deadlocks += 1
                    return "has deadlocked"
                for message in consumer.consume(1_000, 0.1):
                    # librdkafka skips a damaged batch and goes on with the next.
                    if self.is_damage_expected and (error := message.error()) and error.code() == KafkaError._BAD_MSG:
                        return "was given a damaged batch"
                    self._note_poll(name, message)
        return None

    def _note_poll(self, name: str, message: Message) -> None:
        partition = cast(int, message.partition())
        if (error := message.error()) is None:
            read = Read(cast(int, message.offset()), number_in(message.value()))
            self.polls[name][partition].append(read)
            self._newest_polled[name][partition] = read.number
        elif error.code() in CONSUMER_FAILURES:
            self.failures.append(f"the consumer {name}, on partition {partition}: {error}")
        else:
            logging.warning("the consumer %s: %s", name, error)
