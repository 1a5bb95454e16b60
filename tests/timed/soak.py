"""Runs the soak scenario, and checks that nothing drifts. `cold-reader` judges what its reader does to the others.

Each figure of the last third of the run is held against that of the first, with the reader and without, and no second
may stall. Takes 31 minutes, writes 95 GB, needs 23 GiB under $TMPDIR, and needs a quiet machine.
The broker has its defaults, so acknowledgements wait for the disk that the reader keeps busy.
"""

import json
import math
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.checks import Finding, argument_parser, print_findings, progress
from tests.support.harness import REPORT, bench_run, draw_page

FLAT = {
    "records_acked": ("throughput", 98, 102),
    "ack_p99_us": ("a second's p99", 0, 150),
    "broker_anonymous_memory_bytes": ("memory", 0, 125),
}
"""This gives each field of the series a name, and the range of percentages that counts as no drift."""
TURNS = 30
"""The harness divides a run into this many turns, and the cold reader reads in the odd ones."""


def drift(seconds: list[dict[str, Any]], when: str) -> Iterator[Finding]:
    third = len(seconds) // 3
    for field, (name, lowest, highest) in FLAT.items():
        figures = [second[field] or math.inf for second in seconds]
        first, last = median(figures[:third]), median(figures[-third:])
        progress(f"median {field} {when}: {first:,.0f} in the first third, {last:,.0f} in the last")
        yield Finding(f"{name} {when}, % of the first third's", 100 * last / first, lowest, highest)


def judge(run: dict[str, Any]) -> bool:
    seconds = [second for second in run["series"] if second["secs"] >= 1]
    rates = [second["records_acked"] for second in seconds]
    findings = [Finding("the slowest second, % of the median's rate", 100 * min(rates) / median(rates), 50, 100)]
    # A median over both kinds of turn would fall in the gap between them, and hide a drift in either.
    turn_secs = max(1, len(seconds) // TURNS)
    for parity, when in enumerate(["alone", "beside the reader"]):
        findings += drift([second for second in seconds if second["start_secs"] // turn_secs % 2 == parity], when)
    reading, is_cached = run["cold_reading"], any(warning["code"] == "page_cache_only" for warning in run["warnings"])
    alone, beside = reading["ack_latency_alone_us"]["p99"], reading["ack_latency_beside_us"]["p99"]
    progress(f"p99: {alone:,} µs alone, {beside:,} µs beside the cold reader")
    findings.append(
        Finding("cold reads from disk, MiB/s", 0 if is_cached else reading["wire_mib_per_sec"], 50, math.inf)
    )
    return print_findings(findings)


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--duration", default="30m", help="of the measured period (default: 30m)")
    parser.add_argument("--durability", choices=("default", "cache", "disk"), default="default", help="as in bench run")
    parser.add_argument("--out", type=Path, help="keep the report here, and its page beside it")
    arguments = parser.parse_args()
    out = arguments.out.resolve() if arguments.out else REPORT
    with TemporaryDirectory(prefix="logwheel-check-") as scratch, chdir(scratch):
        with bench_run(
            arguments.binary, f"soak --duration={arguments.duration} --durability={arguments.durability}", out
        ):
            pass
        if arguments.out:
            draw_page(arguments.binary, out)
        return judge(json.loads(out.read_bytes())["points"][0]["runs"][0])
