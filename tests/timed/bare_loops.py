"""The bare loops are examples of the same build as the binary, and show the most that a machine can do."""

from pathlib import Path

from tests.support.checks import MeasurementError


def bare_loop_program(binary: Path, name: str) -> Path:
    """The name may have spaces or hyphens between its words."""
    program = binary.parent / "examples" / name.replace("-", "_").replace(" ", "_")
    if not program.is_file():
        raise MeasurementError(f"{program} is missing; cargo build --release --bins --examples makes it")
    return program
