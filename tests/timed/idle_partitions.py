"""Checks what 10,000 idle partitions cost a cluster of three nodes: at rest, and for each write to another partition.

Two clusters run side by side, each with all its nodes on one core, and one has the idle partitions, of three replicas
each. They take turns at a run of single records with acks=all, one at a time. Takes about a minute, and needs a quiet
machine.
"""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support.batches import batch_of
from tests.support.brokers import broker_and_load_cpu
from tests.support.checks import Finding, argument_parser, positive_count, print_findings, print_table, progress
from tests.support.cluster import NODES, Cluster, endpoints_on, logwheel_nodes, running_cluster
from tests.support.namespace import restart_with_only_loopback

IDLE_PARTITIONS, PARTITIONS_PER_TOPIC = 10_000, 1_000
WRITES_PER_RUN = 1_000
REST_SECS = 5
MOST_TIMES = 2
MOST_PERCENT_AT_REST = 3
TOPIC = "busy"


def cpu_secs(cluster: Cluster) -> float:
    return sum(broker.cpu_secs() for broker in cluster.nodes.values())


def cpu_us_per_write(cluster: Cluster) -> float:
    batch = batch_of(bytes(100))
    with cluster.connect(NODES[0]) as connection:
        before = cpu_secs(cluster)
        for _ in range(WRITES_PER_RUN):
            connection.store(TOPIC, {0: batch})
        return 1e6 * (cpu_secs(cluster) - before) / WRITES_PER_RUN


def percent_at_rest(cluster: Cluster) -> float:
    before = cpu_secs(cluster)
    time.sleep(REST_SECS)
    return 100 * (cpu_secs(cluster) - before) / REST_SECS


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=positive_count, default=7, help="runs of each cluster (default: 7)")
    arguments = parser.parse_args()
    broker_cpu, load_cpu = broker_and_load_cpu()
    restart_with_only_loopback()

    without, beside = "no idle partitions", f"{IDLE_PARTITIONS:,} idle partitions"
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="logwheel-check-")))
        clusters = {}
        for number, name in enumerate((without, beside)):
            nodes = logwheel_nodes(arguments.binary, endpoints_on(), [broker_cpu])
            clusters[name] = stack.enter_context(running_cluster(nodes, scratch / str(number)))
            clusters[name].create_topic(TOPIC, [NODES[0]])
        progress(f"creating {IDLE_PARTITIONS:,} partitions")
        for first in range(0, IDLE_PARTITIONS, PARTITIONS_PER_TOPIC):
            leaders = [NODES[number % len(NODES)] for number in range(first, first + PARTITIONS_PER_TOPIC)]
            clusters[beside].create_topic(f"idle-{first}", leaders)
        for cluster in clusters.values():
            for broker in cluster.nodes.values():
                broker.pin(broker_cpu)
        os.sched_setaffinity(0, {load_cpu})
        # The nodes that did not answer the last request may still be opening its partitions.
        time.sleep(REST_SECS)

        progress("measuring")
        costs: dict[str, list[float]] = {name: [] for name in clusters}
        for _ in range(arguments.repeats):
            for name, cluster in clusters.items():
                costs[name].append(cpu_us_per_write(cluster))
        at_rest = {name: percent_at_rest(cluster) for name, cluster in clusters.items()}

    rows = [[name, f"{median(costs[name]):,.0f}", f"{at_rest[name]:.1f}"] for name in clusters]
    print_table([["Three nodes with", "CPU for a write, µs", "At rest, % of a core"], *rows])
    return print_findings(
        [
            Finding("times the CPU for a write", median(costs[beside]) / median(costs[without]), 0, MOST_TIMES),
            Finding("% of a core at rest", at_rest[beside], 0, MOST_PERCENT_AT_REST),
        ]
    )
