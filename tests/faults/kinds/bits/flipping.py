"""What the faults that flip a bit share: the flip, the node's state meanwhile, and the wait for its repair."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tests.faults.injector import Injector
from tests.support.checks import MeasurementError

Found = TypeVar("Found")


@contextmanager
def damaging(injector: Injector, nodes: Sequence[int], needs_start: bool) -> Iterator[None]:
    """The first node runs during the damage, or is stopped, alone or with the others.

    `needs_start` is for a file that only a start reads: a node that was running is then restarted.
    """
    if injector.generator.random() < 0.5:
        with injector.stopped(nodes[: injector.generator.choice([1, 1, len(nodes)])]):
            yield
    else:
        yield
        if needs_start:
            injector.hold(1)
            # The scrub may have failed the log meanwhile, and a stop before its recovery rightly exits with status 1.
            injector.kill(nodes[:1])
            injector.start(nodes[:1])


def flip(injector: Injector, path: Path, position: int, generator: random.Random) -> None:
    flip_each(injector, path, [position], generator)


def flip_each(injector: Injector, path: Path, positions: Sequence[int], generator: random.Random) -> None:
    if not positions:
        raise MeasurementError(f"{path} has nothing to flip")
    bit, others = generator.randrange(8), f", and of {len(positions) - 1} more," if positions[1:] else ""
    injector.log(f"flipping bit {bit} of byte {positions[0]}{others} in {path}")
    with path.open("r+b", buffering=0) as file:
        for chosen in positions:
            # A running node may have replaced the file with a shorter one since the position was chosen.
            position = min(chosen, os.fstat(file.fileno()).st_size - 1)
            [byte] = os.pread(file.fileno(), 1, position)
            os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), position)
        os.fsync(file.fileno())


def await_repair(injector: Injector, node: int) -> None:
    data_dir = injector.cluster.nodes[node].data_dir
    injector.await_recovery()
    injector.cluster.wait_for(lambda: ", ".join(f"{path} is still kept" for path in data_dir.glob("*-damaged/")))
    injector.log(f"node {node} has healed")


def await_any(injector: Injector, find: Callable[[], list[Found]], why_not: str) -> list[Found]:
    found: list[Found] = []

    def why_none() -> str | None:
        found.extend(find())
        return None if found else why_not

    injector.cluster.wait_for(why_none)
    return found


def content_of(path: Path) -> bytes:
    """A file that the node has just moved or deleted counts as empty."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
