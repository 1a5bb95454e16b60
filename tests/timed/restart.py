"""Checks that after kill -9 with 4 GB stored, Logwheel takes writes again ten times sooner than Apache Kafka.

Each broker has default settings and every CPU. It is filled, killed at once and started again, and the clock runs from
that start until every partition has acknowledged a write. So Logwheel's time includes replaying its journal and syncing
those writes. The data is in the page cache. Takes about two minutes, holds one broker's data at a time under $TMPDIR,
and needs a quiet machine.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

from tests.support.batches import filler
from tests.support.brokers import START_TIMEOUT_SECS, Broker, apache_kafka, logwheel, running
from tests.support.checks import Finding, MeasurementError, argument_parser, print_findings, progress
from tests.support.wire import Connection

TOPIC = "restart"
PARTITIONS = 16
RECORD_BYTES = 1_000
TIMES_SOONER = 10


def write_to_every_partition(broker: Broker) -> int:
    """Retries until each partition has appended one record. Returns how many records they held before."""
    offsets: dict[int, int] = {}
    deadline = time.monotonic() + START_TIMEOUT_SECS
    while time.monotonic() < deadline:
        with suppress(ConnectionError), Connection(broker.address) as connection:
            answers = connection.produce(TOPIC, dict.fromkeys(range(PARTITIONS) - offsets.keys(), filler(RECORD_BYTES)))
            offsets |= {partition: answer.offset for partition, answer in answers.items() if not answer.error}
        if len(offsets) == PARTITIONS:
            return sum(offsets.values())
        time.sleep(0.01)
    raise MeasurementError(f"only {len(offsets)} of {PARTITIONS} partitions took a write in {START_TIMEOUT_SECS} s")


def secs_to_serve_again(name: str, command: Sequence[str | Path], binary: Path, records: int) -> float:
    with running(command) as broker:
        with Connection(broker.address) as connection:
            connection.create_topic(TOPIC, PARTITIONS)
        write_to_every_partition(broker)
        progress(f"filling {name}")
        load = f"--topic={TOPIC} --num-records={records} --record-size={RECORD_BYTES} --throughput=-1".split()
        subprocess.check_output([binary, "producer-perf-test", f"--bootstrap-server={broker.address}", *load])
        broker.kill()

        began = time.monotonic()
        broker.start()
        held = write_to_every_partition(broker)
        elapsed_secs = time.monotonic() - began
        # A clean stop would sync gigabytes that are about to be deleted.
        broker.kill()
    if held != PARTITIONS + records:
        raise MeasurementError(f"{name} acknowledged {PARTITIONS + records} records, and came back with {held}")
    print(f"{name} took writes again after {elapsed_secs:.2f} s", flush=True)
    return elapsed_secs


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--gigabytes", type=float, default=4, help="how much to store (default: 4)")
    arguments = parser.parse_args()
    binary, stored_bytes = arguments.binary, int(arguments.gigabytes * 1e9)
    if shutil.disk_usage(gettempdir()).free < 2 * stored_bytes:
        raise MeasurementError(f"{gettempdir()} needs {2 * arguments.gigabytes:g} GB free; set TMPDIR to another disk")

    brokers = {"Logwheel": logwheel(binary, sorted(os.sched_getaffinity(0))), "Apache Kafka": apache_kafka()}
    ours, theirs = (secs_to_serve_again(*broker, binary, stored_bytes // RECORD_BYTES) for broker in brokers.items())
    return print_findings([Finding("times sooner", theirs / ours, TIMES_SOONER, float("inf"))])
