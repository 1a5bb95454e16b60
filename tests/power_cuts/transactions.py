"""A transactional librdkafka producer that commits and aborts through every power cut, and a read_committed reader."""

import logging
import random
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from tests.clients.confluent import ConfluentKafka
from tests.crashes.load import PRODUCER
from tests.power_cuts.consumer import CONSUMER, POLL_SECS
from tests.power_cuts.history import Found
from tests.power_cuts.producer import LOOK_UPS, SMALL_BYTES
from tests.power_cuts.topics import TRANSACTIONAL, number_in, value_of
from tests.power_cuts.transaction_history import Ending, TransactionAnomaly, TransactionHistory
from tests.support.cluster import Cluster

NAME = "transactional"
CALL_TIMEOUT_SECS = 0.1
MOST_RECORDS, ABORT_SHARE = 6, 0.3
# No restart takes this long, so the coordinator has no reason to abort a transaction by itself.
TRANSACTION_TIMEOUT_MS = 900_000


class Transactions:
    """No transaction holds offsets, since librdkafka's call for those does not time out while the nodes are down."""

    def __init__(self, cluster: Cluster, generator: random.Random) -> None:
        self.history = TransactionHistory()
        self._cluster, self._generator = cluster, generator
        self._errors: list[str] = []
        self._steps = deque[Callable[[], object]]()
        """These are the calls left of the transaction in hand. One that a cut interrupts is made again."""
        self._ends = [0] * TRANSACTIONAL.partitions
        self.replace_producer()

    def replace_producer(self) -> None:
        """The successor has the same transactional id, so the coordinator must end what this one has left open."""
        settings: dict[str, Any] = {"transactional.id": NAME, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        self._producer = Producer({"bootstrap.servers": self._cluster.bootstrap, **PRODUCER, **LOOK_UPS, **settings})
        self._steps = deque([partial(self._producer.init_transactions, CALL_TIMEOUT_SECS)])

    def close(self) -> None:
        self._steps.clear()
        del self._producer

    def run(self, stop: Event) -> None:
        while not stop.is_set() and not self._errors:
            if not self._steps:
                self._plan()
            self._take_step()

    def follow(self, stop: Event) -> None:
        with closing(Consumer({"bootstrap.servers": self._cluster.bootstrap, **CONSUMER})) as consumer:
            consumer.assign([TopicPartition(TRANSACTIONAL.name, *place) for place in enumerate(self._ends)])
            while (messages := consumer.consume(2_000, POLL_SECS)) or not stop.is_set():
                self.history.polled.update(number_in(each.value() or b"") for each in messages if not each.error())

    def compare(self) -> Found:
        """Lets the producer finish its transaction, and then no transaction may be open."""
        self._cluster.wait_for(self._why_unfinished)
        if self._errors:
            return {TransactionAnomaly.PRODUCER_FAILED: self._errors}
        if hanging := self._cluster.hanging_transactions():
            return {TransactionAnomaly.HANGING: hanging}
        fetched = ConfluentKafka().consume(self._cluster.bootstrap, TRANSACTIONAL.name, TRANSACTIONAL.partitions)
        for offset, record in fetched:
            self._ends[record.partition] = offset + 1
        return self.history.compare([number_in(record.value or b"") for _, record in fetched])

    def _why_unfinished(self) -> str | None:
        while self._steps and self._take_step():
            pass
        return f"the transactional producer is stuck in {self._steps[0]}" if self._steps and not self._errors else None

    def _plan(self) -> None:
        producer, choose = self._producer, self._generator
        transaction = self.history.begin(choose.randint(1, MOST_RECORDS))
        self._steps.append(producer.begin_transaction)
        for number in transaction.records:
            value, partition = value_of(number, choose.randint(*SMALL_BYTES)), choose.randrange(len(self._ends))
            self._steps.append(partial(producer.produce, TRANSACTIONAL.name, value, partition=partition))
        self._steps.append(self._flush)
        if choose.random() < ABORT_SHARE:
            self._steps.append(partial(producer.abort_transaction, CALL_TIMEOUT_SECS))
        else:
            self._steps.append(partial(transaction.note, Ending.UNKNOWN))
            self._steps.append(partial(producer.commit_transaction, CALL_TIMEOUT_SECS))
            self._steps.append(partial(transaction.note, Ending.COMMITTED))

    def _flush(self) -> None:
        """An abort would otherwise drop the records before they reach a log."""
        if self._producer.flush(CALL_TIMEOUT_SECS):
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))

    def _take_step(self) -> bool:
        try:
            self._steps[0]()
        except KafkaException as exception:
            if not exception.args[0].retriable():
                logging.exception("the transactional producer has failed")
                self._errors.append(f"{self._steps[0]}: {exception}")
            return False
        self._steps.popleft()
        return True
