"""Measures Logwheel with every record on disk beside Apache Kafka and the machine's ceilings, and judges the ratios.

  logwheel           its defaults, so an acknowledgement waits for the disk; warmed up, so that its journal has grown
  logwheel-fresh     the same, started on an empty directory for each run
  logwheel-cached    write.caching=true, and started for each run
  kafka              its defaults, so nothing is synced; warmed up, and then pinned
  kafka-synced       the same node, with flush.messages=1
  bare-loop          only receives, checks, appends to the page cache and acknowledges
  bare-journal-loop  the same, but acknowledges from a synced journal, whose file it has filled beforehand

Each gets the same one core and the load another, in a network namespace that has only loopback, under cubic. The shape
`lone` is 2,000 requests a second of one record each. It and `256k` are held against bare synced writes of the same
rounds. Exits 1 if a target is missed. Takes about ten minutes, holds at most 4 GiB under $TMPDIR, and needs a quiet
machine. `cargo build --release --bins --examples` builds what it runs. This takes half a minute:

  tests/run compare-kafka target/release/logwheel --shapes 16k --contenders logwheel,bare-journal-loop
"""

import argparse
import json
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.brokers import SCRIPTS
from tests.support.checks import (
    argument_parser,
    list_of,
    positive_count,
    positive_number,
    print_findings,
    program_path,
)
from tests.support.harness import draw_page
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.comparison.runs import print_warnings
from tests.timed.durable import contenders, verdicts
from tests.timed.durable.contenders import BASELINE, CONTENDERS, KAFKA, KAFKA_SYNCED, LONE, SHAPES
from tests.timed.durable.rounds import Rounds

REPORT_NAME = "durable"


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--shapes", type=list_of(SHAPES), default=list(SHAPES), help=f"(default: {','.join(SHAPES)})")
    add("--contenders", type=list_of(CONTENDERS), default=list(CONTENDERS), help="with commas between (default: all)")
    add("--baseline", type=program_path, metavar="BINARY", help="also measure this build, with its defaults")
    add("--override", action="append", default=[], metavar="KEY=VALUE", help="a broker config of Logwheel")
    add("--repeats", type=positive_count, default=3, help="of each run (default: 3)")
    add(
        "--warmup",
        type=positive_number,
        default=0.5,
        metavar="SECS",
        help="of each run (default: 0.5; 1000p: 2 or more)",
    )
    add("--duration", type=positive_number, default=1.5, metavar="SECS", help="of each run (default: 1.5)")
    add("--out", type=Path, metavar="DIRECTORY", help=f"keep {REPORT_NAME}.json, {LONE}.json and their pages here")
    return parser.parse_args()


def kafka_loads(shapes: list[str], names: list[str]) -> list[str]:
    """Small requests reach the compilers' thresholds soonest, so `single` stands in for the other plain shapes."""
    loads = [SHAPES["single"], *(SHAPES[shape] for shape in shapes if shape not in ("single", "256k"))]
    return [*loads, "--replay=fsync"] if KAFKA_SYNCED in names else loads


def check() -> bool:
    arguments = parse_arguments()
    binary, shapes = arguments.binary, arguments.shapes
    names = [*arguments.contenders, *([BASELINE] if arguments.baseline else [])]
    out = arguments.out.resolve() if arguments.out else None
    if out:
        out.mkdir(exist_ok=True)
    if KAFKA in names or KAFKA_SYNCED in names:
        subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()

    with TemporaryDirectory(prefix="logwheel-check-") as scratch, chdir(scratch), ExitStack() as stack:
        if arguments.baseline:
            Path(BASELINE).symlink_to(arguments.baseline)
        started = contenders.start(stack, names, binary, arguments.override, kafka_loads(shapes, names))
        results = Rounds(binary, arguments.warmup, arguments.duration).measure(shapes, started, arguments.repeats)

    print_warnings([run for runs in results.runs.values() for run in runs])
    # A page leads with latency where it has a fixed rate, so the lone requests get their own.
    for name, its_shapes in ((REPORT_NAME, set(shapes) - {LONE}), (LONE, set(shapes) & {LONE})):
        if out and its_shapes:
            report = out / f"{name}.json"
            report.write_text(json.dumps(results.as_report(name, its_shapes), separators=(",", ":")) + "\n")
            draw_page(binary, report)
    verdicts.print_figures(results, shapes, names)
    findings = list(verdicts.judge(results))
    return not findings or print_findings(findings)
