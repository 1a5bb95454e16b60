"""Prints each comparison's figures, and checks its ratios against the targets."""

import math
from collections.abc import Iterator
from statistics import median_low
from typing import Any

from tests.support.checks import Finding, print_table
from tests.timed.comparison.runs import (
    BARE_JOURNAL_LOOP,
    BARE_LOOP,
    HYBRID,
    KAFKA,
    ONE_EXECUTOR,
    RING,
    TWO_EXECUTORS,
    Summaries,
)

MULTIPLES = {"single": 9, "16k": 5, "256k": 2, "1000p": 15, "fsync": 15, "fetch16k": 5, "fetch1m": 3}
"""Each target is a multiple of Kafka's rate. The client limits a fetch, so that counts records per CPU second."""
LIBRDKAFKA_MULTIPLE = 4
PERCENT_OF_BARE_LOOP = 75
"""Every produce shape needs this much of the better loop's rate. That excuses a multiple, but not that of `fsync`."""
PERCENT_OF_HYBRID = 90
CPU, MEMORY = "broker_cpu_ns_per_record", "broker_anonymous_memory_bytes"


def rate_and_cpu(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return ""
    requests = summary["requests_per_sec"]
    return f"{requests:,.0f} ({summary[CPU] * summary['records_per_sec'] / requests / 1000:.1f})"


def _judge_shape(shape: str, summaries: Summaries) -> Iterator[Finding]:
    rates = {each: summary["records_per_sec"] for (of, each), summary in summaries.items() if of == shape}
    multiple, needed = rates[RING] / rates[KAFKA], MULTIPLES[shape]
    if BARE_LOOP not in rates:
        cpu_multiple = summaries[shape, KAFKA][CPU] / summaries[shape, RING][CPU]
        yield Finding(f"{shape}: times less CPU than Kafka", cpu_multiple, needed, math.inf)
    else:
        if multiple >= needed or shape == "fsync":
            yield Finding(f"{shape}: times Kafka's rate", multiple, needed, math.inf)
        missed = "" if multiple >= needed else f", at {multiple:.1f} times Kafka's and not {needed}"
        percent = 100 * rates[RING] / max(rates[BARE_LOOP], rates[BARE_JOURNAL_LOOP])
        yield Finding(f"{shape}: % of the better bare loop's rate{missed}", percent, PERCENT_OF_BARE_LOOP, math.inf)
    yield Finding(f"{shape}: % of hybrid's rate", 100 * rates[RING] / rates[HYBRID], PERCENT_OF_HYBRID, math.inf)


def of_shapes(summaries: Summaries) -> list[Finding]:
    contenders = (RING, HYBRID, KAFKA, BARE_LOOP, BARE_JOURNAL_LOOP)
    rows = [[shape, *(rate_and_cpu(summaries.get((shape, each))) for each in contenders)] for shape in MULTIPLES]
    print_table([["Requests/s (µs of CPU each)", *contenders], *rows])
    ours, theirs = (max(summaries[shape, each][MEMORY] for shape in MULTIPLES) for each in (RING, KAFKA))
    memory = Finding(f"anonymous memory, % of Kafka's {theirs >> 20} MiB", 100 * ours / theirs, 0, 10)
    return [*(finding for shape in MULTIPLES for finding in _judge_shape(shape, summaries)), memory]


def _median_p99(summary: dict[str, Any]) -> int:
    """The summary's own p99 is of all runs together, so one stall would decide it."""
    return median_low(int(run["ack_latency_us"]["p99"]) for run in summary["runs"])


def of_clients(librdkafka: Summaries, latencies: dict[str, Summaries]) -> list[Finding]:
    costs = {each: librdkafka[None, each][CPU] for each in (RING, HYBRID, KAFKA, BARE_LOOP)}
    p99s = {
        share: {each: _median_p99(latency[None, each]) for each in (RING, HYBRID, KAFKA)}
        for share, latency in latencies.items()
    }
    print_table(
        [
            ["", *costs],
            ["librdkafka, ns of CPU a record", *(f"{cost:.0f}" for cost in costs.values())],
            *([f"ack p99 at a {share} of Kafka's peak, µs", *map(str, p99s[share].values()), ""] for share in p99s),
        ]
    )
    return [
        Finding("librdkafka: times less CPU than Kafka", costs[KAFKA] / costs[RING], LIBRDKAFKA_MULTIPLE, math.inf),
        *(
            Finding(f"Kafka's ack p99 at a {share}, times ours", p99[KAFKA] / p99[RING], 2.5, math.inf)
            for share, p99 in p99s.items()
        ),
    ]


def of_hop(hop: Summaries) -> list[Finding]:
    rise = hop["16k", TWO_EXECUTORS][CPU] / hop["16k", ONE_EXECUTOR][CPU] - 1
    return [Finding("a second executor: % more CPU a record", 100 * rise, -math.inf, 25)]
