"""Checks that compaction, segment rolls and DeleteRecords cost in proportion to their size.

compaction       one million distinct keys, of which every second one is written twice
rolls            400 rolls of one partition, each with its recovery point
delete-segments  one DeleteRecords that removes 400 segments of one partition
delete-records   DeleteRecords on 100 partitions, five times

Each runs on a new broker at that size, and on another at ten times that size. There it may cost 15 times the broker's
CPU time and 15 times the bytes written, and take 150 MB of memory. Work that follows a reply counts too. Takes three or
four minutes and 1 GB of $TMPDIR, and needs a quiet machine.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tests.support.batches import MIB, NumberedKeys, batch_of
from tests.support.brokers import Broker, first_and_last_cpu, free_port, logwheel, running
from tests.support.checks import (
    Finding,
    MeasurementError,
    argument_parser,
    parse_with_names,
    positive_count,
    print_findings,
    print_table,
    progress,
)
from tests.support.memory import peak_bytes
from tests.support.metrics import metrics_page
from tests.support.segments import stored_batches
from tests.support.wire import Connection
from tests.timed.topic_cost import await_idle

TOPIC = "measured"
NODE = 1
SIZE_FACTOR = 10
MOST_TIMES = 15
MOST_MEGABYTES = 150
KEYS_PER_BATCH = 1_000
DELETIONS = 5
IDLE_WINDOW_SECS = 1.5
"""This is longer than a record stays in the journal alone, so writing it to its segment counts as part of the work."""
POLL_INTERVAL_SECS = 0.5
ROLL_TIMEOUT_SECS = 30
COMPACTION_TIMEOUT_SECS = 300
HOUR_MS = 3_600_000


class Cost(NamedTuple):
    cpu_secs: float
    written_bytes: int
    elapsed_secs: float


class TestBed(NamedTuple):
    broker: Broker
    connection: Connection
    metrics_port: int

    def written_bytes(self) -> int:
        """Returns the broker's own count. The kernel's includes the file system's blocks, which vary between runs."""
        page = metrics_page(self.metrics_port)
        return sum(map(int, re.findall(r'logwheel_file_bytes_total{.*path="(?:ring_write|pwritev)".*} (\d+)', page)))

    def cost_of(self, work: Callable[[], None]) -> Cost:
        await_idle(self.broker, IDLE_WINDOW_SECS)
        written_before, cpu_before, start = self.written_bytes(), self.broker.cpu_secs(), time.monotonic()
        work()
        elapsed_secs = time.monotonic() - start
        cpu_secs = await_idle(self.broker, IDLE_WINDOW_SECS) - cpu_before
        if not (written_bytes := self.written_bytes() - written_before):
            raise MeasurementError("the broker has counted no writes")
        return Cost(cpu_secs, written_bytes, elapsed_secs)


class Check(NamedTuple):
    size: int
    unit: str
    measure: Callable[[TestBed, int], Cost]
    properties: tuple[str, ...] = ()


def await_records(broker: Broker, count: int) -> None:
    deadline = time.monotonic() + COMPACTION_TIMEOUT_SECS
    while time.monotonic() < deadline:
        # Compaction may delete a segment between its being listed and opened.
        with suppress(FileNotFoundError):
            if sum(batch.records for batch in stored_batches(broker.partition_dir(TOPIC, 0))) == count:
                return
        time.sleep(POLL_INTERVAL_SECS)
    raise MeasurementError(f"compaction had not left exactly {count:,} records after {COMPACTION_TIMEOUT_SECS} s")


