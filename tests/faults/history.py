"""Compares what consumers were given while faults went on with the log that is left, and commits with what is kept."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import TypeVar

from tests.crashes.history import Outcome, Read, Send

CLIENT_FAILURES = "failures of clients"
Kind = TypeVar("Kind", bound=str)


class ClusterAnomaly(StrEnum):
    UNSEEN = "acknowledged records that a consumer never saw"
    CHANGED = "polled records since replaced or gone"
    ABORTED_READ = "failed records polled"
    POLL_SKIP = "polls that skip an offset"
    POLL_REWIND = "polls that go back"
    COMMIT_LOST = "committed offsets lost or changed"
    DIVERGED = "batches that differ between replicas"
    LEFT_OVER = "directories that belong to no partition"


def poll_anomalies(
    sends: Sequence[Send], log: Sequence[Read], polled: Sequence[Read]
) -> dict[ClusterAnomaly, list[int]]:
    """Returns each kind of anomaly in a consumer's polls of a partition from offset 0, with its records' numbers."""
    seen, kept = {read.number for read in polled}, set(log)
    steps = [(read.offset - before.offset, read.number) for before, read in pairwise([Read(-1, 0), *polled])]
    found = {
        ClusterAnomaly.UNSEEN: [
            send.number for send in sends if send.outcome is Outcome.ACKNOWLEDGED and send.number not in seen
        ],
        ClusterAnomaly.CHANGED: [read.number for read in polled if read not in kept],
        ClusterAnomaly.ABORTED_READ: [
            send.number for send in sends if send.outcome is Outcome.FAILED and send.number in seen
        ],
        ClusterAnomaly.POLL_SKIP: [number for step, number in steps if step > 1],
        ClusterAnomaly.POLL_REWIND: [number for step, number in steps if step < 1],
    }
    return {anomaly: numbers for anomaly, numbers in found.items() if numbers}


def lost_commits(acknowledged: Mapping[str, int], fetched: Mapping[str, int]) -> list[str]:
    """Returns the groups whose fetched offset is not the one that was acknowledged."""
    return [group for group, offset in acknowledged.items() if fetched.get(group) != offset]


def count_anomalies(
    counts: Counter[str], report: Callable[[str], None], where: object, found: Mapping[Kind, Sequence[object]]
) -> None:
    """Adds the cases of each kind to the counts, and reports a few examples."""
    for anomaly, examples in found.items():
        counts[anomaly] += len(examples)
        if examples:
            report(f"{where}: {len(examples)} {anomaly}, such as {examples[:3]}")
