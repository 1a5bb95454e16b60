"""Checks that writes resume within 1 s of kill -9 of a leader, while the next leader is opening 10,000 new partitions.

Each round starts three nodes with default timeouts, in a network namespace that has only loopback. The killed node does
not lead the quorum. Two clients write with acks=all: librdkafka, whose back-offs count, and a bare connection that asks
the next leader every 10 ms and so shows the cluster's own part. Exits 1 if the median of either is above the target.
Takes about a minute, and needs a quiet machine.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.batches import filler
from tests.support.brokers import Broker, first_and_last_cpu
from tests.support.checks import Finding, MeasurementError, argument_parser, positive_count, print_findings, progress
from tests.support.cluster import (
    MIN_ISR,
    NODES,
    WAIT_TIMEOUT_SECS,
    Cluster,
    endpoints_on,
    logwheel_nodes,
    running_cluster,
)
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.support.wire import Connection
from tests.timed.failover.gaps import SteadyProducer

TOPIC, NEW_TOPIC = "steady", "new"
NEW_PARTITIONS = 10_000
TARGET_MS = 1_000
RETRY_PAUSE_SECS = 0.01


class Round(NamedTuple):
    librdkafka_gap_ms: float
    bare_gap_ms: float
    opened_at_kill: int


def count_new_partitions(broker: Broker) -> int:
    with os.scandir(broker.data_dir) as entries:
        return sum(entry.name.startswith(f"{NEW_TOPIC}-") for entry in entries)


def time_of_first_write(address: str) -> float:
    deadline = time.monotonic() + WAIT_TIMEOUT_SECS
    with Connection(address) as connection:
        while connection.produce(TOPIC, {0: filler(100)})[0].error:
            if time.monotonic() > deadline:
                raise MeasurementError(f"the next leader took no write in {WAIT_TIMEOUT_SECS} s")
            time.sleep(RETRY_PAUSE_SECS)
    return time.monotonic()


def create_new_partitions(address: str, replicas: list[int]) -> None:
    with Connection(address) as connection:
        connection.create_placed_topic(NEW_TOPIC, [replicas] * NEW_PARTITIONS, {})


def measure(cluster: Cluster, threads: ThreadPoolExecutor, is_replicated: bool, delay_secs: float) -> Round:
    quorum_leader = cluster.quorum_leader()
    leader, next_leader = (node for node in NODES if node != quorum_leader)
    with cluster.connect(leader) as connection:
        connection.create_placed_topic(TOPIC, [[leader, next_leader, quorum_leader]], MIN_ISR)
    cluster.wait_for(cluster.why_unhealthy)
    producer = SteadyProducer(cluster.bootstrap, TOPIC)
    producer.run_until_steady()
    producer.send_for(delay_secs)
    if (cluster.quorum_leader(), cluster.partitions()[TOPIC, 0].leader) != (quorum_leader, leader):
        raise MeasurementError("a leader changed before any node was killed")

    opener = cluster.nodes[next_leader]
    replicas = [next_leader, quorum_leader, leader] if is_replicated else [next_leader]
    creation = threads.submit(create_new_partitions, opener.address, replicas)
    while not (opened := count_new_partitions(opener)):
        if creation.done():
            creation.result()
            raise MeasurementError("the new topic was created before any of its directories was seen")
        producer.send()
    if opened > NEW_PARTITIONS // 2:
        raise MeasurementError(f"{opened} partitions were open before the leader could be killed")

    killed_at = time.monotonic()
    killing = threads.submit(cluster.nodes[leader].kill)
    first_write = threads.submit(time_of_first_write, opener.address)
    while not first_write.done():
        producer.send()
    killing.result()
    producer.run_until_steady()
    producer.finish()
    return Round(producer.longest_gap_ms(killed_at), 1000 * (first_write.result() - killed_at), opened)


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive_count, default=5, help="kills (default: 5)")
    parser.add_argument("--replicated", action="store_true", help="put the new partitions on all three nodes")
    arguments = parser.parse_args()
    restart_with_only_loopback()
    use_cubic_on_loopback()

    rounds = []
    for number in range(arguments.rounds):
        nodes = logwheel_nodes(arguments.binary, endpoints_on(), first_and_last_cpu())
        # The nodes are killed before the threads are joined, which ends a CreateTopics that is still waiting.
        with (
            TemporaryDirectory(prefix="logwheel-check-") as scratch,
            ThreadPoolExecutor(3) as threads,
            running_cluster(nodes, Path(scratch)) as cluster,
        ):
            # librdkafka looks for leaders once a second, so the kills are spread over that second.
            last = measure(cluster, threads, arguments.replicated, delay_secs=number / arguments.rounds)
        rounds.append(last)
        progress(
            f"killed at {last.opened_at_kill} of {NEW_PARTITIONS} partitions:"
            f" librdkafka waited {last.librdkafka_gap_ms:.0f} ms, and the bare connection {last.bare_gap_ms:.0f} ms"
        )
    librdkafka_ms = median(each.librdkafka_gap_ms for each in rounds)
    bare_ms = median(each.bare_gap_ms for each in rounds)
    return print_findings(
        [
            Finding("librdkafka's gap, ms", round(librdkafka_ms), 0, TARGET_MS),
            Finding("the bare connection's gap, ms", round(bare_ms), 0, TARGET_MS),
        ]
    )
