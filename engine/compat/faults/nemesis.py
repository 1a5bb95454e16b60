"""The faults. Each does its harm, holds it for a while and undoes it. None damages more than one node's disk."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable, Sequence

from faults.disks import cut_unsynced_tail
from faults.network import CLIENTS, Network
from lib.cluster import NODES, Cluster

# Shorter than the defaults, so that more faults fit in a run.
SESSION_SECS, MAX_LAG_SECS = 2, 3
TIMEOUTS = [f"broker.session.timeout.ms={SESSION_SECS * 1000}", f"replica.lag.time.max.ms={MAX_LAG_SECS * 1000}"]


class Nemesis:
    """Each fault is given the nodes in a random order, and takes its victims from the front."""

    def __init__(
        self, cluster: Cluster, network: Network | None, longest_hold_secs: float, tell: Callable[[str], None]
    ) -> None:
        self._cluster, self._network, self._longest_hold_secs, self._tell = cluster, network, longest_hold_secs, tell
        self._chance = random.Random(0)

    def strike(self, fault: str, seed: float) -> None:
        self._chance.seed(seed)
        FAULTS[fault](self, self._chance.sample(NODES, len(NODES)))

    def kill_one(self, nodes: Sequence[int]) -> None:
        self._kill(nodes[:1])
        self._revive(nodes[:1])

    def kill_two(self, nodes: Sequence[int]) -> None:
        self._kill(nodes[:2])
        self._revive(nodes[:2])

    def kill_all(self, nodes: Sequence[int]) -> None:
        self._kill(nodes)
        self._revive(nodes)

    def lose_tail(self, nodes: Sequence[int]) -> None:
        victims = nodes[: self._chance.randint(1, len(nodes))]
        self._kill(victims)
        self._cut_tails(self._chance.choice(victims))
        self._revive(victims)

    def wipe(self, nodes: Sequence[int]) -> None:
        victims = nodes[: self._chance.randint(1, len(nodes))]
        self._kill(victims)
        wiped = self._chance.choice(victims)
        self._tell(f"wiping node {wiped}")
        shutil.rmtree(self._cluster.nodes[wiped].data_dir)
        self._revive(victims)

    def pause(self, nodes: Sequence[int]) -> None:
        victims = nodes[: self._chance.choice([1, 1, 2])]
        self._tell(f"SIGSTOP to {victims}")
        for node in victims:
            os.kill(self._cluster.nodes[node].pid, signal.SIGSTOP)
        self._hold(SESSION_SECS + 0.5)
        self._tell(f"SIGCONT to {victims}")
        for node in victims:
            os.kill(self._cluster.nodes[node].pid, signal.SIGCONT)

    def rolling_restart(self, nodes: Sequence[int]) -> None:
        is_careful = self._chance.random() < 0.5
        for node in nodes:
            self._tell(f"restarting node {node}")
            self._cluster.nodes[node].restart()
            if is_careful:
                self._cluster.wait_for(self._cluster.ailment)

    def isolate(self, nodes: Sequence[int]) -> None:
        keeps_clients = self._chance.random() < 0.7
        self._tell(f"cutting node {nodes[0]} off from {'the other nodes' if keeps_clients else 'everyone'}")
        self._links.cut(nodes[0], nodes[1:] if keeps_clients else [*nodes[1:], CLIENTS])
        self._hold_and_heal()

    def cut_link(self, nodes: Sequence[int]) -> None:
        self._tell(f"cutting the link between nodes {nodes[0]} and {nodes[1]}")
        self._links.cut(nodes[0], nodes[1:2])
        self._hold_and_heal()

    def one_way(self, nodes: Sequence[int]) -> None:
        only_calls, is_outward = self._chance.random() < 0.7, self._chance.random() < 0.5
        for other in nodes[1 : self._chance.randint(2, len(nodes))]:
            sender, receiver = (nodes[0], other) if is_outward else (other, nodes[0])
            self._tell(f"dropping {'connections' if only_calls else 'packets'} from node {sender} to node {receiver}")
            self._links.drop(sender, receiver, only_calls)
        self._hold_and_heal()

    def isolate_and_lose_tail(self, nodes: Sequence[int]) -> None:
        """Afterwards one replica is behind and one has lost records, so only the third may lead."""
        self._tell(f"cutting node {nodes[0]} off from the other nodes")
        self._links.cut(nodes[0], nodes[1:])
        self._hold(MAX_LAG_SECS + 1)
        # When all the brokers that it knows are down, librdkafka forgets leader epochs and asks the isolated node.
        self._kill(nodes[1:])
        self._cut_tails(self._chance.choice(nodes[1:]))
        self._links.heal()
        self._revive(nodes[1:])

    @property
    def _links(self) -> Network:
        assert self._network is not None
        return self._network

    def _hold(self, least_secs: float = 0) -> None:
        # Mostly short, since races are lost in the moments around an election.
        time.sleep(least_secs + self._chance.random() ** 3 * self._longest_hold_secs)

    def _hold_and_heal(self) -> None:
        self._hold(self._chance.choice([1, MAX_LAG_SECS + 1, MAX_LAG_SECS + 1]))
        self._tell("healing the network")
        self._links.heal()

    def _kill(self, nodes: Sequence[int]) -> None:
        is_staggered = self._chance.random() < 0.5
        for node in nodes:
            self._tell(f"kill -9 of node {node}")
            self._cluster.nodes[node].kill()
            if is_staggered:
                self._hold()

    def _revive(self, nodes: Sequence[int]) -> None:
        for node in self._chance.sample(nodes, len(nodes)):
            self._hold()
            self._tell(f"starting node {node}")
            self._cluster.nodes[node].spawn()
        for node in nodes:
            self._cluster.nodes[node].await_address()

    def _cut_tails(self, node: int) -> None:
        # The number of folders must not shift the choices that follow.
        chance = random.Random(self._chance.random())
        folders = sorted(path for path in self._cluster.nodes[node].data_dir.iterdir() if path.is_dir())
        self._tell(f"node {node} loses {sum(cut_unsynced_tail(folder, chance) for folder in folders)} unsynced bytes")


Fault = Callable[[Nemesis, Sequence[int]], None]
PROCESS_FAULTS: dict[str, Fault] = {
    "kill-one": Nemesis.kill_one,
    "kill-two": Nemesis.kill_two,
    "kill-all": Nemesis.kill_all,
    "lose-tail": Nemesis.lose_tail,
    "wipe": Nemesis.wipe,
    "pause": Nemesis.pause,
    "rolling-restart": Nemesis.rolling_restart,
}
NETWORK_FAULTS: dict[str, Fault] = {
    "isolate": Nemesis.isolate,
    "cut-link": Nemesis.cut_link,
    "one-way": Nemesis.one_way,
    "isolate-and-lose-tail": Nemesis.isolate_and_lose_tail,
}
FAULTS = PROCESS_FAULTS | NETWORK_FAULTS
