"""Three Logwheel or Apache Kafka nodes, each a broker and a voter, behind one interface."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.brokers import Broker, BrokerError, apache_kafka, logwheel
from tests.support.checks import MeasurementError
from tests.support.wire import LATEST, Connection, PartitionState

NODES = (1, 2, 3)
MIN_ISR = {"min.insync.replicas": "2"}
WAIT_TIMEOUT_SECS = 90
ANSWER_TIMEOUT_SECS = 10
FINISHED_TRANSACTION_STATES = ("Empty", "CompleteCommit", "CompleteAbort")
# The kernel then kills a node when this process ends, even if a client library has aborted it.
KILL_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")

# These ports are below the ephemeral range, so that no outgoing connection takes that of a node that is down.
_ports = itertools.count(19_001)

Commands = Mapping[int, Sequence[str | Path]]
LogIn = Callable[[Connection], None]


class Endpoint(NamedTuple):
    host: str
    port: int
    quorum_port: int
    launcher: Sequence[str] = ()
    """This prefix runs a command in the node's network namespace."""


def endpoints_on(host: str = "127.0.0.1", nodes: Iterable[int] = NODES) -> dict[int, Endpoint]:
    """The ports are not probed, so the host or the namespace must be the caller's own."""
    return {node: Endpoint(host, next(_ports), next(_ports)) for node in nodes}


def membership(node: int, endpoints: Mapping[int, Endpoint]) -> list[str]:
    voters = ",".join(f"{voter}@{endpoint.host}:{endpoint.quorum_port}" for voter, endpoint in endpoints.items())
    return [f"node.id={node}", f"controller.quorum.voters={voters}"]


def logwheel_nodes(
    binary: Path, endpoints: Mapping[int, Endpoint], cpus: Sequence[int], properties: Sequence[str] = ()
) -> Commands:
    """Returns each node's command. A node has one executor, on the next of `cpus`."""
    commands: dict[int, Sequence[str | Path]] = {}
    for (node, endpoint), cpu in zip(endpoints.items(), itertools.cycle(cpus)):
        serve = logwheel(binary, [cpu], [*membership(node, endpoints), *properties], endpoint.port, endpoint.host)
        commands[node] = [*endpoint.launcher, *KILL_WITH_PARENT, *serve]
    return commands


def kafka_nodes(properties: Sequence[str] = (), nodes: Iterable[int] = NODES) -> Commands:
    endpoints, commands = endpoints_on(nodes=nodes), {}
    for node, endpoint in endpoints.items():
        ports = ["--port", str(endpoint.port), "--controller-port", str(endpoint.quorum_port)]
        commands[node] = [*apache_kafka(), *ports, *membership(node, endpoints), *properties]
    return commands


def led_by(leader: int) -> list[int]:
    """Returns all nodes as a partition's replicas, with this preferred leader first."""
    return [*NODES[leader - 1 :], *NODES[: leader - 1]]


