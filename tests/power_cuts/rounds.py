"""Loads the nodes, cuts their power, starts them again, and compares all that they hold with what clients were told."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from threading import Event

from tests.crashes.load import Partition
from tests.power_cuts.consumer import Reader
from tests.power_cuts.history import CutAnomaly, Found
from tests.power_cuts.machines import FREE_BYTES, Machines
from tests.power_cuts.producer import IdempotentProducer
from tests.power_cuts.requests import CLIENTS, COUNTED, Requests
from tests.power_cuts.topics import GROUPS, LASTING, REMADE, SMALL, TRANSACTIONAL, Ledger
from tests.power_cuts.transaction_history import Ending
from tests.power_cuts.transactions import Transactions
from tests.support.checks import MeasurementError
from tests.support.journal import DISK_SHARE, journal_files
from tests.support.logs import log_step
from tests.support.wire import EARLIEST, LATEST

# Every so many cuts are of each kind, and the first three already have one of each.
FLOOD_EVERY, REPLAY_CUT_EVERY, NEW_CORES_EVERY, NEW_PRODUCER_EVERY = 5, 4, 3, 2
MOST_FLOOD_BYTES = 3 * DISK_SHARE * FREE_BYTES
# The longest load outlasts the second for which a broker may keep records from their segments.
LOAD_SECS = (0.05, 1.3)
LONGEST_REPLAY_DELAY_SECS = 0.1
CORES = (1, 2, 3, 4)
REUSED, IN_REPLAY = "cuts of a journal that had been reused", "further cuts during replay"
COMPACTED_LOGS, SHORTENED_LOGS = "logs found compacted", "logs found shortened by retention"
ENDED = {Ending.COMMITTED: "transactions committed", Ending.ABORTED: "transactions aborted"}
REQUIRED_COUNTS = (REUSED, IN_REPLAY, COMPACTED_LOGS, SHORTENED_LOGS, *ENDED.values(), *COUNTED)
"""A long run in which one of these is 0 has not tested what it should."""


class Rounds:
    def __init__(self, machines: Machines, seed: int, has_transactions: bool) -> None:
        """A run that is meant to lose records has no transactions, since a lost marker would only hold it up."""
        self.counts = Counter[str]()
        self.found: Found = defaultdict(list)
        self._machines, self._cluster, self._ledger = machines, machines.cluster, Ledger()
        # The clients draw as many numbers as their speed allows, which must not shift the cuts.
        self._cuts, self._clients = random.Random(seed), random.Random(seed + 1)
        self._producer = IdempotentProducer(self._cluster.bootstrap, self._ledger, self._clients)
        self._reader: Reader | None = None
        self._transactions = Transactions(self._cluster, self._clients) if has_transactions else None

    def close(self) -> None:
        self._producer.close()
        if self._transactions:
            self._transactions.close()
        self._close_reader()

    def prepare(self) -> None:
        with self._cluster.connect(1) as connection:
            for topic in (*LASTING, TRANSACTIONAL):
                topic.create(connection, list(self._cluster.nodes))
        self._cluster.wait_for(self._why_no_coordinator)
        self._compare()

    def cut(self, number: int) -> None:
        is_flood = number % FLOOD_EVERY == 2
        load_secs = LOAD_SECS[0] + self._cuts.random() ** 2 * (LOAD_SECS[1] - LOAD_SECS[0])
        with self._loaded(medium_per_turn=8 if is_flood else self._cuts.choice([0, 1, 1])):
            if is_flood:
                self._await_reuse()
            time.sleep(load_secs)
            log_step(f"cut {number}, before record {next(self._ledger.numbers)}")
            self._machines.cut_power()
        if self._transactions and number % NEW_PRODUCER_EVERY == 0:
            self._transactions.replace_producer()
        self._start_again(number)
        self._compare()

    def restart_cleanly(self) -> None:
        """After a clean stop the segments alone must hold everything."""
        log_step("stopping cleanly, and starting again")
        self._close_reader()
        for broker in self._cluster.nodes.values():
            broker.stop()
            if left := journal_files(broker.data_dir):
                raise MeasurementError(f"a clean stop has left {left[0]}")
        self._cluster.start(self._cluster.nodes)
        self._compare()

    def _await_reuse(self) -> None:
        """Times out only on silence, since a debug build on a busy machine is slow to fill its journal."""
        most_bytes = self._producer.journaled_bytes + MOST_FLOOD_BYTES
        while (so_far := self._producer.journaled_bytes) < most_bytes and not self._producer.errors:
            if self._machines.has_reused_journal():
                self.counts[REUSED] += 1
                return
            self._cluster.wait_for(partial(self._why_no_progress, so_far))

    def _why_no_progress(self, journaled_bytes: int) -> str | None:
        is_stalled = self._producer.journaled_bytes == journaled_bytes and not self._producer.errors
        return "the idempotent producer has had no further record acknowledged" if is_stalled else None

    def _start_again(self, number: int) -> None:
        if number % NEW_CORES_EVERY == 0:
            log_step(f"  changing to {(cores := self._cuts.choice(CORES))} cores")
            self._machines.set_cores(cores)
        if number % REPLAY_CUT_EVERY == 2:
            for _ in range(self._cuts.randint(1, 2)):
                delay_secs = self._cuts.random() ** 3 * LONGEST_REPLAY_DELAY_SECS
                log_step(f"  starting, and cutting again {delay_secs * 1000:.1f} ms into the replay")
                self.counts[IN_REPLAY] += self._machines.start_and_cut_power(self._cuts, delay_secs)
        self._cluster.start(self._cluster.nodes)

    @contextmanager
    def _loaded(self, medium_per_turn: int) -> Iterator[None]:
        assert self._reader is not None
        stop = Event()
        with ExitStack() as stack:
            clients = {step: stack.enter_context(closing(self._new_client())) for step in CLIENTS}
            threads = stack.enter_context(ThreadPoolExecutor(len(clients) + 4))
            stack.callback(stop.set)
            running = [
                threads.submit(self._producer.run, stop, medium_per_turn),
                threads.submit(self._reader.follow, self._ledger, stop),
                *(threads.submit(client.repeat, step, CLIENTS[step], stop) for step, client in clients.items()),
            ]
            if self._transactions:
                running += [threads.submit(work, stop) for work in (self._transactions.run, self._transactions.follow)]
            yield
        for thread in running:
            thread.result()
        for client in clients.values():
            self.counts.update(client.counts)
        self._close_reader()

    def _compare(self) -> None:
        """No client writes meanwhile, except for one last record in each partition."""
        self._cluster.wait_for(self._cluster.why_unhealthy)
        self._compare_commits()
        self._compare_and_restore_remade_topic()
        self._carry_on_producing()
        self._compare_transactions()
        ends = self._offsets(LATEST)
        self._reader = Reader(self._cluster.bootstrap)
        logs = self._reader.read_back(self._offsets(EARLIEST), ends)
        starts = self._offsets(EARLIEST)
        self._note(CutAnomaly.CONSUMER_FAILED, self._reader.errors)
        for partition, log in logs.items():
            history, start = self._ledger.histories[partition], starts[partition]
            for anomaly, cases in history.compare(start, log).items():
                where = f"{partition.topic}-{partition.number}, from offset {start} to {ends[partition]}"
                self._note(anomaly, [f"{where}: {case}" for case in cases])
            self.counts["acknowledged records compared"] += len(history.acknowledged)
            self.counts["polled records compared"] += len(history.polled)
            self.counts[COMPACTED_LOGS] += history.is_compacted and len(log) < ends[partition]
            self.counts[SHORTENED_LOGS] += bool(history.retained_bytes) and start > history.deletable_below
            history.go_on_from(start, log)

    def _offsets(self, timestamp: int) -> dict[Partition, int]:
        return {
            Partition(topic.name, number): offset
            for topic in (*LASTING, REMADE)
            for number, offset in self._cluster.listed_offsets(topic.name, range(topic.partitions), timestamp).items()
        }

    def _compare_commits(self) -> None:
        for group, commits in self._ledger.commits.items():
            fetched = self._cluster.committed_offset(group, SMALL.name, 0)
            if not commits.allows(fetched):
                self._note(CutAnomaly.COMMIT_LOST, [f"{group} has {fetched}, after {commits}"])
            commits.confirm(fetched)

    def _compare_transactions(self) -> None:
        if self._transactions:
            for anomaly, cases in self._transactions.compare().items():
                self._note(anomaly, list(cases))
            for ending, subject in ENDED.items():
                self.counts[subject] = self._transactions.history.count(ending)

    def _compare_and_restore_remade_topic(self) -> None:
        exists = (REMADE.name, 0) in self._cluster.partitions()
        if self._ledger.has_remade_topic not in (None, exists):
            self._note(CutAnomaly.UNDELETED if exists else CutAnomaly.TOPIC_LOST, [f"the topic {REMADE.name}"])
        self._ledger.has_remade_topic = exists
        with closing(self._new_client()) as client:
            if not exists:
                client.create_remade_topic()
            self._cluster.wait_for(lambda: None if client.write_to_remade_topic() else f"{REMADE.name} takes no writes")

    def _carry_on_producing(self) -> None:
        self._producer.send_to_every_partition()
        self._cluster.wait_for(self._producer.why_unanswered)
        if self._producer.errors:
            self._note(CutAnomaly.PRODUCER_FAILED, self._producer.errors)
            self._producer.replace()
            self._producer.send_to_every_partition()
            self._cluster.wait_for(self._producer.why_unanswered)

    def _why_no_coordinator(self) -> str | None:
        try:
            with self._cluster.connect(1) as connection:
                connection.find_coordinator(GROUPS[0])
        except MeasurementError as error:
            return str(error)
        return None

    def _new_client(self) -> Requests:
        return Requests(self._cluster, self._ledger, self._clients)

    def _close_reader(self) -> None:
        if self._reader:
            self._note(CutAnomaly.CONSUMER_FAILED, self._reader.errors)
            self._reader.close()
            self._reader = None

    def _note(self, anomaly: str, cases: list[str]) -> None:
        """Takes the cases out of their list, so that none is noted twice."""
        if cases:
            self.found[anomaly] += cases
            cases.clear()
