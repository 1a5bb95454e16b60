"""Three Logwheel or Apache Kafka nodes, each a broker and a voter, behind one interface."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lib.brokers import Broker, BrokerError, apache_kafka, logwheel
from lib.checks import MeasurementError
from lib.wire import Connection, PartitionState

NODES = (1, 2, 3)
MIN_IN_SYNC = {"min.insync.replicas": "2"}
PATIENCE_SECS = 90
ANSWER_TIMEOUT_SECS = 10
# Even if a client library aborts this process.
ENDS_WITH_US = ("setpriv", "--pdeathsig", "KILL")

# Below the ephemeral range, so that no outgoing connection takes the port of a node that is down.
_ports = itertools.count(19_001)

Commands = Mapping[int, Sequence[str | Path]]


class Site(NamedTuple):
    host: str
    port: int
    quorum_port: int
    launcher: Sequence[str] = ()
    """Put before a command, it runs it there."""


def sites_on(host: str = "127.0.0.1") -> dict[int, Site]:
    """The ports are not probed, so the host or the namespace must be the caller's own."""
    return {node: Site(host, next(_ports), next(_ports)) for node in NODES}


def _membership(node: int, sites: Mapping[int, Site]) -> list[str]:
    voters = ",".join(f"{voter}@{site.host}:{site.quorum_port}" for voter, site in sites.items())
    return [f"node.id={node}", f"controller.quorum.voters={voters}"]


def logwheel_nodes(
    binary: Path, sites: Mapping[int, Site], cpus: Sequence[int], properties: Sequence[str] = ()
) -> Commands:
    """Each has one executor, on the next of `cpus`."""
    commands: dict[int, Sequence[str | Path]] = {}
    for (node, site), cpu in zip(sites.items(), itertools.cycle(cpus)):
        serve = logwheel(binary, [cpu], [*_membership(node, sites), *properties], site.port, site.host)
        commands[node] = [*site.launcher, *ENDS_WITH_US, *serve]
    return commands


def kafka_nodes(properties: Sequence[str] = ()) -> Commands:
    sites, commands = sites_on(), {}
    for node, site in sites.items():
        ports = ["--port", str(site.port), "--controller-port", str(site.quorum_port)]
        commands[node] = [*apache_kafka(), *ports, *_membership(node, sites), *properties]
    return commands


def led_by(leader: int) -> list[int]:
    """The replicas of a partition."""
    return [*NODES[leader - 1 :], *NODES[: leader - 1]]


class Cluster:
    def __init__(self, commands: Commands, folder: Path) -> None:
        self.nodes = {
            node: Broker(command, folder / f"data-{node}", folder / f"node-{node}.log")
            for node, command in commands.items()
        }

    @property
    def bootstrap(self) -> str:
        return ",".join(broker.address for broker in self.nodes.values())

    def start(self, nodes: Iterable[int]) -> None:
        """Together, since none serves before there is a quorum."""
        brokers = [self.nodes[node] for node in nodes]
        for broker in brokers:
            broker.spawn()
        for broker in brokers:
            broker.await_address()

    def connect(self, node: int) -> Connection:
        return Connection(self.nodes[node].address, ANSWER_TIMEOUT_SECS)

    def quorum_leader(self) -> int:
        with self.connect(NODES[0]) as connection:
            return connection.quorum_leader()

    def partitions(self) -> dict[tuple[str, int], PartitionState]:
        with self.connect(NODES[0]) as connection:
            return connection.metadata()[1]

    def committed_offset(self, group: str, topic: str, partition: int) -> int:
        """From whichever node coordinates the group."""
        offsets: list[int] = []

        def ask() -> str | None:
            for node in NODES:
                with self.connect(node) as connection:
                    if (offset := connection.committed(group, topic, partition)) is not None:
                        offsets.append(offset)
                        return None
            return f"no node coordinates the group {group}"

        self.wait_for(ask)
        return offsets[0]

    def create_topic(self, topic: str, leaders: Sequence[int], config: Mapping[str, str] = MIN_IN_SYNC) -> None:
        """With a partition for each of `leaders`, on every node."""
        with self.connect(NODES[0]) as connection:
            connection.create_placed_topic(topic, [led_by(leader) for leader in leaders], config)
        self.wait_for(lambda: None if (topic, 0) in self.partitions() else f"{topic} is not listed")
        self.wait_for(self.ailment)

    def ailment(self) -> str | None:
        """None if every node sees all the brokers, the same leaders, and every replica in sync."""
        views = []
        for node in NODES:
            try:
                with self.connect(node) as connection:
                    brokers, states = connection.metadata()
            except OSError as error:
                return f"node {node} does not answer: {error}"
            if brokers != set(NODES):
                return f"node {node} lists the brokers {sorted(brokers)}"
            for (topic, number), state in states.items():
                if state.leader not in NODES or len(state.in_sync) < len(NODES):
                    return f"node {node} has {topic}-{number} as {state}"
            views.append(states)
        return None if all(view == views[0] for view in views) else f"the nodes disagree: {views}"

    def check_alive(self) -> None:
        for node, broker in self.nodes.items():
            if (status := broker.unasked_exit_status()) is not None:
                raise BrokerError(f"node {node} exited unasked, with status {status}")

    def wait_for(self, obstacle: Callable[[], str | None]) -> None:
        """Until `obstacle` names none."""
        deadline = time.monotonic() + PATIENCE_SECS
        while remaining := obstacle():
            self.check_alive()
            if time.monotonic() > deadline:
                raise MeasurementError(f"after {PATIENCE_SECS} s, {remaining}")
            time.sleep(0.1)


@contextmanager
def running_cluster(commands: Commands, folder: Path) -> Iterator[Cluster]:
    """Data and logs go in `folder`. Afterwards the nodes are killed, which ends a paused one too."""
    folder.mkdir(exist_ok=True)
    cluster = Cluster(commands, folder)
    try:
        cluster.start(NODES)
        cluster.wait_for(cluster.ailment)
        yield cluster
    finally:
        for broker in cluster.nodes.values():
            with suppress(BrokerError, ProcessLookupError):
                if broker.is_running():
                    broker.kill()
