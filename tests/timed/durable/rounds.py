"""Interleaved rounds, each with one run of every contender on every shape, and of the bare disk."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.support import balloon
from tests.support.brokers import broker_and_load_cpu
from tests.support.checks import progress
from tests.support.harness import REPORT, bench_run, only_run
from tests.timed.durable import bare_disk
from tests.timed.durable.contenders import KAFKA, KAFKA_SYNCED, LONE, LONE_RECORDS_PER_SEC, SHAPES, Contender

Run = dict[str, Any]

MANY_PARTITIONS = "1000p"
WARMUPS_ON_MANY_PARTITIONS_SECS = (2, 6, 25)
REQUESTS_UNTIL_INDEXED = 120
"""On `1000p`, every partition has got its first index entry after about this many requests."""
MAX_MIB_PER_SEC = {"single": 128, "16k": 1024, "256k": 1536, MANY_PARTITIONS: 384, LONE: 1}
"""These rates give a run its byte budget, which also bounds the page cache that the harness warms before it."""
MAX_MIB = 8192
RUNS_PER_RETRY = 5


@dataclass
class Results:
    runs: dict[tuple[str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))
    """The key is a shape and a contender."""
    reports: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    """This holds the report of each key's last run."""
    disk_mib_per_sec: list[float] = field(default_factory=list)
    disk_write_us: list[float] = field(default_factory=list)

    def as_report(self, name: str, shapes: Collection[str]) -> dict[str, Any]:
        """Returns their runs as one report, whose targets are the contenders. Its reader works out the summaries.

        A shape's points get equal params, so that the page shows them together. Each keeps its `ack_waited_for` and
        `durability_config`, and each run its own `warmup_ms` and `measured_secs`.
        """
        targets, points = {}, []
        params: dict[str, dict[str, Any]] = {}
        for (shape, contender), report in self.reports.items():
            if shape not in shapes:
                continue
            targets[contender] = report["targets"][0] | {"name": contender}
            [point] = report["points"]
            params.setdefault(shape, point["params"] | {"durability": "default"})
            merged = {"target": contender, "params": params[shape], "runs": self.runs[shape, contender]}
            points.append({key: value for key, value in (point | merged).items() if key != "summary"})
        first = next(iter(self.reports.values()))
        return first | {"name": name, "targets": list(targets.values()), "points": points}


