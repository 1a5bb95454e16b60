"""The outages that the alerts are for. Each begins when its context is entered, and is mended when that is left."""

import os
import resource
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from tests.faults.load import TOPIC
from tests.faults.network import Network
from tests.support.batches import batch_of
from tests.support.cluster import NODES, Cluster, led_by
from tests.support.segments import stored_end_offset

DAMAGED_VALUE = b"this record is about to be damaged"


class Outage(NamedTuple):
    cause: Callable[[Cluster, Network], AbstractContextManager[None]]
    alerts: tuple[str, ...]


def _others(node: int) -> list[int]:
    return led_by(node)[1:]


@contextmanager
def _topics_that_need(cluster: Cluster, node: int) -> Iterator[None]:
    """Without the node, one topic has no replica, and the other too few in sync."""
    other = _others(node)[0]
    with cluster.connect(other) as connection:
        connection.create_placed_topic("alone", [[node]], {})
        connection.create_placed_topic("strict", [led_by(other)], {"min.insync.replicas": str(len(NODES))})
    yield
    with cluster.connect(other) as connection:
        for topic in ("alone", "strict"):
            connection.delete_topic(topic)


@contextmanager
def kill_quorum_leader(cluster: Cluster, _: Network) -> Iterator[None]:
    victim = cluster.quorum_leader()
    with _topics_that_need(cluster, victim):
        cluster.nodes[victim].kill()
        yield
        cluster.start([victim])


@contextmanager
def pause_quorum_leader(cluster: Cluster, _: Network) -> Iterator[None]:
    """This outage is the slowest to be noticed, since a whole session must pass after the election."""
    victim = cluster.quorum_leader()
    with _topics_that_need(cluster, victim):
        os.kill(cluster.nodes[victim].pid, signal.SIGSTOP)
        yield
    os.kill(cluster.nodes[victim].pid, signal.SIGCONT)


@contextmanager
def isolate_quorum_leader(cluster: Cluster, links: Network) -> Iterator[None]:
    victim = cluster.quorum_leader()
    with _topics_that_need(cluster, victim):
        links.cut(victim, _others(victim))
        yield
        links.heal()


@contextmanager
def kill_most_voters(cluster: Cluster, _: Network) -> Iterator[None]:
    victims = _others(cluster.quorum_leader())
    for victim in victims:
        cluster.nodes[victim].kill()
    yield
    cluster.start(victims)


@contextmanager
def refuse_writes(cluster: Cluster, _: Network) -> Iterator[None]:
    """A limit on the size of files fails a leader's writes, as a full disk does, and needs no loop device."""
    pid = cluster.nodes[cluster.partitions()[TOPIC, 0].leader].pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def lose_log_directory(cluster: Cluster, _: Network) -> Iterator[None]:
    """The directory is gone as if its disk had been unmounted, and the node comes back with an empty one."""
    broker = cluster.nodes[NODES[-1]]
    [directory] = broker.further_dirs
    lost = directory.rename(directory.with_suffix(".lost"))
    yield
    # A stop would exit with 1, since the failed logs cannot be closed.
    broker.kill()
    broker.start()
    shutil.rmtree(lost)


@contextmanager
def damage_log(cluster: Cluster, _: Network) -> Iterator[None]:
    leader, follower = NODES[:2]
    cluster.create_topic("damaged", [leader])
    with cluster.connect(leader) as connection:
        connection.store("damaged", {0: batch_of(DAMAGED_VALUE)})
    directory = cluster.nodes[follower].partition_dir("damaged", 0)
    cluster.wait_for(lambda: None if stored_end_offset(directory) else "the record is not in its segment")
    with next(directory.glob("*.log")).open("r+b") as segment:
        segment.seek(segment.read().index(DAMAGED_VALUE))
        segment.write(b"T")
    yield


OF_A_LOST_NODE = ("LogwheelOfflinePartitions", "LogwheelUnderMinIsr")
# The alert for damage lasts for minutes, so that outage comes last.
OUTAGES = {
    "kill": Outage(kill_quorum_leader, ("LogwheelNodeDown", "LogwheelUnderReplicated", *OF_A_LOST_NODE)),
    "pause": Outage(pause_quorum_leader, ("LogwheelNodeDown", *OF_A_LOST_NODE)),
    "isolate": Outage(isolate_quorum_leader, ("LogwheelQuorumHasNoLeader", *OF_A_LOST_NODE)),
    "kill-two": Outage(kill_most_voters, ("LogwheelNodeDown", "LogwheelQuorumHasNoLeader")),
    "refuse-writes": Outage(refuse_writes, ("LogwheelWritesFail",)),
    "lose-directory": Outage(lose_log_directory, ("LogwheelOfflineLogDirectory",)),
    "damage": Outage(damage_log, ("LogwheelDamagedLog",)),
}
