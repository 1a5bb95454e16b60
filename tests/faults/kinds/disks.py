"""Disks that are replaced, lose their power, fill up or die."""

import errno
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.crashes.history import Send
from tests.faults import power
from tests.faults.disks import cut_cached_journals, cut_unsynced_tail
from tests.faults.injector import Injector
from tests.faults.load import PARTITIONS, TOPIC
from tests.faults.settings import MAX_LAG_SECS
from tests.support.checks import MeasurementError
from tests.support.cluster import NODES
from tests.support.journal import JOURNAL
from tests.support.threads import repeating

HANDOVER_TIMEOUT_SECS = 40
# The writes of a round use up the preallocated space of a segment well within this time.
FILLING_TIMEOUT_SECS = 120
NO_SPACE = os.strerror(errno.ENOSPC)
WRITE_PAUSE_SECS = 0.02
REFILL_PAUSE_SECS = 0.1


def wipe(injector: Injector, nodes: Sequence[int]) -> None:
    victims = nodes[: injector.generator.randint(1, len(nodes))]
    injector.kill(victims)
    wiped = injector.generator.choice(victims)
    injector.log(f"wiping node {wiped}")
    shutil.rmtree(injector.cluster.nodes[wiped].data_dir)
    injector.start(victims)


def lose_tail(injector: Injector, nodes: Sequence[int]) -> None:
    victims = nodes[: injector.generator.randint(1, len(nodes))]
    acknowledged = injector.load.newest_acknowledged()
    injector.kill(victims)
    _start_after_cutting_tails(injector, victims, acknowledged)


def isolate_and_lose_tail(injector: Injector, nodes: Sequence[int]) -> None:
    """Afterwards one replica is behind and with write caching one has lost records, so only the third may lead."""
    with _left_behind(injector, nodes):
        acknowledged = injector.load.newest_acknowledged()
        # When all the brokers that it knows are down, librdkafka forgets leader epochs and asks the isolated node.
        injector.kill(nodes[1:])
    _start_after_cutting_tails(injector, nodes[1:], acknowledged)


def power_cut_one(injector: Injector, nodes: Sequence[int]) -> None:
    power_cut_all(injector, nodes[:1])


def power_cut_all(injector: Injector, nodes: Sequence[int]) -> None:
    injector.cut_power(nodes)
    injector.start(nodes)
    # Sometimes the power goes again while the replicas are truncating and catching up.
    if injector.generator.random() < 0.3:
        injector.hold()
        injector.cut_power(nodes)
        injector.start(nodes)


def isolate_and_power_cut(injector: Injector, nodes: Sequence[int]) -> None:
    """Afterwards the only node that kept its power is behind, so it must not lead."""
    with _left_behind(injector, nodes):
        injector.cut_power(nodes[1:])
    injector.start(nodes[1:])


def full_disk(injector: Injector, nodes: Sequence[int]) -> None:
    """The node must come back by itself once there is space, also if it was started without any."""
    victim, led = _choose_leader(injector, nodes)
    is_restarted = injector.generator.random() < 0.3
    log = injector.cluster.nodes[victim].log
    assert log is not None
    refusals_before = log.read_text().count(NO_SPACE)
    with _kept_full(injector, victim):
        _await_handover(injector, victim, led, "full")
        # The lead also moves for other reasons, while the journal and the segments still have preallocated space.
        if log.read_text().count(NO_SPACE) == refusals_before:
            raise MeasurementError(f"node {victim} has given up the lead before its full disk refused any write")
        injector.hold()
        if is_restarted:
            injector.kill([victim])
            injector.log(f"starting node {victim}")
            injector.cluster.nodes[victim].spawn()
            injector.hold(1)
    if is_restarted:
        injector.await_start(victim)


def dead_disk(injector: Injector, nodes: Sequence[int]) -> None:
    victim, led = _choose_leader(injector, nodes)
    injector.log(f"failing all I/O on the disk of node {victim}")
    injector.hosts.disks[victim].shut_down()
    try:
        _await_handover(injector, victim, led, "dead")
        injector.hold()
    finally:
        injector.log(f"rebooting node {victim}")
        power.kill_and_remount(injector.cluster, injector.hosts.disks, [victim])
        injector.start([victim])


