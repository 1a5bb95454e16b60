"""The bare loops are examples of the same build as the binary, and show the most that a machine can do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.brokers import Broker, on_broker_cpu, running
from tests.support.checks import MeasurementError


@contextmanager
def running_bare_loop(binary: Path, name: str) -> Iterator[Broker]:
    """Runs it on the broker's CPU. The name may have spaces or hyphens between its words."""
    program = binary.parent / "examples" / name.replace("-", "_").replace(" ", "_")
    if not program.is_file():
        raise MeasurementError(f"{program} is missing; cargo build --release --bins --examples makes it")
    with running(on_broker_cpu([program])) as loop:
        try:
            yield loop
        finally:
            loop.kill()