def measure_compaction(bed: TestBed, keys: int) -> Cost:
    config = {"segment.bytes": str(4 * MIB)}
    bed.connection.create_placed_topic(TOPIC, [[NODE]], config)
    batches = keys // KEYS_PER_BATCH
    # The second round changes every segment of the first.
    for step in (1, 2):
        numbered = NumberedKeys(range(0, KEYS_PER_BATCH, step))
        for number in range(batches):
            bed.connection.store(TOPIC, {0: numbered.batch(number)})

    def compact() -> None:
        # The short lag also rolls the active segment, so that every record is compacted.
        bed.connection.replace_topic_config(TOPIC, config | {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
        await_records(bed.broker, batches * KEYS_PER_BATCH)

    return bed.cost_of(compact)


def roll(bed: TestBed, rolls: int) -> None:
    start_ms = int(time.time() * 1000) - HOUR_MS
    for number in range(rolls + 1):
        bed.connection.store(TOPIC, {0: batch_of(b"x", timestamp_ms=start_ms + 2 * number)})
    # A segment's file may be made after its first record has been acknowledged from the journal.
    deadline = time.monotonic() + ROLL_TIMEOUT_SECS
    while (segments := count_segments(bed.broker)) != rolls + 1:
        if time.monotonic() > deadline:
            raise MeasurementError(f"{rolls} rolls left {segments} segments")
        time.sleep(POLL_INTERVAL_SECS)


def count_segments(broker: Broker) -> int:
    return len(list(broker.partition_dir(TOPIC, 0).glob("*.log")))


def measure_rolls(bed: TestBed, rolls: int) -> Cost:
    # Each produce waits for a sync, and so for the last roll's recovery point. Otherwise many rolls would share one.
    bed.connection.create_placed_topic(TOPIC, [[NODE]], {"segment.ms": "1", "flush.messages": "1"})
    return bed.cost_of(partial(roll, bed, rolls))


def measure_deleting_segments(bed: TestBed, segments: int) -> Cost:
    bed.connection.create_placed_topic(TOPIC, [[NODE]], {"segment.ms": "1"})
    roll(bed, segments)
    # This writes the recovery point that the last rolls may still lack, which would otherwise be measured.
    bed.connection.delete_records(TOPIC, {0: 0})
    cost = bed.cost_of(partial(bed.connection.delete_records, TOPIC, {0: segments}))
    if count_segments(bed.broker) != 1:
        raise MeasurementError("DeleteRecords has left segments behind")
    return cost


def measure_deleting_records(bed: TestBed, partitions: int) -> Cost:
    bed.connection.create_topic(TOPIC, partitions)
    costs = []
    for end_offset in range(1, DELETIONS + 1):
        bed.connection.store(TOPIC, dict.fromkeys(range(partitions), batch_of(b"x")))
        offsets = dict.fromkeys(range(partitions), end_offset)
        costs.append(bed.cost_of(partial(bed.connection.delete_records, TOPIC, offsets)))
    return Cost(*map(sum, zip(*costs, strict=True)))


CHECKS = {
    "compaction": Check(1_000_000, "keys", measure_compaction, ("log.cleaner.backoff.ms=200",)),
    "rolls": Check(400, "rolls", measure_rolls),
    "delete-segments": Check(400, "segments", measure_deleting_segments),
    "delete-records": Check(100, "partitions", measure_deleting_records),
}


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--shrink",
        type=positive_count,
        default=1,
        metavar="N",
        help="divides every size by N, at most 100; compaction's bytes may then fail, if only one size spills",
    )
    arguments = parse_with_names(parser, CHECKS)
    if arguments.shrink > min(known.size for known in CHECKS.values()):
        parser.error("--shrink leaves nothing to measure")

    rows = [["", "CPU, s", "Written, kB", "Elapsed, s"]]
    findings = []
    for name in arguments.names:
        full_size, unit, measure, properties = CHECKS[name]
        costs = []
        for factor in (1, SIZE_FACTOR):
            size = factor * (full_size // arguments.shrink)
            label = f"{name}: {size:,} {unit}"
            progress(f"measuring {label}")
            metrics_port = free_port()
            metrics = f"metrics.listen=127.0.0.1:{metrics_port}"
            command = logwheel(arguments.binary, first_and_last_cpu()[:1], [metrics, *properties])
            with running(command) as broker, Connection(broker.address) as connection:
                cost = measure(TestBed(broker, connection, metrics_port), size)
                peak_megabytes = peak_bytes(broker.pid) / 1e6
            costs.append(cost)
            rows.append([label, f"{cost.cpu_secs:.3f}", f"{cost.written_bytes / 1e3:,.1f}", f"{cost.elapsed_secs:.2f}"])
        small, large = costs
        findings += [
            Finding(f"{name}: times the CPU", large.cpu_secs / small.cpu_secs, 0, MOST_TIMES),
            Finding(f"{name}: times the bytes written", large.written_bytes / small.written_bytes, 0, MOST_TIMES),
            Finding(f"{name}: peak MB of memory at the larger size", peak_megabytes, 0, MOST_MEGABYTES),
        ]
    print_table(rows)
    return print_findings(findings)
