"""Flipped bits in a stored batch, of records or of committed offsets."""

import random
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from tests.faults.injector import Injector
from tests.faults.kinds.bits.flipping import await_any, await_repair, content_of, damaging, flip
from tests.faults.load import OFFSETS_PARTITIONS, OFFSETS_TOPIC, PARTITIONS, TOPIC
from tests.support.checks import MeasurementError
from tests.support.journal import SYNCED, journal_files
from tests.support.segments import HEADER, segment_batches


class StoredBatch(NamedTuple):
    segment: Path
    base_offset: int
    content: bytes


def flip_sealed_segment(injector: Injector, nodes: Sequence[int]) -> None:
    _flip_in_batch(injector, nodes, TOPIC, injector.generator.choice(PARTITIONS), is_sealed=True)


def flip_active_segment(injector: Injector, nodes: Sequence[int]) -> None:
    _flip_in_batch(injector, nodes, TOPIC, injector.generator.choice(PARTITIONS), is_sealed=False)


def flip_offsets(injector: Injector, nodes: Sequence[int]) -> None:
    partition, is_sealed = injector.generator.choice(OFFSETS_PARTITIONS), injector.generator.random() < 0.5
    _flip_in_batch(injector, nodes, OFFSETS_TOPIC, partition, is_sealed)
    injector.await_service()


def _flip_in_batch(injector: Injector, nodes: Sequence[int], topic: str, partition: int, is_sealed: bool) -> None:
    cluster, generator = injector.cluster, injector.fork_generator()
    # A leader's damage does most harm, so at least half of the victims lead.
    if generator.random() < 0.5 and (leader := cluster.partitions()[topic, partition].leader) in nodes:
        nodes = [leader, *(node for node in nodes if node != leader)]
    directory, *others = (cluster.nodes[node].partition_dir(topic, partition) for node in nodes)

    def replicated_batches() -> list[StoredBatch]:
        segments = sorted(directory.glob("*.log"))
        candidates = segments[:-1] if is_sealed else segments[-1:]
        batches = _batches_in(generator.choice(candidates)) if candidates else []
        chosen = generator.sample(batches, min(len(batches), 1))
        return [batch for batch in chosen if all(_holds(other, batch) for other in others)]

    [batch] = await_any(injector, replicated_batches, f"{directory} has no such batch that the others have too")
    # No checksum covers a batch's offset, so the consumers, which could not tell a wrong one, must be past it.
    injector.await_recovery()
    in_batch = generator.randrange(generator.choice([HEADER.size, len(batch.content)]))
    injector.load.is_damage_expected = True
    # Only a node that syncs can tell damage from a torn write, and only one with a network shows its metrics.
    is_judged = injector.syncs_every_record and injector.hosts.links is not None
    acknowledged = injector.load.newest_acknowledged()
    with ExitStack() as until_started:
        with damaging(injector, nodes, needs_start=False):
            is_running = cluster.nodes[nodes[0]].is_running()
            damaged_before = injector.damaged_logs(nodes[0]) if is_judged and is_running else 0
            if not is_running:
                until_started.enter_context(injector.unable_to_fetch(nodes[0]))
            injector.log(f"the target is byte {in_batch} of the batch at offset {batch.base_offset}")
            _flip_in_stored(injector, batch, in_batch, generator)
        is_replayed = (
            not is_running and _holds(directory, batch) and not injector.partitions_lacking(nodes[0], acknowledged)
        )
    if is_replayed:
        injector.log("the journal has restored the batch")
    if topic == TOPIC and generator.random() < 0.5:
        cluster.wait_for(lambda: _why_not_served(injector, partition, batch))
    still_damaged = f"{directory} still lacks a whole batch at offset {batch.base_offset}"
    cluster.wait_for(lambda: None if _holds(directory, batch) else still_damaged)
    await_repair(injector, nodes[0])
    injector.load.is_damage_expected = False
    # A node that takes synced records for a torn write heals too, but would have lost them if it had had the last copy.
    if is_judged and not is_replayed and injector.damaged_logs(nodes[0]) <= damaged_before:
        raise MeasurementError(f"node {nodes[0]} has dropped synced records without counting a damaged log")


def _flip_in_stored(injector: Injector, batch: StoredBatch, in_batch: int, generator: random.Random) -> None:
    """A power cut may have taken the batch from its segment. The bit then flips in the journal's copy."""
    for path in (batch.segment, *journal_files(batch.segment.parents[1], SYNCED)):
        if (position := content_of(path).find(batch.content)) >= 0:
            flip(injector, path, position + in_batch, generator)
            return
    raise MeasurementError(f"neither {batch.segment} nor the journal has the batch at offset {batch.base_offset}")


def _why_not_served(injector: Injector, partition: int, batch: StoredBatch) -> str | None:
    """Reads the batch as a consumer that retries until it gets a whole one would."""
    for node in injector.cluster.nodes:
        with suppress(OSError), injector.cluster.connect(node) as connection:
            if connection.fetch(TOPIC, [partition], 1, batch.base_offset)[partition].startswith(batch.content):
                return None
    return f"no node serves a whole batch at offset {batch.base_offset} of {TOPIC}-{partition}"


def _batches_in(segment: Path) -> list[StoredBatch]:
    # The headers are read first, so that the content has every batch that they announce.
    headers = list(segment_batches(segment))
    with segment.open("rb") as file:
        return [StoredBatch(segment, header.base_offset, file.read(header.size_bytes)) for header in headers]


def _holds(partition_dir: Path, batch: StoredBatch) -> bool:
    earlier = [segment for segment in partition_dir.glob("*.log") if int(segment.stem) <= batch.base_offset]
    return bool(earlier) and batch.content in content_of(max(earlier))
