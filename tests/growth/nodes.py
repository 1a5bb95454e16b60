"""A cluster whose nodes come and go."""

from collections.abc import Sequence
from pathlib import Path

from tests.support.admin_tools import AdminTools
from tests.support.brokers import Broker, first_and_last_cpu, logwheel_with_listeners
from tests.support.cluster import KILL_WITH_PARENT, Cluster, endpoints_on

FIRST_NODE, LAST_NODES = 1, (2, 3, 4)


class GrowingCluster(Cluster):
    """`nodes` has only the nodes that should be running. They have their default settings."""

    def __init__(self, binary: Path, directory: Path) -> None:
        super().__init__({}, directory)
        self.directory = directory
        self._binary = binary
        self._endpoints = endpoints_on(nodes=(FIRST_NODE, *LAST_NODES))
        self._listed_voters: Sequence[int] = ()

    @property
    def tools(self) -> AdminTools:
        return AdminTools(self._binary, self.bootstrap)

    def data_dir(self, node: int) -> Path:
        return self.directory / f"data-{node}"

    def add(self, node: int) -> None:
        self.nodes[node] = Broker(self._command(node), self.data_dir(node), self.directory / f"node-{node}.log")
        # A node may be killed before it has printed its address.
        self.nodes[node].address = f"{self._endpoints[node].host}:{self._endpoints[node].port}"

    def list_voters(self, voters: Sequence[int]) -> None:
        """Changes `controller.quorum.voters` for each node's next start."""
        self._listed_voters = voters
        for node, broker in self.nodes.items():
            broker.change_command(self._command(node))

    def _command(self, node: int) -> list[str | Path]:
        host, port, quorum_port, _ = self._endpoints[node]
        properties = [f"node.id={node}", f"listeners=PLAINTEXT://{host}:{port}"]
        if self._listed_voters:
            voters = ",".join(f"{voter}@{host}:{self._endpoints[voter].quorum_port}" for voter in self._listed_voters)
            properties[-1] += f",CONTROLLER://{host}:{quorum_port}"
            properties.append(f"controller.quorum.voters={voters}")
        cpu = first_and_last_cpu()[node % 2]
        return [*KILL_WITH_PARENT, *logwheel_with_listeners(self._binary, [cpu], properties)]

    def why_not_serving(self) -> str | None:
        """Unlike `why_unhealthy`, this does not wait for ISRs, which a move under way keeps short."""
        for node in self.nodes:
            try:
                with self.connect(node) as connection:
                    brokers, _ = connection.metadata()
            except OSError as error:
                return f"node {node} does not answer: {error}"
            if brokers != set(self.nodes):
                return f"node {node} lists the brokers {sorted(brokers)}"
        return None
