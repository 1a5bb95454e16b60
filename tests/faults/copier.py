"""A read-process-write program: `python -m tests.faults.copier BOOTSTRAP classic|consumer`.

It copies each record's place and number in a transaction that also holds its group's offsets. It aborts some
transactions and tries their records again, and now and then it kills itself with a transaction open. It prints
`committed NUMBER` with the newest record of each commit, and `alive` while its clients answer.
"""

import faulthandler
import itertools
import logging
import os
import random
import signal
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from tests.crashes.load import number_in
from tests.faults.copies import COPIES, COPY_PARTITIONS, ORDERLY_EXIT, SENT_BACK_EXIT, SILENCE_SECS, Copy, group_of
from tests.faults.load import CLIENT, TOPIC
from tests.support.logs import log_clients_to

GATHER_SECS, CALL_TIMEOUT_SECS, SESSION_SECS = 0.25, 2, 6
ABORT_EVERY, CRASH_SHARE = 5, 0.01
# The coordinator fences a producer whose transaction has timed out, as it may in a long fault or when a clock jumps.
FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
# Once librdkafka 2.16 has dropped the broker that it knew as the group's coordinator, send_offsets_to_transaction never
# returns. It drops one that leaves the metadata, and without this setting also whenever all are down.
PRODUCER = {"metadata.recovery.strategy": "none", "linger.ms": 0}
PROTOCOL_SETTINGS: dict[str, dict[str, Any]] = {
    # A static member's successor need not wait for the session to end.
    "classic": {
        "group.instance.id": "copier",
        "session.timeout.ms": SESSION_SECS * 1_000,
        "heartbeat.interval.ms": 500,
    },
    "consumer": {},
}


def say_alive(_: object = None) -> None:
    # The log then shows where a copier was stuck before it was killed for its silence.
    faulthandler.dump_traceback_later(SILENCE_SECS - 1)
    print("alive", flush=True)


def until_answered(call: Callable[[float], None]) -> None:
    while True:
        try:
            return call(CALL_TIMEOUT_SECS)
        except KafkaException as exception:
            if not exception.args[0].retriable():
                raise
            say_alive()


class Copier:
    def __init__(self, bootstrap: str, protocol: str) -> None:
        self._protocol = protocol
        self._uncopied: list[Message] = []
        self._last_offsets: dict[int, int] = {}
        self._has_missed_session = False
        cast(logging.Logger, CLIENT["logger"]).addFilter(self._notice_missed_session)
        common: dict[str, Any] = {"bootstrap.servers": bootstrap, "client.id": group_of(protocol), **CLIENT}
        self._producer = Producer(common | PRODUCER | {"transactional.id": group_of(protocol)})
        until_answered(self._producer.init_transactions)
        settings = {
            "group.id": group_of(protocol),
            "group.protocol": protocol,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
            # The statistics depend on no broker, so they stop only if librdkafka has deadlocked.
            "statistics.interval.ms": 1_000,
            "stats_cb": say_alive,
        }
        self._consumer = Consumer(common | settings | PROTOCOL_SETTINGS[protocol])
        self._consumer.subscribe(
            [TOPIC], on_assign=self._note_new_session, on_revoke=self._forget, on_lost=self._forget
        )

    def run(self) -> None:
        for turn in itertools.count():
            self._gather()
            try:
                self._write()
                if turn % ABORT_EVERY:
                    self._commit()
                    continue
            except KafkaException as exception:
                if not exception.args[0].txn_requires_abort():
                    raise
                logging.warning("the %s copier must abort: %s", self._protocol, exception)
            until_answered(self._producer.abort_transaction)

    def _gather(self) -> None:
        deadline = time.monotonic() + GATHER_SECS
        while time.monotonic() < deadline or not self._uncopied:
            if (message := self._consumer.poll(GATHER_SECS / 5)) is None:
                continue
            if (error := message.error()) is None:
                self._end_if_sent_back(message)
                self._uncopied.append(message)
            elif self._has_missed_session and "Static consumer fenced" in error.str():
                # librdkafka forgets its member id when its session times out, and joins again only at the next poll.
                # By Kafka's rules, a request with the instance id and without that member id is fenced meanwhile.
                raise KafkaException(KafkaError(KafkaError._FENCED, error.str()))
            elif error.fatal() or error.code() in (KafkaError._FATAL, KafkaError._BAD_MSG):
                raise KafkaException(error)
            else:
                logging.warning("the %s copier: %s", self._protocol, error)

    def _end_if_sent_back(self, message: Message) -> None:
        """When a partition returns to an earlier leader, librdkafka 2.16 takes the leader epoch from a fetch response
        that was delayed all that time. It then finds its position beyond that epoch's end, and seeks back in silence.
        """
        partition, offset = cast(int, message.partition()), cast(int, message.offset())
        if offset <= self._last_offsets.get(partition, -1):
            logging.warning("the %s copier was sent back to %d on partition %d", self._protocol, offset, partition)
            os._exit(SENT_BACK_EXIT)
        self._last_offsets[partition] = offset

    def _notice_missed_session(self, record: logging.LogRecord) -> bool:
        """Only its log says that librdkafka has given up its session."""
        self._has_missed_session |= record.getMessage().startswith("SESSTMOUT")
        return True

    def _note_new_session(self, _: Consumer, __: Sequence[TopicPartition]) -> None:
        self._has_missed_session = False

    def _forget(self, _: Consumer, partitions: Sequence[TopicPartition]) -> None:
        """Drops the records of revoked partitions, which their next owner reads again from the committed offsets."""
        taken = {each.partition for each in partitions}
        self._uncopied = [message for message in self._uncopied if message.partition() not in taken]
        for partition in taken:
            self._last_offsets.pop(partition, None)

    def _write(self) -> None:
        self._producer.begin_transaction()
        offsets = {}
        for message in self._uncopied:
            partition, offset = cast(int, message.partition()), cast(int, message.offset())
            copy = Copy(self._protocol, partition, offset, number_in(message.value()))
            self._producer.produce(COPIES, copy.encode(), partition=partition % len(COPY_PARTITIONS))
            offsets[partition] = TopicPartition(TOPIC, partition, offset + 1)
        member = self._consumer.consumer_group_metadata()
        until_answered(partial(self._producer.send_offsets_to_transaction, list(offsets.values()), member))
        # An abort would otherwise drop the records before they reach a log.
        while self._producer.flush(CALL_TIMEOUT_SECS):
            say_alive()
        if random.random() < CRASH_SHARE:
            os.kill(os.getpid(), signal.SIGKILL)

    def _commit(self) -> None:
        until_answered(self._producer.commit_transaction)
        print("committed", max(number_in(message.value()) for message in self._uncopied), flush=True)
        self._uncopied.clear()


def main() -> None:
    log_clients_to(logging.StreamHandler())
    try:
        Copier(*sys.argv[1:]).run()
    except KafkaException as exception:
        error = exception.args[0]
        logging.warning("the %s copier ends: %s", sys.argv[2], error)
        # librdkafka skips a damaged batch, so a successor must read it again. Freeing a client may hang.
        os._exit(ORDERLY_EXIT if error.code() in (*FENCED, KafkaError._BAD_MSG) else 1)


if __name__ == "__main__":
    main()
