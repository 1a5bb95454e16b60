"""Checks the load generator's CPU per 100-byte record against Kafka's and librdkafka's producer tools.

It must use at most a tenth of what Kafka's tool uses, and less than rdkafka_performance. Each tool saturates a fresh
Logwheel broker, pinned to another CPU. A short run is subtracted from a long one, which takes out start-up and most JIT
compilation. Takes a few minutes, holds at most 600 MB under $TMPDIR, and needs a quiet machine.
"""

import resource
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support.brokers import SCRIPTS, WRITE_CACHING, broker_and_load_cpu, logwheel, running
from tests.support.checks import MeasurementError, argument_parser, print_table, progress
from tests.support.segments import stored_batches

ROUNDS = 3
SHORT_RUN_RECORDS = 1_000_000
LONG_RUN_RECORDS = 5_000_000
RECORD_BYTES = 100
TOPIC = "cost"
PARTITIONS = 16
JAVA_DEFAULTS = ("acks=all", "batch.size=16384", "linger.ms=5", "enable.idempotence=true")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Tool:
    name: str
    command: Callable[[str, int], Command]
    """Given an address and a number of records, this returns the command that sends them."""


def producer_perf_test(program: Path, address: str, records: int) -> Command:
    load = ["--topic", TOPIC, "--num-records", str(records), "--record-size", str(RECORD_BYTES), "--throughput", "-1"]
    return [program, "producer-perf-test", "--bootstrap-server", address, *load, "--command-property", *JAVA_DEFAULTS]


def rdkafka_performance(program: Path, properties: Sequence[str], address: str, records: int) -> Command:
    load = ["-t", TOPIC, "-c", str(records), "-s", str(RECORD_BYTES)]
    return [program, "-P", "-q", "-b", address, *load, *(f"-X{line}" for line in properties)]


def cpu_secs_of_finished_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_secs(binary: Path, tool: Tool, records: int) -> float:
    broker_cpu, tool_cpu = broker_and_load_cpu()
    # A broker that waited for the disk would hold the tools back, and their cost at saturation would not show.
    with running(logwheel(binary, [broker_cpu], [f"num.partitions={PARTITIONS}", WRITE_CACHING])) as broker:
        before = cpu_secs_of_finished_children()
        subprocess.check_output(["taskset", "--cpu-list", str(tool_cpu), *tool.command(broker.address, records)])
        spent = cpu_secs_of_finished_children() - before
        # The segments are written behind the journal, and a clean stop completes them.
        broker.stop()
        # Kafka's tool exits 0 even when every send failed.
        directories = (broker.partition_dir(TOPIC, partition) for partition in range(PARTITIONS))
        stored = sum(batch.records for directory in directories for batch in stored_batches(directory))
    if stored != records:
        raise MeasurementError(f"{tool.name} was to send {records} records, and the broker holds {stored}")
    return spent


def cpu_ns_per_record(binary: Path, tool: Tool) -> float:
    extra_secs = cpu_secs(binary, tool, LONG_RUN_RECORDS) - cpu_secs(binary, tool, SHORT_RUN_RECORDS)
    if extra_secs <= 0:
        raise MeasurementError(f"{tool.name} used no more CPU for more records; use a quieter machine")
    return extra_secs * 1e9 / (LONG_RUN_RECORDS - SHORT_RUN_RECORDS)


def check() -> bool:
    binary = argument_parser(__doc__).parse_args().binary
    # The other tools are fetched and built now, so that no measured run includes that.
    subprocess.check_output([SCRIPTS / "fetch-kafka"])
    librdkafka = Path(subprocess.check_output([SCRIPTS / "build-rdkafka-performance"], text=True).strip())

    generator = Tool("logwheel producer-perf-test", partial(producer_perf_test, binary))
    # Each tool must cost more than this multiple of the generator's CPU.
    others = {
        Tool("kafka-producer-perf-test", partial(producer_perf_test, SCRIPTS / "kafka-tool")): 10,
        Tool("rdkafka_performance", partial(rdkafka_performance, librdkafka, JAVA_DEFAULTS)): 1,
        Tool("rdkafka_performance, its own 1 MB batches", partial(rdkafka_performance, librdkafka, ())): 1,
    }

    costs: dict[Tool, list[float]] = {tool: [] for tool in (generator, *others)}
    for number in range(1, ROUNDS + 1):
        for tool, runs in costs.items():
            runs.append(cpu_ns_per_record(binary, tool))
            progress(f"round {number} of {ROUNDS}: {tool.name}: {runs[-1]:.0f} ns a record")

    def figures(tool: Tool) -> list[str]:
        return [tool.name, *(f"{of(costs[tool]):.0f}" for of in (statistics.median, min, max))]

    rows = [["CPU per record, ns", "Median", "Least", "Most", "Multiple", "Needed", "Met"]]
    rows.append([*figures(generator), "1.0", "", ""])
    verdicts = []
    for tool, needed in others.items():
        multiple = statistics.median(costs[tool]) / statistics.median(costs[generator])
        verdicts.append(multiple > needed)
        rows.append([*figures(tool), f"{multiple:.1f}", str(needed), "yes" if verdicts[-1] else "NO"])
    print_table(rows)
    return all(verdicts)
