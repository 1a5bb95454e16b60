"""The steps that faults are made of: stopping and starting nodes, holding a fault, and waiting for the cluster."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from tests.crashes.history import Send
from tests.faults import power
from tests.faults.hosts import Hosts
from tests.faults.load import TOPIC, Load
from tests.faults.network import Network, host_of
from tests.faults.settings import METRICS_PORT, Durability
from tests.support.brokers import BrokerError
from tests.support.checks import MeasurementError
from tests.support.cluster import NODES, Cluster
from tests.support.logs import log_step
from tests.support.metrics import metric_sums
from tests.support.segments import stored_end_offset

Stop = Callable[[Sequence[int]], None]


class Injector:
    def __init__(
        self, cluster: Cluster, hosts: Hosts, load: Load, durability: Durability, longest_hold_secs: float
    ) -> None:
        self.cluster, self.hosts, self.load = cluster, hosts, load
        self.syncs_every_record = durability is not Durability.WRITE_CACHING
        self.generator = random.Random(0)
        self.handover_secs = defaultdict[str, list[float]](list)
        """The key is the state of the leader's disk: full or dead."""
        self.remade_topics: dict[str, list[list[Send]]] = {}
        """This has what was sent to each partition of a topic since the topic was last made."""
        self.lost_tails: list[int] = []
        """This has, for each simulated power cut, in how many partitions the node lost acknowledged records."""
        self._longest_hold_secs = longest_hold_secs

    def inject(self, fault: Callable[[Self, Sequence[int]], None], seed: float) -> None:
        """A fault is given the nodes in a random order, and takes its victims from the front."""
        self.generator.seed(seed)
        fault(self, self.generator.sample(NODES, len(NODES)))

    @property
    def links(self) -> Network:
        assert self.hosts.links is not None
        return self.hosts.links

    def log(self, step: str) -> None:
        log_step(f"  {step}")

    def fork_generator(self) -> random.Random:
        """Returns a generator for choices among files, whose number must not shift the choices that follow."""
        return random.Random(self.generator.random())

    def hold(self, least_secs: float = 0) -> None:
        # Most holds are short, since races show in the moments around an election.
        time.sleep(least_secs + self.generator.random() ** 3 * self._longest_hold_secs)

    def terminate(self, nodes: Sequence[int]) -> None:
        for node in nodes:
            self.log(f"SIGTERM to node {node}")
            self.cluster.nodes[node].stop()

    def kill(self, nodes: Sequence[int]) -> None:
        is_staggered = self.generator.random() < 0.5
        for node in nodes:
            self.log(f"kill -9 of node {node}")
            self.cluster.nodes[node].kill()
            if is_staggered:
                self.hold()

    def cut_power(self, nodes: Sequence[int]) -> None:
        """Ends the nodes at the same moment, and mounts what their disks had synced by then."""
        self.log(f"cutting the power of nodes {list(nodes)}")
        power.freeze(self.cluster, nodes)
        power.cut(self.cluster, self.hosts.disks, nodes)

    def any_stop(self) -> Stop:
        """Chooses one of the ways in which these hosts can stop a node."""
        stops: list[Stop] = [self.terminate, self.kill]
        return self.generator.choice([*stops, self.cut_power, self.cut_power] if self.hosts.disks else stops)

    def start(self, nodes: Sequence[int]) -> None:
        for node in self.generator.sample(nodes, len(nodes)):
            self.hold()
            self.log(f"starting node {node}")
            self.cluster.nodes[node].spawn()
        for node in nodes:
            self.await_start(node)

    def await_start(self, node: int) -> None:
        try:
            self.cluster.nodes[node].await_address()
        except BrokerError:
            raise BrokerError(f"node {node} did not start; see node-{node}.log") from None

    @contextmanager
    def stopped(self, nodes: Sequence[int]) -> Iterator[None]:
        self.any_stop()(nodes)
        try:
            yield
        finally:
            self.start(nodes)

    @contextmanager
    def unable_to_fetch(self, node: int) -> Iterator[None]:
        """A node that starts meanwhile holds only what it has recovered by itself, if the nodes have a network."""
        if self.hosts.links:
            self.links.drop_fetches(node)
        try:
            yield
        finally:
            if self.hosts.links:
                self.links.heal()

    def partitions_lacking(self, node: int, records: Mapping[int, Send]) -> list[int]:
        """Returns the partitions whose segments on the node end before their record."""
        broker = self.cluster.nodes[node]
        return [
            partition
            for partition, send in records.items()
            if stored_end_offset(broker.partition_dir(TOPIC, partition)) <= (send.offset or 0)
        ]

    def damaged_logs(self, node: int) -> float:
        """Returns how many the node has found since its start. The nodes must have a network."""
        return metric_sums(METRICS_PORT, host_of(node))["logwheel_damaged_logs_total"]

    def await_recovery(self) -> None:
        """Waits until every replica is in sync and every client has been served again."""
        mark = self.load.mark()
        self._await(lambda: self.cluster.why_unhealthy() or self.load.stalled_since(mark))

    def await_service(self) -> None:
        """Waits until every client has been served again, and by every coordinator. A node may still be unwell."""
        mark = self.load.mark()
        self._await(lambda: self.load.stalled_since(mark) or self.load.stalled_coordinator_since(mark))

    def _await(self, why_not_yet: Callable[[], str | None]) -> None:
        def unless_failed() -> str | None:
            if self.load.failures:
                raise MeasurementError(self.load.failures[0])
            return why_not_yet()

        self.cluster.wait_for(unless_failed)
