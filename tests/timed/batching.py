"""Checks that the load generator batches as Kafka's Java producer does.

Both send 20,000 evenly paced records a second to the same broker, with linger.ms 5 and 50, keyed and keyless, to 1 and
100 partitions. Their records per batch must agree within 15%. Takes two minutes, and needs a quiet machine.
"""

import itertools
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tests.support.brokers import SCRIPTS, WRITE_CACHING, apache_kafka, first_and_last_cpu, logwheel, running
from tests.support.checks import MeasurementError, argument_parser, print_table, progress

PACED_PRODUCER = Path(__file__).with_name("PacedProducer.java")
TOLERANCE = 0.15
RATE = 20_000
RATE_TOLERANCE = 0.05
RECORD_BYTES = 100
BATCH_BYTES = 16_384
LINGERS_MS = (5, 50)
KEY_COUNTS = (0, 10_000)
PARTITION_COUNTS = (1, 100)
DURATION_SECS = 4
WARMUP_SECS = 1
JIT_RUN_SECS = 7


class Case(NamedTuple):
    linger_ms: int
    keys: int
    partitions: int

    def __str__(self) -> str:
        return f"linger.ms={self.linger_ms} partitions={self.partitions} {'keyed' if self.keys else 'keyless'}"


CASES = [Case(*values) for values in itertools.product(LINGERS_MS, KEY_COUNTS, PARTITION_COUNTS)]

# PacedProducer's output and a report's summary share the fields that are read here.
Summary = dict[str, Any]


def shared_flags(address: str) -> list[str]:
    return [f"--bootstrap-server={address}", f"--rate={RATE}", f"--record-size={RECORD_BYTES}"]


def measure_java(address: str) -> dict[Case, Summary]:
    def flags(case: Case, duration_secs: int) -> list[str]:
        load = [*shared_flags(address), f"--keys={case.keys}", f"--partitions={case.partitions}"]
        times = [f"--warmup-secs={WARMUP_SECS}", f"--duration-secs={duration_secs}"]
        return [*load, *times, f"batch.size={BATCH_BYTES}", f"linger.ms={case.linger_ms}"]

    # Two runs that are thrown away compile the keyed and the keyless path.
    jit_runs = [flags(Case(min(LINGERS_MS), keys, max(PARTITION_COUNTS)), JIT_RUN_SECS) for keys in KEY_COUNTS]
    runs = jit_runs + [flags(case, DURATION_SECS) for case in CASES]
    arguments = [argument for run in runs for argument in ("--then", *run)][1:]
    output = subprocess.check_output([SCRIPTS / "kafka-tool", PACED_PRODUCER, *arguments])
    return dict(zip(CASES, map(json.loads, output.splitlines()[len(jit_runs) :]), strict=True))


def measure_generator(binary: Path, address: str) -> dict[Case, Summary]:
    axes = {"linger-ms": LINGERS_MS, "keys": KEY_COUNTS, "partitions": PARTITION_COUNTS}
    flags = [f"--{name}={','.join(map(str, values))}" for name, values in axes.items()]
    flags += [f"--batch-size={BATCH_BYTES}", f"--warmup={WARMUP_SECS}s", f"--duration={DURATION_SECS}s", "--repeats=1"]
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        subprocess.check_output([binary, "bench", "run", *shared_flags(address), *flags, "--out", report])
        points = json.loads(report.read_bytes())["points"]
    return {Case(*(point["params"][name] for name in Case._fields)): point["summary"] for point in points}


def records_per_batch(producer: str, case: Case, summary: Summary) -> float:
    rate = summary["records_per_sec"]
    if abs(rate / RATE - 1) > RATE_TOLERANCE:
        raise MeasurementError(f"{producer} sent {rate:.0f} records a second at {case}; use a quieter machine")
    return float(summary["records_per_batch"])


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--kafka", action="store_true", help="send to Apache Kafka, not to the binary's own broker")
    arguments = parser.parse_args()
    # Each new topic draws warnings from Kafka's code until its leaders are ready.
    os.environ.setdefault("LOG4J_LEVEL", "ERROR")

    broker_cpu, _ = first_and_last_cpu()
    with running(
        apache_kafka() if arguments.kafka else logwheel(arguments.binary, [broker_cpu], [WRITE_CACHING])
    ) as broker:
        progress("measuring the Java producer")
        java = measure_java(broker.address)
        progress("measuring the generator")
        generator = measure_generator(arguments.binary, broker.address)

    rows = [["Records per batch", "Java", "Generator", "Difference", f"Within {TOLERANCE:.0%}"]]
    verdicts = []
    for case in CASES:
        expected = records_per_batch("the Java producer", case, java[case])
        actual = records_per_batch("the generator", case, generator[case])
        difference = actual / expected - 1
        verdicts.append(abs(difference) <= TOLERANCE)
        rows.append(
            [str(case), f"{expected:.2f}", f"{actual:.2f}", f"{difference:+.1%}", "yes" if verdicts[-1] else "NO"]
        )
    print_table(rows)
    return all(verdicts)