class Cluster:
    def __init__(
        self,
        commands: Commands,
        directory: Path,
        data_dirs: Mapping[int, Path] | None = None,
        log_in: LogIn | None = None,
    ) -> None:
        self._log_in = log_in
        data_dirs = data_dirs or {node: directory / f"data-{node}" for node in commands}
        self.nodes = {
            node: Broker(command, data_dirs[node], directory / f"node-{node}.log") for node, command in commands.items()
        }

    @property
    def bootstrap(self) -> str:
        return ",".join(broker.address for broker in self.nodes.values())

    def start(self, nodes: Iterable[int]) -> None:
        """Starts all the nodes before it waits for any, since none serves until there is a quorum."""
        brokers = [self.nodes[node] for node in nodes]
        for broker in brokers:
            broker.spawn()
        for broker in brokers:
            broker.await_address()

    def connect(self, node: int) -> Connection:
        connection = Connection(self.nodes[node].address, ANSWER_TIMEOUT_SECS)
        if self._log_in:
            self._log_in(connection)
        return connection

    def quorum_leader(self) -> int:
        with self.connect(NODES[0]) as connection:
            return connection.quorum_leader()

    def partitions(self, asked: int | None = None) -> dict[tuple[str, int], PartitionState]:
        """By default the first node is asked."""
        with self.connect(min(self.nodes) if asked is None else asked) as connection:
            return connection.metadata()[1]

    def committed_offset(self, group: str, topic: str, partition: int) -> int:
        """Returns the group's offset from whichever node is its coordinator."""
        offsets: list[int] = []

        def ask() -> str | None:
            for node in self.nodes:
                with self.connect(node) as connection:
                    if (offset := connection.committed(group, topic, partition)) is not None:
                        offsets.append(offset)
                        return None
            return f"no node coordinates the group {group}"

        self.wait_for(ask)
        return offsets[0]

    def listed_offsets(
        self, topic: str, partitions: Iterable[int], timestamp: int, is_read_committed: bool = False
    ) -> dict[int, int]:
        """Returns each partition's offset from whichever node is its leader."""
        wanted, offsets = set(partitions), dict[int, int]()

        def ask() -> str | None:
            for node in self.nodes:
                with self.connect(node) as connection:
                    offsets.update(connection.list_offsets(topic, wanted, timestamp, is_read_committed))
            missing = wanted - offsets.keys()
            return f"no node lists the offsets of {topic}-{min(missing)}" if missing else None

        self.wait_for(ask)
        return offsets

    def unstable_partitions(self, topic: str, partitions: Sequence[int]) -> list[str]:
        """Describes those that have an open transaction, which holds their last stable offset back."""
        ends = self.listed_offsets(topic, partitions, LATEST)
        stable = self.listed_offsets(topic, partitions, LATEST, is_read_committed=True)
        return [f"{topic}-{n} is stable up to {stable[n]} of {end}" for n, end in ends.items() if stable[n] < end]

    def open_transactions(self) -> list[str]:
        """Describes what is unfinished in any coordinator or any partition, those of internal topics included."""
        found = []
        for node in self.nodes:
            with self.connect(node) as connection:
                if (states := connection.transaction_states()) is None:
                    found.append(f"node {node} does not list its transactions")
                else:
                    found += [f"{name} is {s}" for name, s in states.items() if s not in FINISHED_TRANSACTION_STATES]
        for topic, partitions in itertools.groupby(sorted(self.partitions()), key=lambda partition: partition[0]):
            found += self.unstable_partitions(topic, [number for _, number in partitions])
        return found

    def hanging_transactions(self) -> list[str]:
        """Waits for every transaction to end, and describes those that do not. No producer may be at work."""
        try:
            self.wait_for(lambda: ", ".join(self.open_transactions()))
        except MeasurementError as error:
            return [str(error)]
        return []

    def create_topic(self, topic: str, leaders: Sequence[int], config: Mapping[str, str] = MIN_ISR) -> None:
        """Creates a topic with a partition for each of `leaders`, replicated on every node."""
        with self.connect(NODES[0]) as connection:
            connection.create_placed_topic(topic, [led_by(leader) for leader in leaders], config)
        self.wait_for(lambda: None if (topic, 0) in self.partitions() else f"{topic} is not listed")
        self.wait_for(self.why_unhealthy)

    def why_unhealthy(self) -> str | None:
        """Returns None if every node sees all the brokers, the same leaders, and every replica in the ISR."""
        views = []
        for node in self.nodes:
            try:
                with self.connect(node) as connection:
                    brokers, states = connection.metadata()
            except OSError as error:
                return f"node {node} does not answer: {error}"
            if brokers != set(self.nodes):
                return f"node {node} lists the brokers {sorted(brokers)}"
            for (topic, number), state in states.items():
                if state.leader not in self.nodes or len(state.isr) < len(self.nodes):
                    return f"node {node} has {topic}-{number} as {state}"
            views.append(states)
        return None if all(view == views[0] for view in views) else f"the nodes disagree: {views}"

    def kill_all(self) -> None:
        for broker in self.nodes.values():
            with suppress(BrokerError, ProcessLookupError):
                if broker.is_running():
                    broker.kill()

    def check_alive(self) -> None:
        for node, broker in self.nodes.items():
            if (status := broker.unasked_exit_status()) is not None:
                raise BrokerError(f"node {node} exited unasked, with status {status}")

    def wait_for(self, why_not_yet: Callable[[], str | None]) -> None:
        """Waits until `why_not_yet` returns None. Its last reason becomes the error if that takes too long."""
        deadline = time.monotonic() + WAIT_TIMEOUT_SECS
        while remaining := why_not_yet():
            self.check_alive()
            if time.monotonic() > deadline:
                raise MeasurementError(f"after {WAIT_TIMEOUT_SECS} s, {remaining}")
            time.sleep(0.1)


@contextmanager
def running_cluster(
    commands: Commands,
    directory: Path,
    data_dirs: Mapping[int, Path] | None = None,
    log_in: LogIn | None = None,
    has_second_dirs: bool = False,
) -> Iterator[Cluster]:
    """Logs go in `directory`, as does the data by default. Afterwards the nodes are killed, even a paused one."""
    directory.mkdir(exist_ok=True)
    cluster = Cluster(commands, directory, data_dirs, log_in)
    if has_second_dirs:
        for node, broker in cluster.nodes.items():
            broker.further_dirs.append(directory / f"second-{node}")
    try:
        cluster.start(commands)
        cluster.wait_for(cluster.why_unhealthy)
        yield cluster
    finally:
        cluster.kill_all()