def _start_after_cutting_tails(injector: Injector, killed: Sequence[int], acknowledged: Mapping[int, Send]) -> None:
    """One of the nodes loses what it had not synced. Its synced journal stays whole, as after a real power cut."""
    node, generator = injector.generator.choice(killed), injector.fork_generator()
    data_dir = injector.cluster.nodes[node].data_dir
    directories = sorted(path for path in data_dir.iterdir() if path.is_dir() and path.name != JOURNAL)
    lost_bytes = sum(cut_unsynced_tail(directory, generator) for directory in directories)
    cut_cached_journals(data_dir, generator)
    injector.log(f"node {node} loses {lost_bytes} unsynced bytes of its segments")
    with injector.unable_to_fetch(node):
        injector.start(killed)
        lacking = injector.partitions_lacking(node, acknowledged)
    injector.log(f"it has lost acknowledged records in {len(lacking)} partitions")
    injector.lost_tails.append(len(lacking))
    if lacking and injector.syncs_every_record:
        raise MeasurementError(f"node {node} has not restored partitions {lacking} from its journal")


@contextmanager
def _left_behind(injector: Injector, nodes: Sequence[int]) -> Iterator[None]:
    injector.log(f"cutting node {nodes[0]} off from the other nodes")
    injector.links.cut(nodes[0], nodes[1:])
    injector.hold(MAX_LAG_SECS + 1)
    yield
    injector.links.heal()


@contextmanager
def _kept_full(injector: Injector, node: int) -> Iterator[None]:
    """Whatever space the node frees is taken too, as another program on its disk would."""
    disk = injector.hosts.disks[node]
    injector.log(f"filling the disk of node {node}")
    disk.fill()
    try:
        with repeating(disk.fill, REFILL_PAUSE_SECS):
            yield
    finally:
        injector.log(f"freeing the disk of node {node}")
        disk.free()


def _choose_leader(injector: Injector, nodes: Sequence[int]) -> tuple[int, list[int]]:
    """Returns a node and the partitions that it leads. In at least half of the rounds it also leads the quorum."""
    cluster = injector.cluster
    quorum_leader = cluster.quorum_leader()
    victim = quorum_leader if injector.generator.random() < 0.5 and quorum_leader in NODES else nodes[0]
    led: list[int] = []

    def why_not_yet() -> str | None:
        states = cluster.partitions()
        led[:] = [partition for partition in PARTITIONS if states[TOPIC, partition].leader == victim]
        return cluster.why_unhealthy() if led else f"node {victim} leads no partition"

    cluster.wait_for(why_not_yet)
    injector.log(f"node {victim} leads partitions {led}, and node {quorum_leader} the quorum")
    return victim, led


def _await_handover(injector: Injector, victim: int, partitions: Sequence[int], disk_state: str) -> None:
    """Times the handover of each partition, and then requires that the two other nodes serve every client."""
    with ThreadPoolExecutor(len(partitions)) as threads:
        slowest_secs = max(threads.map(lambda partition: _handover_secs(injector, victim, partition), partitions))
    injector.handover_secs[disk_state].append(slowest_secs)
    injector.log(f"other nodes took writes after {slowest_secs:.1f} s")
    injector.await_service()


def _handover_secs(injector: Injector, victim: int, partition: int) -> float:
    """Returns the time from the first write that is not acknowledged to the first that another node acknowledges.

    A full disk still takes writes into space that is preallocated, so the time does not count from its filling.
    """
    cluster, load = injector.cluster, injector.load
    witness = next(node for node in NODES if node != victim)
    started_at = time.monotonic()
    refused_at: float | None = None
    while (sent_at := time.monotonic()) < (refused_at or sent_at) + HANDOVER_TIMEOUT_SECS:
        if sent_at > started_at + FILLING_TIMEOUT_SECS:
            raise MeasurementError(f"after {FILLING_TIMEOUT_SECS} s, node {victim} still leads {TOPIC}-{partition}")
        leader = cluster.partitions(witness)[TOPIC, partition].leader
        if leader in NODES and load.write_once(cluster.nodes[leader].address, TOPIC, partition, load.sends[partition]):
            if leader != victim:
                return time.monotonic() - (refused_at or sent_at)
            refused_at = None
        else:
            refused_at = refused_at or sent_at
            time.sleep(WRITE_PAUSE_SECS)
    raise MeasurementError(f"after {HANDOVER_TIMEOUT_SECS} s, no other node has taken over {TOPIC}-{partition}")
