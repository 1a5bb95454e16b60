"""The steps of the growth, as docs/runbooks.md gives them. Each can be run again."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.growth.load import PARTITIONS, TOPICS
from tests.growth.nodes import FIRST_NODE, LAST_NODES, GrowingCluster
from tests.support.admin_tools import write_plan
from tests.support.cluster import NODES, led_by

THROTTLE = "--throttle=4MiB"


class Step(NamedTuple):
    name: str
    begin: Callable[[GrowingCluster], str | None]
    """This starts or stops nodes, or returns the words of a tool's command."""
    usual_secs: float
    """A kill comes within this time."""
    why_unfinished: Callable[[GrowingCluster], str | None] = lambda _: None
    says_if_done: str | None = None
    """Run again, the command may fail with these words, as Kafka's does."""


def restart_as_voter(cluster: GrowingCluster) -> None:
    cluster.list_voters([FIRST_NODE])
    cluster.nodes[FIRST_NODE].stop()
    cluster.nodes[FIRST_NODE].spawn()


def start(node: int, cluster: GrowingCluster) -> None:
    if node not in cluster.nodes:
        cluster.add(node)
        cluster.nodes[node].spawn()


def stop_first_node(cluster: GrowingCluster) -> None:
    if FIRST_NODE in cluster.nodes:
        cluster.nodes[FIRST_NODE].stop()
        del cluster.nodes[FIRST_NODE]


def list_if_voters(voters: list[int], cluster: GrowingCluster) -> str | None:
    if (found := sorted(cluster.tools.voters())) != voters:
        return f"the voters are {found}"
    cluster.list_voters(voters)
    return None


def change_voters(verb: str, node: int, voters: list[int]) -> Step:
    command = f"metadata-quorum {verb}-controller --controller-id={node}"
    says_if_done = "is a voter already" if verb == "add" else "is not among the voters"
    return Step(f"{verb} voter {node}", lambda _: command, 0.1, partial(list_if_voters, voters), says_if_done)


def plan_for_three_replicas(cluster: GrowingCluster) -> str:
    """The plan leaves the fourth broker empty, so that the rebalance has replicas to move."""
    replicas = {(topic, number): led_by(NODES[number % len(NODES)]) for topic, number in PARTITIONS}
    return write_plan(cluster.directory / "plan.json", replicas)


def why_not_verified(cluster: GrowingCluster) -> str | None:
    status = cluster.tools.run(f"reassign-partitions --verify {plan_for_three_replicas(cluster)}")
    return None if status.count("is completed") == len(PARTITIONS) and "Clearing" in status else status


def why_unbalanced(cluster: GrowingCluster) -> str | None:
    states = cluster.partitions()
    if wrong := [partition for partition, state in states.items() if len(state.replicas) != len(NODES)]:
        return f"{wrong[0]} is {states[wrong[0]]}"
    holders = {node for (topic, _), state in states.items() if topic in TOPICS for node in state.replicas}
    return None if holders == set(cluster.nodes) else f"only {holders} hold records"


def why_not_drained(cluster: GrowingCluster) -> str | None:
    held = [partition for partition, state in cluster.partitions().items() if FIRST_NODE in state.replicas]
    left = [path.name for path in cluster.data_dir(FIRST_NODE).glob("*-*") if path.is_dir()]
    return f"node {FIRST_NODE} still has {held or left}" if held or left else None


def why_registered(cluster: GrowingCluster) -> str | None:
    brokers = cluster.tools.registered_brokers()
    return None if brokers == set(LAST_NODES) else f"the registered brokers are {brokers}"


STEPS = [
    Step("restart 1 as a voter", restart_as_voter, 0.3),
    Step("start 2", partial(start, 2), 0.5),
    Step("start 3", partial(start, 3), 0.5),
    change_voters("add", 2, [1, 2]),
    change_voters("add", 3, [1, 2, 3]),
    Step("start 4", partial(start, 4), 0.5),
    Step(
        "three replicas",
        lambda cluster: f"reassign-partitions --execute --additional {THROTTLE} {plan_for_three_replicas(cluster)}",
        7,
        why_not_verified,
    ),
    Step("rebalance", lambda _: f"cluster rebalance --replication-factor=3 --execute {THROTTLE}", 5, why_unbalanced),
    Step(
        "raise the minimum ISR",
        lambda _: "configs --alter --entity-type=brokers --entity-default --add-config=min.insync.replicas=2",
        0.1,
    ),
    Step("drain 1", lambda _: f"cluster drain --broker=1 --execute {THROTTLE}", 4, why_not_drained),
    change_voters("add", 4, [1, 2, 3, 4]),
    change_voters("remove", 1, [2, 3, 4]),
    Step("stop 1", stop_first_node, 0.1),
    Step("unregister 1", lambda _: "cluster drain --broker=1 --execute --unregister", 0.1, why_registered),
]
