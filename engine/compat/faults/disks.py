"""What a power cut does to a stopped node's files, and whether replicas hold the same."""

import json
import os
import random
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from lib.segments import batch_digests, stored_batches


def _synced_sizes(partition_dir: Path) -> dict[int, int]:
    """By each segment's base offset."""
    point = partition_dir / "recovery-point"
    segments = json.loads(point.read_text().split("\n", 1)[1])["segments"] if point.exists() else []
    return {segment["base_offset"]: segment["size"] for segment in segments}


def cut_unsynced_tail(partition_dir: Path, chance: random.Random) -> int:
    """Keeps none or some of what the recovery point does not vouch for. Returns how many bytes of batches went."""
    synced = _synced_sizes(partition_dir)
    vouched = sum(synced.values())
    unsynced = max(0, sum(batch.size_bytes for batch in stored_batches(partition_dir)) - vouched)
    kept = chance.choice([0, int(unsynced * chance.random())])
    spare = kept
    for segment in sorted(partition_dir.glob("*.log")):
        floor, size = synced.get(int(segment.stem), 0), segment.stat().st_size
        os.truncate(segment, min(size, floor + spare))
        spare = max(0, spare - (size - floor))
    return unsynced - kept


def differing_batches(replicas: Sequence[Path]) -> list[int]:
    """Their places in the log. One that a replica lacks differs too."""
    side_by_side = zip_longest(*map(batch_digests, replicas))
    return [place for place, digests in enumerate(side_by_side) if len(set(digests)) > 1]
