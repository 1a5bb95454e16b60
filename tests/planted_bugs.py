"""Plants bugs in a copy of the engine, one at a time, and checks that a seeded simulation catches each.

The simulations must first pass on the copy as it is. The copy is built in target/planted-bugs, which takes a few
minutes the first time.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.support.brokers import REPOSITORY
from tests.support.checks import MeasurementError, print_table, progress


class Simulation(NamedTuple):
    package: str
    target: str
    test: str


REPLICA = Simulation("logwheel-replica", "simulation", "nothing_committed")
TRANSACTIONS = Simulation("logwheel-transactions", "simulation", "no_transaction_hangs")
GROUPS = Simulation("logwheel-groups", "groups", "no_partition_has_two_owners_while_the_group_migrates")


class Bug(NamedTuple):
    simulation: Simulation
    name: str
    path: str
    right: str
    wrong: str


BUGS = [
    Bug(
        REPLICA,
        "truncating to the high watermark",
        "engine/replica/src/replica/follower.rs",
        "self.log.truncate_to(to)",
        "self.log.truncate_to(to.min(self.log.high_watermark()))",
    ),
    Bug(
        REPLICA,
        "a follower that defers its flush at the high watermark too",
        "engine/replica/src/flush.rs",
        "log.log_end_offset < leaders_high_watermark",
        "leaders_high_watermark > 0",
    ),
    Bug(
        REPLICA,
        "acknowledging before a sync that the topic asks for",
        "engine/replica/src/flush.rs",
        "else { log.flushed_offset }",
        "else { log.written_offset }",
    ),
    Bug(
        REPLICA,
        "acknowledging before the journal's write ends",
        "engine/storage/src/journal/state.rs",
        "sequence <= state.confirmed",
        "sequence <= state.confirmed + 1",
    ),
    Bug(
        REPLICA,
        "freeing a file of the journal before its segments are synced",
        "engine/storage/src/log/journaling.rs",
        "self.flush_for_checkpoint().await",
        "self.write_behind().await",
    ),
    Bug(
        REPLICA,
        "admitting to the ISR a follower that is behind",
        "engine/replica/src/isr.rs",
        "&& offset >= committed_offset",
        "&& offset >= committed_offset - 1",
    ),
    Bug(
        REPLICA,
        "completing a reassignment before every new replica is in the ISR",
        "engine/cluster/src/controller/reassignment.rs",
        "!self.target_replicas().all(is_ready)",
        "!self.target_replicas().any(is_ready)",
    ),
    Bug(
        TRANSACTIONS,
        "appending a batch whose marker landed while its coordinator was asked",
        "engine/replica/src/transactions.rs",
        "guard != verification.guard ||",
        "false && guard != verification.guard ||",
    ),
    Bug(
        TRANSACTIONS,
        "letting a late marker end the next transaction",
        "engine/replica/src/transactions.rs",
        "epoch < producer.epoch || is_of_earlier_transaction",
        "epoch < producer.epoch || false && is_of_earlier_transaction",
    ),
    Bug(
        TRANSACTIONS,
        "aborting a late transaction without fencing its producer",
        "engine/transactions/src/end_transaction.rs",
        "        metadata.raise_epoch();\n        self.store(\n",
        "        self.store(\n",
    ),
    Bug(
        GROUPS,
        "giving a member a partition that another still holds",
        "engine/groups/src/consumer/reconciliation.rs",
        "!self.held.contains(partition) ||",
        "true ||",
    ),
]


def copy_sources(copy: Path) -> None:
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=REPOSITORY, text=True).split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)


def first_violation(simulation: Simulation, copy: Path) -> str | None:
    """Returns the seed and the invariant that failed. A copy that does not compile is an error, and not a catch."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")).resolve() / "planted-bugs"
    environment = {**os.environ, "CARGO_TARGET_DIR": str(target)}
    command = ["cargo", "test", "--locked", "--package", simulation.package, "--test", simulation.target]
    subprocess.run([*command, "--quiet", "--no-run"], cwd=copy, env=environment, check=True)
    run = subprocess.run(
        [*command, simulation.test], cwd=copy, env=environment, capture_output=True, text=True, check=False
    )
    if "1 passed" in run.stdout:
        return None
    messages = re.findall(r"panicked at .*\n(.*)", run.stdout)
    if len(messages) != 2:
        raise MeasurementError(f"the simulation ended without naming a seed:\n{run.stdout}{run.stderr}")
    invariant, seed = messages
    return f"{seed}: {invariant}"


def violation_with(bug: Bug, copy: Path) -> str | None:
    path = copy / bug.path
    source = path.read_text()
    if source.count(bug.right) != 1:
        raise MeasurementError(f"{bug.path} must hold {bug.right!r} exactly once")
    path.write_text(source.replace(bug.right, bug.wrong))
    violation = first_violation(bug.simulation, copy)
    path.write_text(source)
    return violation


def check() -> bool:
    argparse.ArgumentParser(sys.argv[0], description=__doc__).parse_args()
    with TemporaryDirectory(prefix="logwheel-planted-") as scratch:
        copy = Path(scratch)
        copy_sources(copy)
        progress("simulating the code as it is")
        for simulation in (REPLICA, TRANSACTIONS, GROUPS):
            if violation := first_violation(simulation, copy):
                raise MeasurementError(f"the simulation of {simulation.package} fails with no bug planted: {violation}")
        violations = {}
        for bug in BUGS:
            progress(f"simulating {bug.name}")
            violations[bug.name] = violation_with(bug, copy)
    print_table([["Bug", "Caught by"], *([name, found or "NOTHING"] for name, found in violations.items())])
    return all(violations.values())
