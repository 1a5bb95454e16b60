"""Prints the figures, and judges each target whose contenders were measured."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from tests.support.checks import Finding, print_table
from tests.timed.durable.contenders import (
    BARE_JOURNAL_LOOP,
    BARE_LOOP,
    KAFKA,
    KAFKA_SYNCED,
    LOGWHEEL,
    LOGWHEEL_CACHED,
    LONE,
)
from tests.timed.durable.rounds import Results, Run

MULTIPLES: dict[str, dict[str, float]] = {
    KAFKA: {"single": 2.5, "16k": 2, "1000p": 10},
    KAFKA_SYNCED: {"single": 10, "16k": 6, "1000p": 80},
}
PERCENT_OF_JOURNAL_LOOP = 75
"""Every shape needs this much. It also excuses a multiple that the machine does not allow."""
PERCENT_OF_DISK = 80
MAX_US_ABOVE_BARE_WRITE = 150
MAX_LONE_CPU_MULTIPLE = 1.5


def _rate(runs: Sequence[Run]) -> float:
    return median(float(run["requests_per_sec"] or 0) for run in runs)


def _cpu_us_per_request(runs: Sequence[Run]) -> float:
    measured = [run for run in runs if run["records_acked"]]
    costs = [run["broker_cpu_ns_per_record"] * run["records_per_sec"] / run["requests_per_sec"] for run in measured]
    return float(median(costs or [math.nan])) / 1000


def _latency_us(runs: Sequence[Run], percentile: str) -> float:
    return median(float(run["ack_latency_us"][percentile]) if run["records_acked"] else math.inf for run in runs)


def _spread(runs: Sequence[Run]) -> str:
    rates = [run["requests_per_sec"] or 0 for run in runs]
    return f"{min(rates):,.0f} to {max(rates):,.0f}"


def print_figures(results: Results, shapes: Sequence[str], contenders: Sequence[str]) -> None:
    def table(title: str, of_shapes: Sequence[str], cell: Callable[[Sequence[Run]], str]) -> None:
        if of_shapes:
            rows = [[name, *(cell(results.runs[shape, name]) for shape in of_shapes)] for name in contenders]
            print_table([[title, *of_shapes], *rows])
            print()

    saturating = [shape for shape in shapes if shape != LONE]
    table(
        "Requests/s (µs of CPU each)", saturating, lambda runs: f"{_rate(runs):,.0f} ({_cpu_us_per_request(runs):.1f})"
    )
    table("The slowest and the fastest run", saturating, _spread)
    table(
        "Ack p50, p99, µs (µs of CPU each)",
        [LONE] if LONE in shapes else [],
        lambda runs: (
            f"{_latency_us(runs, 'p50'):,.0f}, {_latency_us(runs, 'p99'):,.0f} ({_cpu_us_per_request(runs):.0f})"
        ),
    )
    if results.disk_mib_per_sec:
        print(f"A bare synced sequential write: {_median_and_range(results.disk_mib_per_sec)} MiB/s")
    if results.disk_write_us:
        print(f"A bare synced write of one block: {_median_and_range(results.disk_write_us)} µs")


def _median_and_range(figures: Sequence[float]) -> str:
    return f"{median(figures):,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"


def judge(results: Results) -> Iterator[Finding]:
    """Without Kafka, Logwheel is held against the bare loops alone."""
    for (shape, contender), runs in results.runs.items():
        if contender != LOGWHEEL:
            continue
        if shape == LONE:
            above_us = _latency_us(runs, "p50") - median(results.disk_write_us)
            yield Finding(
                f"{shape}: ack p50, µs above a bare synced write", above_us, -math.inf, MAX_US_ABOVE_BARE_WRITE
            )
            continue
        yield from _judge_rates(shape, {name: _rate(each) for (of, name), each in results.runs.items() if of == shape})
        if shape == "256k":
            percent = 100 * median(run["wire_mib_per_sec"] or 0 for run in runs) / median(results.disk_mib_per_sec)
            yield Finding(f"{shape}: % of a bare synced sequential write", percent, PERCENT_OF_DISK, math.inf)
    costs = {name: _cpu_us_per_request(runs) for (shape, name), runs in results.runs.items() if shape == LONE}
    for ours, loop in ((LOGWHEEL, BARE_JOURNAL_LOOP), (LOGWHEEL_CACHED, BARE_LOOP)):
        if ours in costs and loop in costs:
            yield Finding(f"{LONE}: CPU of {ours}, times {loop}'s", costs[ours] / costs[loop], 0, MAX_LONE_CPU_MULTIPLE)


def _judge_rates(shape: str, rates: dict[str, float]) -> Iterator[Finding]:
    excused = ""
    for peer, targets in MULTIPLES.items():
        if peer not in rates or shape not in targets:
            continue
        multiple, needed = rates[LOGWHEEL] / rates[peer], targets[shape]
        if multiple >= needed or BARE_JOURNAL_LOOP not in rates:
            yield Finding(f"{shape}: times {peer}", multiple, needed, math.inf)
        else:
            excused += f", at {multiple:.2f} times {peer} and not {needed}"
    if BARE_JOURNAL_LOOP in rates:
        percent = 100 * rates[LOGWHEEL] / rates[BARE_JOURNAL_LOOP]
        yield Finding(f"{shape}: % of the bare journal loop{excused}", percent, PERCENT_OF_JOURNAL_LOOP, math.inf)
