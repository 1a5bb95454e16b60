"""One idempotent producer, and a consumer group for each protocol. They have librdkafka's default timeouts."""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from threading import Event
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, Message, Producer

from tests.crashes.history import Outcome, Read, Send
from tests.crashes.load import Partition, number_in, value_of
from tests.faults.copies import GROUP_PROTOCOLS
from tests.faults.load import CONSUMER_FAILURES
from tests.support.logs import run_noting_failure

TOPICS = {"orders": 8, "payments": 4}
PARTITIONS = [Partition(topic, number) for topic, count in TOPICS.items() for number in range(count)]
GROUPS, MEMBERS = GROUP_PROTOCOLS, 2
"""Each group is named after its protocol."""
BACKLOG_RECORDS = 12_000
"""So many records of about 1 kB are written before the first step, so that the moves take time."""
SEND_PAUSE_SECS = 0.005
PRODUCER = {"enable.idempotence": True, "acks": "all"}
CONSUMER = {"auto.offset.reset": "earliest", "check.crcs": True, "auto.commit.interval.ms": 500}


class Load:
    def __init__(self, bootstrap: str) -> None:
        self.sends: dict[Partition, list[Send]] = {partition: [] for partition in PARTITIONS}
        self.polls = {group: {partition: list[Read]() for partition in PARTITIONS} for group in GROUPS}
        self.failures: list[str] = []
        self.step = ""
        """A record's wait counts for the step in which it was sent."""
        self.longest_wait_secs = defaultdict[str, float](float)
        self.stop_writing, self.has_stopped_writing = Event(), Event()
        self._stop_reading = Event()
        self._config: dict[str, Any] = {"bootstrap.servers": bootstrap, "logger": logging.getLogger("clients")}
        self._numbers = itertools.count()
        self._assigned_counts = {group: [0] * MEMBERS for group in GROUPS}
        self._newest_acknowledged = dict.fromkeys(PARTITIONS, -1)

    def mark(self) -> int:
        """Returns a number that is lower than that of every later record."""
        return next(self._numbers)

    def stalled_since(self, mark: int) -> str | None:
        """Names a client that has made no progress since the mark."""
        for partition in PARTITIONS:
            if self._newest_acknowledged[partition] < mark:
                return f"no new record has been acknowledged on {partition}"
            for group, polls in self.polls.items():
                if not polls[partition] or polls[partition][-1].number < mark:
                    return f"the group {group} has had no new record from {partition}"
        return None

    @contextmanager
    def running(self) -> Iterator[None]:
        clients: list[Callable[[], None]] = [self._produce]
        clients += [partial(self._consume, group, member) for group in GROUPS for member in range(MEMBERS)]
        with ThreadPoolExecutor(len(clients)) as threads:
            try:
                for client in clients:
                    threads.submit(run_noting_failure, client, self.failures)
                yield
            finally:
                self.stop_writing.set()
                self._stop_reading.set()

    def _are_groups_stable(self) -> bool:
        return all(all(counts) and sum(counts) == len(PARTITIONS) for counts in self._assigned_counts.values())

    def _produce(self) -> None:
        # No member joins after this, so a record that is polled twice is the cluster's doing.
        while not self._are_groups_stable() and not self.stop_writing.wait(0.1):
            pass
        producer = Producer(self._config | PRODUCER)
        for sent, partition in enumerate(itertools.cycle(PARTITIONS)):
            if self.stop_writing.is_set():
                break
            send = Send(self.mark())
            self.sends[partition].append(send)
            on_delivery = partial(self._note_delivery, partition, send, self.step, time.monotonic())
            producer.produce(
                partition.topic, value_of(send.number), partition=partition.number, on_delivery=on_delivery
            )
            if sent >= BACKLOG_RECORDS:
                producer.poll(0)
                time.sleep(SEND_PAUSE_SECS)
        while producer.flush(0.1) and not self._stop_reading.is_set():
            pass
        self.has_stopped_writing.set()

    def _note_delivery(
        self, partition: Partition, send: Send, step: str, sent_at: float, error: KafkaError | None, message: Message
    ) -> None:
        self.longest_wait_secs[step] = max(self.longest_wait_secs[step], time.monotonic() - sent_at)
        if error is None:
            send.outcome, send.offset = Outcome.ACKNOWLEDGED, message.offset()
            self._newest_acknowledged[partition] = send.number
        else:
            self.failures.append(f"the producer gave up record {send.number}: {error}")

    def _consume(self, group: str, member: int) -> None:
        with closing(Consumer(self._config | CONSUMER | {"group.id": group, "group.protocol": group})) as consumer:
            consumer.subscribe(list(TOPICS))
            while not self._stop_reading.is_set():
                for message in consumer.consume(1_000, 0.1):
                    self._note_poll(group, message)
                self._assigned_counts[group][member] = len(consumer.assignment())

    def _note_poll(self, group: str, message: Message) -> None:
        if (error := message.error()) is None:
            partition = Partition(cast(str, message.topic()), cast(int, message.partition()))
            self.polls[group][partition].append(Read(cast(int, message.offset()), number_in(message.value())))
        elif error.fatal() or error.code() in CONSUMER_FAILURES:
            self.failures.append(f"the group {group}: {error}")
        else:
            logging.warning("the group %s: %s", group, error)
