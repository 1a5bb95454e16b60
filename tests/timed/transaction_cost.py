"""Measures how many transactions a second one core commits, Logwheel's beside warmed Apache Kafka's.

Each of 64 transactional producers writes ten records to four partitions, commits, and starts again. Both brokers have
their defaults, so Logwheel's commits are on disk and Kafka's in the page cache. They have the same one core and the
load has another, in a network namespace that has only loopback. Runs are interleaved. Exits 1 if Logwheel's median is
less than three times Kafka's. Takes about three minutes, and needs a quiet machine.
"""

import math
import subprocess
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.brokers import SCRIPTS, broker_and_load_cpu
from tests.support.checks import (
    Finding,
    MeasurementError,
    argument_parser,
    positive_count,
    print_findings,
    print_table,
    progress,
)
from tests.support.harness import REPORT, bench_run, points
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.comparison.runs import print_warnings
from tests.timed.warm_kafka import as_target, warm_kafka

MIN_RATIO = 3
RECORDS, PARTITIONS = 10, 4
# Each transaction has all ten keys, and among them they hash to every partition.
LOAD = (
    f"--producers=64 --transaction-size={RECORDS} --partitions={PARTITIONS} "
    f"--keys={RECORDS} --key-distribution=round-robin"
)
MAX_BYTES = "--max-bytes=512MiB"
"""This is more than a run writes. Before each, the harness touches as much memory as its limit allows."""


def row(name: str, summary: dict[str, Any]) -> list[str]:
    figures = summary["transactions"]
    if figures is None:
        raise MeasurementError(f"{name} committed no transaction")
    if (figures["records_per_transaction"], figures["partitions_per_transaction"]) != (RECORDS, PARTITIONS):
        raise MeasurementError(f"{name} did not get {RECORDS} records to {PARTITIONS} partitions in each transaction")
    latency = figures["commit_latency_us"]
    return [
        f"{name}, {figures['protocol']}",
        f"{figures['committed_per_sec']:,.0f}",
        *(f"{latency[percentile] / 1000:.1f}" for percentile in ("p50", "p99")),
        f"{figures['broker_cpu_ns_per_transaction'] / 1000:,.0f}",
        *(f"{summary[share]:.0%}" for share in ("broker_cpu_share", "client_cpu_share")),
    ]


def judge(kafka_address: str) -> bool:
    ours, theirs = sorted(points(), key=lambda point: point["target"] == kafka_address)
    print_warnings(ours["runs"] + theirs["runs"])
    if ours["ack_waited_for"] != "disk":
        raise MeasurementError("Logwheel's acknowledgements did not wait for the disk")
    heading = ["", "Commits/s", "p50, ms", "p99, ms", "CPU for each, µs", "Broker busy", "Load busy"]
    print_table([heading, row("Logwheel", ours["summary"]), row("Apache Kafka", theirs["summary"])])
    our_rate, their_rate = (point["summary"]["transactions"]["committed_per_sec"] for point in (ours, theirs))
    ratio = Finding("Logwheel's commits a second, times Kafka's", our_rate / their_rate, MIN_RATIO, math.inf)
    return print_findings([ratio])


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=positive_count, default=5, help="runs of each broker (default: 5)")
    parser.add_argument("--out", type=Path, metavar="REPORT.json", help="keep the report here")
    arguments = parser.parse_args()
    out = arguments.out.resolve() if arguments.out else None
    broker_cpu, load_cpu = broker_and_load_cpu()
    subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()

    with (
        TemporaryDirectory(prefix="logwheel-check-") as scratch,
        chdir(scratch),
        # A round of one load would be too short to tell that the compilers have finished.
        warm_kafka(arguments.binary, [f"{LOAD} {MAX_BYTES}"] * 2) as kafka,
    ):
        progress("measuring")
        ours = f"--broker-binary={arguments.binary} --broker-cores={broker_cpu}"
        method = f"{MAX_BYTES} --warmup=1s --duration=4s --repeats={arguments.repeats} --load-cores={load_cpu}"
        with bench_run(arguments.binary, f"{LOAD} {ours} {as_target(kafka)} {method}"):
            pass
        if out:
            out.write_bytes(REPORT.read_bytes())
        return judge(kafka.address)
