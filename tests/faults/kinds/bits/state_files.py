"""Flipped bits in the files that hold no records: indexes, a partition's state, and the metadata log."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tests.faults.injector import Injector
from tests.faults.kinds.bits.flipping import await_any, await_repair, content_of, damaging, flip, flip_each
from tests.faults.load import OFFSETS_PARTITIONS, OFFSETS_TOPIC, PARTITIONS, TOPIC

# A redb file opens with a header and its two commit slots.
REDB_HEADER_BYTES = 320
BOTH_TOPICS = (TOPIC, OFFSETS_TOPIC)


def flip_index(injector: Injector, nodes: Sequence[int]) -> None:
    directory, generator = _any_partition_dir(injector, nodes[0], [TOPIC]), injector.fork_generator()
    suffix = generator.choice([".index", ".timeindex"])

    def sealed_indexes() -> list[Path]:
        indexes = (segment.with_suffix(suffix) for segment in sorted(directory.glob("*.log"))[:-1])
        return [index for index in indexes if content_of(index)]

    index = generator.choice(await_any(injector, sealed_indexes, f"{directory} has no sealed index"))
    with damaging(injector, nodes, needs_start=True):
        flip(injector, index, generator.randrange(index.stat().st_size), generator)
        damaged = index.read_bytes()
    injector.cluster.wait_for(lambda: f"{index} is still damaged" if content_of(index) == damaged else None)
    await_repair(injector, nodes[0])


def flip_recovery_point(injector: Injector, nodes: Sequence[int]) -> None:
    _flip_in_state_file(injector, nodes, ["recovery-point", "segment-list.*"])


def flip_flush_point(injector: Injector, nodes: Sequence[int]) -> None:
    _flip_in_state_file(injector, nodes, ["flush-point"])


def flip_producer_state(injector: Injector, nodes: Sequence[int]) -> None:
    _flip_in_state_file(injector, nodes, ["*.snapshot"], [TOPIC])


def flip_topic_id(injector: Injector, nodes: Sequence[int]) -> None:
    path, generator = _any_partition_dir(injector, nodes[0]) / "partition.metadata", injector.fork_generator()
    whole = path.read_bytes()
    with damaging(injector, nodes, needs_start=True):
        flip(injector, path, generator.randrange(len(whole)), generator)
    injector.cluster.wait_for(lambda: None if content_of(path) == whole else f"{path} is still damaged")
    await_repair(injector, nodes[0])


def flip_metadata_log(injector: Injector, nodes: Sequence[int]) -> None:
    path, generator = injector.cluster.nodes[nodes[0]].data_dir / "metadata.redb", injector.fork_generator()
    place = generator.choice(["header", "anywhere", "name", "name"])
    with damaging(injector, nodes, needs_start=True):
        if place == "header":
            flip(injector, path, generator.randrange(REDB_HEADER_BYTES), generator)
        elif place == "anywhere":
            flip(injector, path, _any_used_position(path, generator), generator)
        else:
            # Most of the file is old copies of pages. To hit the one in use, every copy of the name gets a flip.
            names = re.finditer(f'"{TOPIC}"'.encode(), path.read_bytes())
            flip_each(injector, path, [name.start() + 1 for name in names], generator)
    await_repair(injector, nodes[0])


def _flip_in_state_file(
    injector: Injector, nodes: Sequence[int], patterns: Sequence[str], topics: Sequence[str] = BOTH_TOPICS
) -> None:
    """A node keeps replacing these files, so what it holds afterwards is judged only by what clients get."""
    directory, generator = _any_partition_dir(injector, nodes[0], topics), injector.fork_generator()
    why_none = f"{directory} has no {' or '.join(patterns)}"

    def files() -> list[Path]:
        return sorted(path for pattern in patterns for path in directory.glob(pattern) if any(content_of(path)))

    def why_not_flipped() -> str | None:
        with suppress(FileNotFoundError):
            if found := files():
                path = generator.choice(found)
                flip(injector, path, _any_used_position(path, generator), generator)
                return None
        return why_none

    await_any(injector, files, why_none)
    # A file that has only just appeared might not outlast a power cut.
    injector.await_recovery()
    with damaging(injector, nodes, needs_start=True):
        injector.cluster.wait_for(why_not_flipped)
    await_repair(injector, nodes[0])


def _any_partition_dir(injector: Injector, node: int, topics: Sequence[str] = BOTH_TOPICS) -> Path:
    topic = injector.generator.choice(topics)
    partition = injector.generator.choice(PARTITIONS if topic == TOPIC else OFFSETS_PARTITIONS)
    return injector.cluster.nodes[node].partition_dir(topic, partition)


def _any_used_position(path: Path, generator: random.Random) -> int:
    return generator.choice([position for position, byte in enumerate(path.read_bytes()) if byte])
