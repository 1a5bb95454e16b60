"""Checks that one node grows into a cluster and is retired with no record lost or doubled, and no long pause.

An idempotent producer writes at acks=all, and a consumer group of each protocol reads. Meanwhile a single node grows to
three voters and then four brokers, topics go from one replica to three, the cluster is rebalanced, and the first node
is drained and removed. In the first round no write may wait more than 2 s. In each later one a random node, and
sometimes the tool, gets kill -9 in some of the steps, which are then run again.

The seed fixes the steps, the victims and the delays. A round takes about a minute. After a failure its logs and data
are kept under $TMPDIR.
"""

import logging
import random
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from tests.crashes.history import Anomaly
from tests.faults.history import CLIENT_FAILURES, ClusterAnomaly
from tests.growth.nodes import GrowingCluster
from tests.growth.rounds import THROTTLES_LEFT, Result, run_round
from tests.growth.steps import STEPS
from tests.support.checks import Finding, argument_parser, positive_count, print_findings, print_table, progress
from tests.support.logs import log_clients_to
from tests.support.namespace import restart_with_only_loopback

LONGEST_WAIT_SECS = 2


def run_and_keep_failure(binary: Path, seed: int, kills: int) -> Result:
    directory, has_passed = Path(mkdtemp(prefix="logwheel-growth-")), False
    cluster = GrowingCluster(binary, directory)
    with closing(logging.FileHandler(directory / "clients.log")) as log:
        log_clients_to(log)
        try:
            result = run_round(cluster, seed, kills)
            is_fast = kills > 0 or max(result.longest_wait_secs.values()) <= LONGEST_WAIT_SECS
            has_passed = is_fast and result.anomalies.total() == 0
            return result
        finally:
            cluster.kill_all()
            if has_passed:
                shutil.rmtree(directory)
            else:
                progress(f"  this round FAILED; logs and data are in {directory}")


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive_count, default=8, help="rounds with kills (default: 8)")
    parser.add_argument("--kills", type=positive_count, default=3, help="steps with a kill in each (default: 3)")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="of the first round with kills")
    parser.add_argument("--only", choices=("timed", "kills"), help="run only the first round, or only the others")
    arguments = parser.parse_args()
    if arguments.kills > len(STEPS):
        parser.error(f"--kills is more than the {len(STEPS)} steps")
    restart_with_only_loopback()

    findings, counts = [], Counter[str]()
    if arguments.only != "kills":
        progress("a round without kills")
        counts, waits = run_and_keep_failure(arguments.binary, 0, 0)
        print_table([["Step", "Longest wait, s"], *([step, f"{secs:.2f}"] for step, secs in waits.items())])
        slowest = max(waits, key=waits.__getitem__)
        findings.append(Finding(f"longest wait of a write, s, in {slowest!r}", waits[slowest], 0, LONGEST_WAIT_SECS))
    if arguments.only != "timed":
        for seed in range(arguments.seed, arguments.seed + arguments.rounds):
            progress(f"a round with kills, seed {seed}")
            counts.update(run_and_keep_failure(arguments.binary, seed, arguments.kills).anomalies)
    subjects = (*Anomaly, *ClusterAnomaly, THROTTLES_LEFT, CLIENT_FAILURES)
    return print_findings([*findings, *(Finding(subject, counts[subject], 0, 0) for subject in subjects)])
