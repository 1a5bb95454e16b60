"""Saturates Logwheel and Apache Kafka for minutes with retention deleting, and checks that Logwheel stays flat.

Each broker has its defaults, so Logwheel syncs every record and Kafka none. Each gets the same one core and the load
another, in a network namespace that has only loopback. The last third of a run is held against the first. The bytes
written to disk are those of the whole machine. Takes 45 minutes, holds at most 20 GiB under $TMPDIR, and needs a quiet
machine.
"""

import argparse
import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from tests.support.brokers import SCRIPTS, broker_and_load_cpu, free_port, logwheel, on_broker_cpu, running
from tests.support.checks import MeasurementError, argument_parser, list_of, positive_number, print_findings, progress
from tests.support.harness import REPORT, draw_page
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.comparison.runs import print_warnings
from tests.timed.durable.contenders import KAFKA, LOGWHEEL
from tests.timed.sustained import verdicts
from tests.timed.sustained.runs import GIB, PARTITIONS, RETENTION_CHECKS, Method, Outcome, measure
from tests.timed.warm_kafka import warm_kafka

CONTENDERS = (LOGWHEEL, KAFKA)
MIN_SECS = 4
WARMUP_SHARE = 0.05


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--minutes", type=positive_number, default=10, help="of each run, after a twentieth as warm-up (default: 10)")
    add("--shapes", type=list_of(PARTITIONS), default=list(PARTITIONS), help=f"(default: {','.join(PARTITIONS)})")
    add("--contenders", type=list_of(CONTENDERS), default=list(CONTENDERS), help=f"(default: {','.join(CONTENDERS)})")
    add("--override", action="append", default=[], metavar="KEY=VALUE", help="a broker config of Logwheel")
    add(
        "--retained-gib",
        type=positive_number,
        default=6,
        help="what retention keeps. With less than the kernel lets be dirty, data is deleted unwritten (default: 6)",
    )
    add("--out", type=Path, metavar="DIRECTORY", help="keep a report for each shape here, and its page")
    arguments = parser.parse_args()
    if arguments.minutes * 60 < MIN_SECS:
        parser.error(f"--minutes must make at least {MIN_SECS} seconds")
    return arguments


def measure_logwheel(method: Method, shape: str, overrides: list[str]) -> Outcome:
    broker_cpu, _ = broker_and_load_cpu()
    port = free_port()
    properties = [RETENTION_CHECKS, f"metrics.listen=127.0.0.1:{port}", *overrides]
    with running(on_broker_cpu(logwheel(method.binary, [broker_cpu], properties))) as broker:
        return measure(method, shape, broker, port)


def measure_kafka(method: Method, shape: str) -> Outcome:
    with warm_kafka(method.binary, ["--replay=single", f"--replay={shape}"], [RETENTION_CHECKS]) as broker:
        return measure(method, shape, broker)


def keep_report(binary: Path, contender: str, path: Path) -> None:
    """Adds the last run to the shape's report, under its contender's name."""
    latest = json.loads(REPORT.read_bytes())
    latest["targets"][0]["name"] = latest["points"][0]["target"] = contender
    so_far = Path(path.name)
    if so_far.exists():
        earlier = json.loads(so_far.read_bytes())
        latest = earlier | {key: earlier[key] + latest[key] for key in ("targets", "points")}
    so_far.write_text(json.dumps(latest | {"name": path.stem}, separators=(",", ":")) + "\n")
    shutil.copy(so_far, path)
    draw_page(binary, path)


def check() -> bool:
    arguments = parse_arguments()
    secs = arguments.minutes * 60
    method = Method(arguments.binary, WARMUP_SHARE * secs, secs, int(arguments.retained_gib * GIB))
    if shutil.disk_usage(gettempdir()).free < method.max_disk_bytes():
        raise MeasurementError(
            f"{gettempdir()} needs {method.max_disk_bytes() >> 30} GiB free; set TMPDIR to another disk"
        )
    out = arguments.out.resolve() if arguments.out else None
    if out:
        out.mkdir(exist_ok=True)
    if KAFKA in arguments.contenders:
        subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()

    outcomes = {}
    with TemporaryDirectory(prefix="logwheel-check-") as scratch, chdir(scratch):
        for shape in arguments.shapes:
            for contender in arguments.contenders:
                progress(f"measuring {contender} on {shape}")
                is_ours = contender == LOGWHEEL
                outcome = (
                    measure_logwheel(method, shape, arguments.override) if is_ours else measure_kafka(method, shape)
                )
                outcomes[shape, contender] = outcome
                print_warnings([outcome.run])
                verdicts.print_intervals(f"{shape}, {contender}", outcome.run)
                if out:
                    keep_report(method.binary, contender, out / f"sustained-{shape}.json")

    verdicts.print_totals(outcomes)
    ours = {shape: outcome for (shape, contender), outcome in outcomes.items() if contender == LOGWHEEL}
    return not ours or print_findings([finding for shape in ours for finding in verdicts.judge(shape, ours[shape])])
