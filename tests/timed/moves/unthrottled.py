"""An unthrottled move's bytes for each second of the brokers' CPU, beside warmed Apache Kafka's."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from tests.support.batches import MIB
from tests.support.brokers import Broker, broker_and_load_cpu
from tests.support.checks import Finding, MeasurementError, print_table, progress
from tests.support.cluster import Cluster, endpoints_on, kafka_nodes, logwheel_nodes, running_cluster
from tests.support.harness import bench_run
from tests.support.jvm import KEEP_COMPILER_THREADS, MAX_ROUNDS, compiler_secs
from tests.timed.moves.copies import BROKERS, Copy, filled_topic
from tests.timed.warm_kafka import KERNEL_TUNES_BUFFERS

MIN_RATIO = 2
SHAPES = {"one": 1, "many": 64}
WARM_UP_BYTES, COPIES_PER_ROUND = 256 * MIB, 8
LEAST_GAIN = 1.02
SMALL_FETCHES = "--replay=single --replication-factor=2 --duration=20s --repeats=1 --max-bytes=1GiB"
# Without replica.socket.receive.buffer.bytes, the socket of Kafka's follower has a buffer of only 64 KiB.
KAFKA = (*KEEP_COMPILER_THREADS, *KERNEL_TUNES_BUFFERS, "replica.socket.receive.buffer.bytes=-1")


def cpu_secs_without_compilers(kafka: Broker) -> float:
    """Each move runs some code only once, so the compilers stay at work for hundreds of moves."""
    return kafka.cpu_secs() - compiler_secs(kafka)


def warm_up(binary: Path, kafka: Cluster) -> None:
    """Copies until that gets no cheaper. Small requests come first, as they reach the JIT's thresholds sooner."""
    with bench_run(binary, f"--bootstrap-server={kafka.bootstrap} {SMALL_FETCHES}"):
        pass
    with filled_topic(binary, kafka, "warm", 16, WARM_UP_BYTES) as topic:
        topic.cpu_secs_of, best = cpu_secs_without_compilers, 0.0
        for _ in range(MAX_ROUNDS):
            latest = mib_per_cpu_sec([topic.copy_to_broker() for _ in range(COPIES_PER_ROUND)])
            progress(f"Kafka copied {latest:,.0f} MiB for each CPU second in that round")
            if latest < best * LEAST_GAIN:
                return
            best = latest
    raise MeasurementError(f"Kafka still got faster after {MAX_ROUNDS} rounds of warming up")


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
                    their_topic.cpu_secs_of = cpu_secs_without_compilers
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
