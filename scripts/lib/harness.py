"""Runs `logwheel bench run` in the current folder, which each check has to itself."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lib.checks import MeasurementError

REPORT = Path("report.json")


@contextmanager
def bench_run(binary: Path, flags: str, report: Path = REPORT) -> Iterator[subprocess.Popen[bytes]]:
    """Runs while the block does, and is waited for afterwards. What it prints is shown only if it fails."""
    REPORT.unlink(missing_ok=True)
    command = [str(binary), "bench", "run", f"--out={report}", *flags.split()]
    with Path("log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
            process.wait()
        finally:
            process.terminate()
    if process.returncode != 0:
        raise MeasurementError(f"bench run {flags} failed:\n{Path('log').read_text()}")


def draw_page(binary: Path, report: Path) -> None:
    """Beside the report, and from its folder, so that the page holds no path."""
    subprocess.check_output([binary, "bench", "report", report.name, f"--out={report.stem}.html"], cwd=report.parent)


def summaries() -> list[dict[str, Any]]:
    return [point["summary"] for point in json.loads(REPORT.read_bytes())["points"]]
