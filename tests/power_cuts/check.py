"""Checks that real power cuts lose nothing that was acknowledged or read, with the default durability. It needs root.

A lone node loses its power 100 times, and three nodes at once 20 times, on ext4 and on XFS. Meanwhile clients write,
read, commit offsets, commit and abort transactions, delete records and make a topic again, and the nodes roll, compact
and apply retention. After each cut every log is read back, and the producers must carry on. Each run is then repeated
with log.write.caching=true until it loses an acknowledged record, which shows that the cuts are real.

The seed fixes the lengths of the rounds and their kinds, but not what the nodes are doing at a cut. A run stops at its
first failure, and keeps the logs, the data and the journals of the last cut under $TMPDIR.
"""

import argparse
import itertools
import logging
import random
import shutil
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from tests.crashes.history import Anomaly
from tests.faults import loop_disk
from tests.power_cuts.history import Found
from tests.power_cuts.machines import Setup, powered
from tests.power_cuts.rounds import REQUIRED_COUNTS, Rounds
from tests.support.brokers import BrokerError
from tests.support.checks import Finding, MeasurementError, argument_parser, positive_count, print_findings
from tests.support.logs import STEP_LOG, log_clients_to, log_step
from tests.support.namespace import restart_with_only_loopback

CUTS_BY_NODES = {1: 100, 3: 20}
MOST_CUTS_FOR_A_LOSS = 10
# A shorter run may by chance have no cut of some kind.
FEWEST_CUTS_OF_EVERY_KIND = 20
STOPPED = "errors that stopped the run"
EXAMPLES, LOG_LINES = 5, 25


def cut_repeatedly(
    setup: Setup, cuts: int, seed: int, expects_loss: bool, directory: Path
) -> tuple[Found, Counter[str]]:
    with powered(setup, directory) as machines, closing(Rounds(machines, seed, not expects_loss)) as rounds:
        try:
            rounds.prepare()
            for number in range(1, cuts + 1):
                if Anomaly.LOST in rounds.found if expects_loss else rounds.found:
                    break
                rounds.cut(number)
                rounds.counts["cuts"] += 1
            if not (rounds.found or expects_loss):
                rounds.restart_cleanly()
        except (BrokerError, MeasurementError, OSError) as error:
            logging.exception("the run has stopped")
            rounds.found[STOPPED].append(repr(error))
        if rounds.found:
            machines.copy_disks()
        return rounds.found, rounds.counts


def run(setup: Setup, cuts: int, seed: int, expects_loss: bool, parent: Path) -> list[Finding]:
    name = f"{setup.file_system}, {setup.nodes} node{'s' * (setup.nodes > 1)}{', write.caching' * expects_loss}"
    directory = parent / name.replace(",", "").replace(" ", "-")
    directory.mkdir()
    log_step(name)
    started_at = time.monotonic()
    found, counts = cut_repeatedly(setup, cuts, seed, expects_loss, directory)
    print(f"{name}, in {time.monotonic() - started_at:.0f} s:")
    for subject, count in sorted(counts.items()):
        print(f"  {subject}: {count}")

    if expects_loss:
        findings = [Finding(Anomaly.LOST, len(found.get(Anomaly.LOST, [])), 1, float("inf"))]
    else:
        findings = [
            Finding("cuts", counts["cuts"], cuts, cuts),
            Finding("anomalies", sum(map(len, found.values())), 0, 0),
        ]
        if counts["cuts"] >= FEWEST_CUTS_OF_EVERY_KIND:
            findings += [Finding(kind, counts[kind], 1, float("inf")) for kind in REQUIRED_COUNTS]
    has_passed = all(finding.holds() for finding in findings)
    for anomaly, cases in found.items():
        print(f"  {anomaly}: {len(cases)}", *([] if has_passed else cases[:EXAMPLES]), sep="\n    ")
    if has_passed:
        shutil.rmtree(directory)
    else:
        explain_failure(found, directory)
    return [finding._replace(subject=f"{name}: {finding.subject}") for finding in findings]


def explain_failure(found: Found, directory: Path) -> None:
    (directory / "anomalies.txt").write_text("".join(f"{kind}: {case}\n" for kind in found for case in found[kind]))
    for log in sorted(directory.glob("node-*.log")):
        # A start can log the same message for every partition, which would push all others out.
        runs = itertools.groupby(log.read_text().splitlines(), key=lambda line: line.split()[1:6])
        lines = [line for _, similar in runs for line in itertools.islice(similar, EXAMPLES)]
        print(f"  {log} ends, without most of its repetitions:", *lines[-LOG_LINES:], sep="\n    ")


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("--cuts", type=positive_count, help="for each run (default: 100 of one node, 20 of three)")
    parser.add_argument("--nodes", type=int, choices=CUTS_BY_NODES, help="by default both")
    parser.add_argument("--file-system", choices=loop_disk.MKFS, help="by default both")
    parser.add_argument("--write-caching", choices=["false", "true"], help="by default both")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="by default a random one")
    parser.add_argument(
        "--override", action="append", default=[], metavar="KEY=VALUE", help="a further setting for every node"
    )
    return parser.parse_args()


def check() -> bool:
    arguments = parse_arguments()
    file_systems = [arguments.file_system] if arguments.file_system else list(loop_disk.MKFS)
    for file_system in file_systems:
        if reason := loop_disk.why_unavailable(file_system):
            raise MeasurementError(f"no power can be cut on {file_system}, since {reason}")
    restart_with_only_loopback(with_own_mounts=True)

    directory, findings = Path(mkdtemp(prefix="logwheel-power-cuts-")), list[Finding]()
    log_clients_to(logging.FileHandler(directory / "clients.log"))
    STEP_LOG.addHandler(logging.FileHandler(directory / "cuts.log"))
    log_step(f"seed {arguments.seed}, in {directory}")
    node_counts = [arguments.nodes] if arguments.nodes else list(CUTS_BY_NODES)
    modes = [arguments.write_caching == "true"] if arguments.write_caching else [False, True]
    for nodes, file_system, is_caching in itertools.product(node_counts, file_systems, modes):
        properties = [*arguments.override, *(["log.write.caching=true"] if is_caching else [])]
        cuts = MOST_CUTS_FOR_A_LOSS if is_caching else arguments.cuts or CUTS_BY_NODES[nodes]
        setup = Setup(arguments.binary, file_system, nodes, properties)
        findings += run(setup, cuts, arguments.seed, is_caching, directory)

    if has_passed := print_findings(findings):
        shutil.rmtree(directory)
    print(f"seed {arguments.seed}", "passed" if has_passed else f"FAILED; logs and data are in {directory}")
    return has_passed
