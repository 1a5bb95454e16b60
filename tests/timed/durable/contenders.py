"""Who is measured and on which loads, and how each contender is started."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.support.brokers import broker_and_load_cpu, logwheel, on_broker_cpu, running
from tests.support.harness import bench_run
from tests.support.jvm import kafka_version
from tests.timed.bare_loops import running_bare_loop
from tests.timed.warm_kafka import as_target, warm_kafka

LOGWHEEL, LOGWHEEL_FRESH, LOGWHEEL_CACHED, BASELINE = "logwheel", "logwheel-fresh", "logwheel-cached", "baseline"
KAFKA, KAFKA_SYNCED = "kafka", "kafka-synced"
BARE_LOOP, BARE_JOURNAL_LOOP = "bare-loop", "bare-journal-loop"
CONTENDERS = (LOGWHEEL, KAFKA, KAFKA_SYNCED, LOGWHEEL_FRESH, LOGWHEEL_CACHED, BARE_LOOP, BARE_JOURNAL_LOOP)
"""A page compares the first with each of the others, in this order."""

LONE, LONE_RECORDS_PER_SEC = "lone", 2000
SHAPES = {shape: f"--replay={shape}" for shape in ("single", "16k", "256k", "1000p")} | {
    LONE: f"--rate={LONE_RECORDS_PER_SEC} --partitions=16 --producers=8 --batch-size=0 --linger-ms=0"
}
"""This gives each shape's flags of `bench run`."""
DURABILITY_FLAGS = {
    LOGWHEEL_CACHED: "--durability=cache",
    KAFKA_SYNCED: "--durability=disk",
}


class Contender(NamedTuple):
    name: str
    flags: str
    """These flags of `bench run` choose the broker, and what its topic waits for."""
    version: str | None = None


def start(
    stack: ExitStack, names: Sequence[str], binary: Path, overrides: Sequence[str], kafka_loads: Sequence[str]
) -> list[Contender]:
    """Starts the brokers that stay up until `stack` closes. The harness starts the others afresh for each run."""
    broker_cpu, load_cpu = broker_and_load_cpu()
    settings = "".join(f" --broker-set={override}" for override in overrides)
    own = f"--broker-cores={broker_cpu}{settings}"
    targets = {
        LOGWHEEL_FRESH: own,
        LOGWHEEL_CACHED: own,
        BASELINE: f"--broker-cores={broker_cpu} --broker-binary=./{BASELINE}",
    }
    versions = {}
    if LOGWHEEL in names:
        command = on_broker_cpu(logwheel(binary, [broker_cpu], overrides))
        targets[LOGWHEEL] = as_target(stack.enter_context(running(command)))
        # A disk is slower at blocks that it has never written, so the journal grows before it is measured.
        method = f"--warmup=0s --duration=4s --repeats=1 --load-cores={load_cpu}"
        with bench_run(binary, f"{SHAPES['16k']} {method} {targets[LOGWHEEL]}"):
            pass
    for name in (BARE_LOOP, BARE_JOURNAL_LOOP):
        if name in names:
            targets[name] = as_target(stack.enter_context(running_bare_loop(binary, name)))
    if KAFKA in names or KAFKA_SYNCED in names:
        kafka = stack.enter_context(warm_kafka(binary, kafka_loads))
        targets |= dict.fromkeys((KAFKA, KAFKA_SYNCED), as_target(kafka))
        versions = dict.fromkeys((KAFKA, KAFKA_SYNCED), kafka_version(kafka))
    return [Contender(name, f"{targets[name]} {DURABILITY_FLAGS.get(name, '')}", versions.get(name)) for name in names]
