"""One idempotent librdkafka producer, which must outlive every power cut."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import cast

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tests.crashes.load import PRODUCER, Partition
from tests.power_cuts.topics import BULK, COMPACTED, LASTING, MAX_UNANSWERED_BYTES, SMALL, Ledger, value_of

# Five of these batches, which a broker may append at once, are still too small to bypass the journal.
BATCHING = {"batch.size": 32 << 10, "batch.num.messages": 50}
LOOK_UPS = {"topic.metadata.refresh.interval.ms": 500, "logger": logging.getLogger("clients")}
SMALL_BYTES, MEDIUM_BYTES, LARGE_BYTES = (20, 400), (15_000, 30_000), (530_000, 900_000)
LARGE_SHARE, TOMBSTONE_SHARE = 0.005, 0.1
COMPACTED_KEYS = 300
MAX_UNANSWERED_RECORDS = 200
PAUSE_SECS = 0.001


class IdempotentProducer:
    def __init__(self, bootstrap: str, ledger: Ledger, generator: random.Random) -> None:
        self.errors: list[str] = []
        self.journaled_bytes = 0
        """This counts the acknowledged bytes of the records that are too small to bypass the journal."""
        self._bootstrap, self._ledger, self._generator = bootstrap, ledger, generator
        self._connect()

    def run(self, stop: Event, medium_per_turn: int) -> None:
        """Sends until it is stopped, and leaves its last records unanswered."""
        choose = self._generator
        while not stop.wait(PAUSE_SECS) and not self.errors:
            with self._noting_fatal_error():
                self._producer.poll(0)
            if len(self._producer) > MAX_UNANSWERED_RECORDS:
                continue
            self._send(choose.choice(SMALL.each_partition()), choose.randint(*SMALL_BYTES))
            size_bytes = None if choose.random() < TOMBSTONE_SHARE else choose.randint(*SMALL_BYTES)
            self._send(choose.choice(COMPACTED.each_partition()), size_bytes, b"%d" % choose.randrange(COMPACTED_KEYS))
            for _ in range(medium_per_turn):
                size_bytes = choose.randint(*(LARGE_BYTES if choose.random() < LARGE_SHARE else MEDIUM_BYTES))
                if self._unanswered_bytes + size_bytes <= MAX_UNANSWERED_BYTES:
                    self._send(choose.choice(BULK.each_partition()), size_bytes)

    def send_to_every_partition(self) -> None:
        for topic in LASTING:
            for partition in topic.each_partition():
                self._send(partition, SMALL_BYTES[0], b"last")

    def why_unanswered(self) -> str | None:
        with self._noting_fatal_error():
            if unanswered := self._producer.flush(1):
                return f"the idempotent producer has {unanswered} unanswered records"
        return None

    def replace(self) -> None:
        """A producer that has failed takes no more records."""
        self.close()
        self.errors = []
        self._connect()

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer

    def _connect(self) -> None:
        self._unanswered_bytes = 0
        self._producer = Producer({"bootstrap.servers": self._bootstrap, **PRODUCER, **BATCHING, **LOOK_UPS})

    def _send(self, partition: Partition, size_bytes: int | None, key: bytes | None = None) -> None:
        """Without a size the record is a tombstone, which has its number in a header."""
        number = self._ledger.new_record(partition, key, is_ordered=True)
        label = value_of(number, size_bytes or 0)
        with self._noting_fatal_error():
            self._producer.produce(
                partition.topic,
                label if size_bytes else None,
                key,
                partition.number,
                on_delivery=partial(self._note_delivery, partition, number, len(label)),
                headers=[] if size_bytes else [("label", label)],
            )
            self._unanswered_bytes += len(label)

    @contextmanager
    def _noting_fatal_error(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self.errors.append(str(error))
        except (SystemError, AttributeError) as error:
            # The client goes on with its callbacks after it has raised a fatal error, and Python then raises either.
            self.errors.append(str(error.__cause__ or error))

    def _note_delivery(
        self, partition: Partition, number: int, size_bytes: int, error: KafkaError | None, message: Message
    ) -> None:
        self._unanswered_bytes -= size_bytes
        if error is None:
            self._ledger.histories[partition].acknowledge(number, cast(int, message.offset()))
            self.journaled_bytes += size_bytes if size_bytes <= MEDIUM_BYTES[1] else 0
        else:
            self.errors.append(f"record {number} for {partition}: {error}")
