"""An unthrottled move's bytes for each second of the brokers' CPU, beside warmed Apache Kafka's."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from tests.support.batches import MIB
from tests.support.brokers import broker_and_load_cpu
from tests.support.checks import Finding, print_table, progress
from tests.support.cluster import Cluster, endpoints_on, kafka_nodes, logwheel_nodes, running_cluster
from tests.support.jvm import KEEP_COMPILER_THREADS, until_compiled
from tests.timed.moves.copies import BROKERS, TARGET, Copy, filled_topic
from tests.timed.warm_kafka import KERNEL_TUNES_BUFFERS

MIN_RATIO = 2
SHAPES = {"one": 1, "many": 64}
WARM_UP_BYTES, COPIES_PER_ROUND = 256 * MIB, 8
# Without the last, a follower's socket has a buffer of 64 KiB.
KAFKA = (*KEEP_COMPILER_THREADS, *KERNEL_TUNES_BUFFERS, "replica.socket.receive.buffer.bytes=-1")


def warm_up(binary: Path, kafka: Cluster) -> None:
    """The follower has most of the work, so its compilers stand for both."""
    with filled_topic(binary, kafka, "warm", 16, WARM_UP_BYTES) as topic:
        for _ in until_compiled(kafka.nodes[TARGET], [topic.name] * COPIES_PER_ROUND):
            topic.copy_to_broker()


def mib_per_cpu_sec(copies: Sequence[Copy]) -> float:
    return median(copy.size_bytes / copy.cpu_secs for copy in copies) / MIB


def row(name: str, copies: Sequence[Copy]) -> list[str]:
    rate = median(copy.size_bytes / copy.secs for copy in copies) / MIB
    return [name, f"{mib_per_cpu_sec(copies):,.0f}", f"{rate:,.0f}"]


def check_cost(binary: Path, size_bytes: int, repeats: int) -> list[Finding]:
    broker_cpu, load_cpu = broker_and_load_cpu()
    rows, findings = [["", "MiB for each CPU second", "MiB/s"]], []
    with (
        running_cluster(kafka_nodes(KAFKA, BROKERS), Path("kafka").resolve()) as kafka,
        running_cluster(
            logwheel_nodes(binary, endpoints_on(nodes=BROKERS), [broker_cpu]), Path("ours").resolve()
        ) as ours,
    ):
        # Pinned from the start, the JVMs would compile on the core that they serve from, and stay slow.
        progress("warming Kafka up on all CPUs")
        warm_up(binary, kafka)
        for broker in (*ours.nodes.values(), *kafka.nodes.values()):
            broker.pin(broker_cpu)
        allowed_cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [load_cpu])
        try:
            for name, partitions in SHAPES.items():
                shape = f"{partitions} partition{'s' * (partitions > 1)}"
                progress(f"moving {shape}")
                with (
                    filled_topic(binary, ours, name, partitions, size_bytes) as our_topic,
                    filled_topic(binary, kafka, name, partitions, size_bytes) as their_topic,
                ):
                    pairs = [(our_topic.copy_to_broker(), their_topic.copy_to_broker()) for _ in range(repeats)]
                our_copies, their_copies = zip(*pairs, strict=True)
                rows += [row(f"Logwheel, {shape}", our_copies), row(f"Apache Kafka, {shape}", their_copies)]
                ratio = mib_per_cpu_sec(our_copies) / mib_per_cpu_sec(their_copies)
                findings.append(
                    Finding(f"{shape}, bytes for each CPU second, times Kafka's", ratio, MIN_RATIO, math.inf)
                )
        finally:
            os.sched_setaffinity(0, allowed_cpus)
    print_table(rows)
    return findings
