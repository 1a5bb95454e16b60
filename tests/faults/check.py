"""Checks that three nodes lose, double and change nothing under faults of processes, disks, networks and clocks.

Real producers write at acks=all to 3 replicas with min.insync.replicas=2, while consumers read and offsets are
committed, and two programs copy every record in transactions. After each fault all replicas must catch up, with no
repair by hand, and every client must be served again. At the end the clients' histories and the copies are compared
with the log, and the replicas with each other. No transaction may be left open.

With --file-system, which needs root, each node has a loop device of its own. Power cuts are then real, and a leader
whose disk is full or dead must hand over within 5 s. Faults that cannot be had are reported as skipped.

The seed fixes the faults, their victims and their lengths, but not what the nodes are doing when a fault begins.
30 minutes take about 1 GB under $TMPDIR. After a failure the logs, the data and the list of faults are kept there.
"""

import argparse
import logging
import random
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from tempfile import mkdtemp

from tests.faults.copies import COPIES, COPY_PARTITIONS
from tests.faults.hosts import Hosts, Need, set_up, why_unmet
from tests.faults.injector import Injector
from tests.faults.kinds import FAULTS
from tests.faults.load import BYTES_PER_SEC, PARTITIONS, TOPIC, Load
from tests.faults.loop_disk import MKFS
from tests.faults.rounds import inject_repeatedly, judge, read_back, schedule
from tests.faults.settings import Durability, settings
from tests.support.checks import Finding, MeasurementError, argument_parser, print_findings
from tests.support.cluster import NODES, running_cluster
from tests.support.logs import STEP_LOG, log_clients_to, log_step
from tests.support.namespace import restart_with_only_loopback

UNIT_SECS = {"s": 1, "m": 60, "h": 3600}
LONGEST_HOLD_SECS = 8
# A disk has this much beside the records. XFS refuses to be smaller.
SPARE_DISK_BYTES = 300 << 20


def seconds(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+) *([smh])", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 1h")
    return int(match[1]) * UNIT_SECS[match[2]]


def fault_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in FAULTS]:
        raise argparse.ArgumentTypeError(f"no fault is called {unknown[0]!r}; choose from {', '.join(FAULTS)}")
    return names


def run(arguments: argparse.Namespace, hosts: Hosts, directory: Path) -> list[Finding]:
    properties = settings(arguments.durability, bool(hosts.links), BYTES_PER_SEC * arguments.duration)
    commands = hosts.commands(arguments.binary, properties)
    with running_cluster(commands, directory, hosts.data_dirs) as cluster:
        cluster.create_topic(TOPIC, [NODES[partition % len(NODES)] for partition in PARTITIONS])
        cluster.create_topic(COPIES, [NODES[partition % len(NODES)] for partition in COPY_PARTITIONS])
        load = Load(cluster.bootstrap, directory)
        # A short run has no time for long faults.
        injector = Injector(cluster, hosts, load, arguments.durability, min(LONGEST_HOLD_SECS, arguments.duration / 30))
        with load.running(broker.address for broker in cluster.nodes.values()):
            try:
                inject_repeatedly(injector, schedule(arguments.faults, arguments.seed, arguments.duration))
            except MeasurementError as error:
                # The histories may still say what went wrong.
                log_step(f"error: {error}")
                load.failures.append(str(error))
            logs = read_back(cluster, load)
        return judge(injector, logs)


def run_and_keep_data(arguments: argparse.Namespace, needs: Collection[Need], directory: Path) -> bool:
    """After a failure the nodes' data is copied off their loop devices, which do not outlast the run."""
    has_passed = False
    with set_up(
        needs, arguments.file_system, SPARE_DISK_BYTES + BYTES_PER_SEC * arguments.duration, directory
    ) as hosts:
        try:
            has_passed = print_findings(run(arguments, hosts, directory))
        finally:
            if not has_passed:
                for node, data_dir in hosts.data_dirs.items():
                    subprocess.run(["cp", "--archive", data_dir, directory / f"data-{node}"])
    return has_passed


def drop_unavailable(arguments: argparse.Namespace) -> tuple[set[Need], list[str]]:
    """Takes the faults that cannot be had out of the arguments. Returns what to set up, and lines that report them."""
    unmet = {need: reason for need in Need if (reason := why_unmet(need, arguments.file_system))}
    if arguments.file_system and Need.LOOP_DISKS in unmet:
        raise MeasurementError(f"skipped all faults on {arguments.file_system}, since {unmet[Need.LOOP_DISKS]}")
    skipped = defaultdict[str, list[str]](list)
    for fault in list(arguments.faults):
        if reasons := [unmet[need] for need in FAULTS[fault].needs if need in unmet]:
            skipped[reasons[0]].append(fault)
            arguments.faults.remove(fault)
    report = [f"skipped: {', '.join(faults)}, since {reason}" for reason, faults in skipped.items()]
    if not arguments.faults:
        raise MeasurementError("\n".join(["no fault is left to run", *report]))
    # The nodes get a network of their own wherever they can, so that nothing else reaches them.
    needs = {Need.NETWORK, *(need for fault in arguments.faults for need in FAULTS[fault].needs)}
    return needs - unmet.keys(), report


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--duration", type=seconds, default="30m", help="each fault comes at least once (default: 30m)")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), help="by default a random one")
    parser.add_argument("--faults", type=fault_names, default=list(FAULTS), help=f"some of {', '.join(FAULTS)}")
    parser.add_argument("--file-system", choices=MKFS, help="by default the nodes have plain directories")
    parser.add_argument(
        "--durability",
        type=Durability,
        choices=list(Durability),
        default=Durability.DEFAULT,
        help="the broker's default, flush.messages=1 or write.caching=true, for every topic",
    )
    arguments = parser.parse_args()
    if arguments.file_system and arguments.durability is Durability.WRITE_CACHING:
        parser.error("with write caching a power cut of all nodes may lose records, so leave out --file-system")
    needs, skipped = drop_unavailable(arguments)
    if Need.NETWORK in needs:
        restart_with_only_loopback(with_own_mounts=bool(arguments.file_system) or Need.NAMES in needs)

    directory, has_passed = Path(mkdtemp(prefix="logwheel-faults-")), False
    log_clients_to(logging.FileHandler(directory / "clients.log"))
    STEP_LOG.addHandler(logging.FileHandler(steps := directory / "faults.log"))
    log_step(f"seed {arguments.seed}, in {directory}")
    try:
        has_passed = run_and_keep_data(arguments, needs, directory)
    finally:
        if has_passed:
            shutil.rmtree(directory)
        else:
            print(f"the faults were:\n{steps.read_text()}", end="")
        for line in skipped:
            print(line)
        print(f"seed {arguments.seed}", "passed" if has_passed else f"FAILED; logs and data are in {directory}")
    return has_passed
