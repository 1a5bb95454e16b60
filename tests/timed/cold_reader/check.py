"""Checks that the producers' p99 beside a cold reader is at most twice what it is beside a control of equal load.

Each round has three runs of the soak scenario, each with a reader in every other second:

  Logwheel      its defaults, with the harness's cold reader
  control       the same without that reader, beside a program that sends uncached files over loopback at the same rate,
                from the broker's CPU to the load's
  Apache Kafka  its defaults, so nothing is synced, with the harness's cold reader. It has no target

Takes about seven minutes, holds at most 5 GiB under $TMPDIR, and needs a quiet machine.
"""

import math
import os
import subprocess
from contextlib import AbstractContextManager, ExitStack, chdir, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.brokers import SCRIPTS, Broker, broker_and_load_cpu
from tests.support.checks import Finding, argument_parser, positive_count, print_findings, print_table, progress
from tests.support.harness import bench_run, only_run
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.support.threads import repeating
from tests.timed.cold_reader.control import control_reader
from tests.timed.warm_kafka import as_target, warm_kafka

LOGWHEEL, CONTROL, KAFKA = "Logwheel", "control", "Apache Kafka"
LOAD = "--keys=10k --partitions=16 --record-size=1k --linger-ms=1 --rate=50k --consumers=1"
METHOD = "--topic-config=segment.bytes=16777216 --warmup=16s --duration=20s --repeats=1 --max-bytes=4GiB"
EVICTION_INTERVAL_SECS = 0.2


class Figures(NamedTuple):
    mib_per_sec: float
    """The reader had this rate in its own seconds."""
    p99_us: float
    """This is of the whole run."""
    p99_alone_us: float = math.nan


def beside_cold_reader(binary: Path, flags: str) -> Figures:
    with bench_run(binary, f"{flags} --cold-reader"):
        pass
    run = only_run()
    reading = run["cold_reading"]
    return Figures(reading["wire_mib_per_sec"], run["ack_latency_us"]["p99"], reading["ack_latency_alone_us"]["p99"])


def beside_control(binary: Path, flags: str, mib_per_sec: float) -> Figures:
    with control_reader(mib_per_sec) as reading, bench_run(binary, flags):
        pass
    return Figures(reading.mib / reading.secs, only_run()["ack_latency_us"]["p99"])


def evicting_sealed_segments(broker: Broker) -> AbstractContextManager[None]:
    """The harness does this only for a broker of its own."""
    _, load_cpu = broker_and_load_cpu()

    def evict() -> None:
        os.sched_setaffinity(0, [load_cpu])
        for partition in broker.data_dir.glob("logwheel-bench-*"):
            # Kafka deletes the topic at the end of the run.
            with suppress(FileNotFoundError):
                for path in sorted(partition.glob("*.log"))[:-1]:
                    with path.open("rb") as segment:
                        os.posix_fadvise(segment.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    return repeating(evict, EVICTION_INTERVAL_SECS)


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=positive_count, default=3, help="of each run (default: 3)")
    parser.add_argument("--without-kafka", action="store_true", help="measure only Logwheel and the control")
    arguments = parser.parse_args()
    binary = arguments.binary
    broker_cpu, load_cpu = broker_and_load_cpu()
    if not arguments.without_kafka:
        subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()

    flags = f"{LOAD} {METHOD} --load-cores={load_cpu}"
    own = f"{flags} --broker-cores={broker_cpu}"
    runs: dict[str, list[Figures]] = {}

    def record(name: str, figures: Figures) -> None:
        progress(f"{name}: {figures.mib_per_sec:,.0f} MiB/s, p99 {figures.p99_us:,.0f} µs")
        runs.setdefault(name, []).append(figures)
        os.sync()

    with TemporaryDirectory(prefix="logwheel-check-") as scratch, chdir(scratch), ExitStack() as stack:
        kafka = None if arguments.without_kafka else stack.enter_context(warm_kafka(binary, [LOAD]))
        for _ in range(arguments.repeats):
            record(LOGWHEEL, beside_cold_reader(binary, own))
            record(CONTROL, beside_control(binary, own, runs[LOGWHEEL][-1].mib_per_sec))
            if kafka:
                with evicting_sealed_segments(kafka):
                    figures = beside_cold_reader(binary, f"{flags} {as_target(kafka)}")
                record(KAFKA, figures)

    medians = {name: Figures(*map(median, zip(*figures, strict=True))) for name, figures in runs.items()}
    rows = [[name, *("" if math.isnan(each) else f"{each:,.0f}" for each in row)] for name, row in medians.items()]
    print_table([["", "The reader's MiB/s", "Ack p99, µs", "Between its turns"], *rows])
    ours, control = medians[LOGWHEEL], medians[CONTROL]
    return print_findings([Finding("ack p99, times the control's", ours.p99_us / control.p99_us, 0, 2)])