@dataclass
class Rounds:
    binary: Path
    warmup_secs: float
    duration_secs: float
    results: Results = field(default_factory=Results)
    _warmup_steps: Counter[str] = field(default_factory=lambda: Counter({KAFKA_SYNCED: 1}))
    """This says which of the warm-ups on `1000p` each contender needs."""
    _retries_left: int = 0

    def measure(self, shapes: Sequence[str], contenders: Sequence[Contender], repeats: int) -> Results:
        self._retries_left = len(shapes) * len(contenders) * repeats // RUNS_PER_RETRY
        self._make_rounds([shape for shape in shapes if shape != LONE], contenders, repeats)
        if LONE in shapes:
            balloon.await_quiet()
            self._make_rounds([LONE], contenders, repeats)
        return self.results

    def _make_rounds(self, shapes: Sequence[str], contenders: Sequence[Contender], repeats: int) -> None:
        for repeat in range(repeats):
            for shape in shapes:
                # The order alternates, so that no contender always runs after the same one.
                for contender in reversed(contenders) if repeat % 2 else contenders:
                    run = self._steady_run(shape, contender) | {"repeat": repeat}
                    self._record(shape, contender, run)
                    progress(f"round {repeat + 1} of {repeats}, {shape}, {contender.name}: {describe(run)}")
                self._measure_disk(shape)

    def _record(self, shape: str, contender: Contender, run: Run) -> None:
        report = json.loads(REPORT.read_bytes())
        if contender.version:
            report["targets"][0]["version"] = contender.version
        self.results.reports[shape, contender.name] = report
        self.results.runs[shape, contender.name].append(run)

    def _measure_disk(self, shape: str) -> None:
        cpu, _ = broker_and_load_cpu()
        os.sync()
        if shape == "256k":
            self.results.disk_mib_per_sec.append(bare_disk.sequential_mib_per_sec(cpu, self.duration_secs))
        elif shape == LONE:
            self.results.disk_write_us.append(bare_disk.lone_write_us(cpu, self.duration_secs, LONE_RECORDS_PER_SEC))

    def _steady_run(self, shape: str, contender: Contender) -> Run:
        """Kafka makes a partition's index files at its first writes. For 1,000 that takes one second or fifteen."""
        if shape != MANY_PARTITIONS:
            return self._undisturbed_run(shape, contender, self.warmup_secs)
        is_kafka = contender.name in (KAFKA, KAFKA_SYNCED)
        while True:
            step = self._warmup_steps[contender.name]
            warmup_secs = max(WARMUPS_ON_MANY_PARTITIONS_SECS[step], self.warmup_secs)
            run = self._undisturbed_run(shape, contender, warmup_secs)
            if not is_kafka or is_steady(run, warmup_secs):
                return run
            progress(f"  {contender.name} may still have been starting after {warmup_secs} s: {describe(run)}")
            if step == len(WARMUPS_ON_MANY_PARTITIONS_SECS) - 1:
                return run
            self._warmup_steps[contender.name] += 1

    def _undisturbed_run(self, shape: str, contender: Contender, warmup_secs: float) -> Run:
        """Repeats a run once if the host took CPU time from it. The retries are limited, since some hosts always do."""
        run = self._run(shape, contender, warmup_secs)
        if self._retries_left and any(warning["code"] == "cpu_stolen" for warning in run["warnings"]):
            self._retries_left -= 1
            progress(f"  the host took {run['stolen_cpu_share']:.0%} of the CPU time, so that run is repeated")
            run = self._run(shape, contender, warmup_secs)
        return run

    def _run(self, shape: str, contender: Contender, warmup_secs: float) -> Run:
        _, load_cpu = broker_and_load_cpu()
        # Syncing a hundred files for each request, Kafka would answer too few in the usual time to give a rate.
        duration_secs = self.duration_secs * (3 if (shape, contender.name) == (MANY_PARTITIONS, KAFKA_SYNCED) else 1)
        warmup_ms = round(warmup_secs * 1000)
        times = f"--warmup={warmup_ms}ms --duration={duration_secs * 1000:.0f}ms"
        budget_mib = min(MAX_MIB, math.ceil(MAX_MIB_PER_SEC[shape] * (warmup_secs + duration_secs)))
        method = f"{times} --max-bytes={budget_mib}MiB --repeats=1 --load-cores={load_cpu}"
        # What an earlier run left in the page cache would otherwise be written during this one.
        os.sync()
        with bench_run(self.binary, f"{SHAPES[shape]} {contender.flags} {method}"):
            pass
        return only_run() | {"warmup_ms": warmup_ms}


def is_steady(run: Run, warmup_secs: float) -> bool:
    """Returns whether the index files were all made in the warm-up, going by the rate after it."""
    rates = [second["records_acked"] / second["secs"] for second in run["series"] if second["secs"] >= 0.4]
    is_rising = bool(rates) and rates[0] < 0.5 * rates[-1]
    return not is_rising and (run["requests_per_sec"] or 0) * warmup_secs >= REQUESTS_UNTIL_INDEXED


def describe(run: Run) -> str:
    if not run["records_acked"]:
        return "nothing was acknowledged"
    latency = run["ack_latency_us"]
    return (
        f"{run['requests_per_sec']:,.0f} requests/s, p50 {latency['p50']:,} µs, p99 {latency['p99']:,} µs, "
        f"its core {run['broker_cpu_share']:.0%} busy, {run['stolen_cpu_share'] or 0:.0%} stolen"
    )
