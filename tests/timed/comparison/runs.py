"""Interleaved runs of several brokers, saved as reports and pages that call them by name."""

import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.brokers import WRITE_CACHING, Broker
from tests.support.checks import MeasurementError, progress
from tests.support.harness import draw_page
from tests.support.jvm import kafka_version

KAFKA, RING, HYBRID = "Apache Kafka", "Logwheel", "Logwheel, hybrid"
BARE_LOOP, BARE_JOURNAL_LOOP = "bare loop", "bare journal loop"
ONE_EXECUTOR, TWO_EXECUTORS = "one executor", "two executors"

Summaries = dict[tuple[str | None, str], dict[str, Any]]
"""The key is a replayed shape and a contender. Each summary also holds its point's `runs`."""


@dataclass
class InterleavedRuns:
    binary: Path
    scratch: Path
    out: Path
    load_cpu: int
    repeats: int

    def beside_logwheel(self, name: str, flags: str, others: Mapping[str, Broker]) -> Summaries:
        """Logwheel is started afresh for each run, in both I/O modes, on the CPU that the others are pinned to."""
        settings = f"--broker-set=io.mode=ring,hybrid --broker-set={WRITE_CACHING}"
        return self.among(name, f"{flags} {settings}", others, f"--broker-binary={self.binary}")

    def alone(self, name: str, flags: str) -> Summaries:
        return self.among(name, flags, {}, f"--broker-binary={self.binary}")

    def among(self, name: str, flags: str, brokers: Mapping[str, Broker], *more: str) -> Summaries:
        progress(f"measuring {name}")
        path = self.out / f"{name}.json"
        command = [str(self.binary), "bench", "run", *flags.split(), *more, f"--repeats={self.repeats}"]
        for broker in brokers.values():
            command += [f"--bootstrap-server={broker.address}", f"--broker-pid={broker.server_pid}"]
        subprocess.check_output(
            [*command, f"--load-cores={self.load_cpu}", f"--data-dir={self.scratch}", f"--out={path}"]
        )

        report = json.loads(path.read_bytes()) | {"name": name}
        names = {broker.address: contender for contender, broker in brokers.items()}
        for target in report["targets"]:
            target["name"] = names.get(target["name"], RING)
            if target["name"] == KAFKA:
                target["version"] = kafka_version(brokers[KAFKA])
        summaries = {}
        for point in report["points"]:
            point["target"] = names.get(point["target"], RING)
            is_hybrid = point["params"]["broker_config"].get("io.mode") == "hybrid"
            summary = point["summary"] | {"runs": point["runs"]}
            summaries[point["params"]["replay"], HYBRID if is_hybrid else point["target"]] = summary
        path.write_text(json.dumps(report, separators=(",", ":")) + "\n")
        print_warnings([run for point in report["points"] for run in point["runs"]])
        return summaries

    def publish(self, names: Iterable[str], directory: Path) -> None:
        """Copies these reports to the directory, each with its page."""
        for name in names:
            draw_page(self.binary, Path(shutil.copy(self.out / f"{name}.json", directory)))


def print_warnings(runs: list[dict[str, Any]]) -> None:
    counts = Counter(warning["code"] for run in runs for warning in run["warnings"])
    if "tmpfs" in counts:
        raise MeasurementError("$TMPDIR is in memory; point it at a disk")
    for code, count in counts.items():
        progress(f"  {code} in {count} of {len(runs)} runs")
