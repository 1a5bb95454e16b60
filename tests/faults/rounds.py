"""Injects one fault after another into a loaded cluster, then reads everything back and checks it."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from tests.crashes.history import Anomaly, Outcome, Read, anomalies
from tests.faults.copies import CopyAnomaly, copy_anomalies, group_of, read_copies
from tests.faults.disks import differences
from tests.faults.history import CLIENT_FAILURES, ClusterAnomaly, count_anomalies, lost_commits, poll_anomalies
from tests.faults.injector import Injector
from tests.faults.kinds import FAULTS
from tests.faults.load import PARTITIONS, TOPIC, Load, read_logs
from tests.support.checks import Finding, MeasurementError, progress
from tests.support.cluster import Cluster
from tests.support.journal import JOURNAL
from tests.support.logs import log_step

HANDOVER_LIMIT_SECS = 5
# Fewer simulated power cuts may by chance all lose nothing.
FEWEST_CUTS_FOR_A_LOSS = 8


def schedule(faults: Sequence[str], seed: int, duration_secs: float) -> Iterator[tuple[str, float]]:
    """Yields each fault with a seed of its own. All come once before any comes again, even if that takes longer."""
    generator, end = random.Random(seed), time.monotonic() + duration_secs
    is_first_pass = True
    while is_first_pass or time.monotonic() < end:
        for fault in generator.sample(faults, len(faults)):
            if is_first_pass or time.monotonic() < end:
                yield fault, generator.random()
        is_first_pass = False


def inject_repeatedly(injector: Injector, rounds: Iterator[tuple[str, float]]) -> None:
    injected, slowest_secs = Counter[str](), dict[str, float]()
    injector.await_recovery()
    for fault, seed in rounds:
        injected[fault] += 1
        log_step(f"round {injected.total()}: {fault}, from record {injector.load.mark()}")
        injector.inject(FAULTS[fault].inject, seed)
        healed_at = time.monotonic()
        injector.await_recovery()
        slowest_secs[fault] = max(slowest_secs.get(fault, 0), waited := time.monotonic() - healed_at)
        log_step(f"  all in sync and every client served after {waited:.1f} s")
    for fault, times in sorted(injected.items()):
        print(f"{fault}: injected {times}, slowest recovery {slowest_secs[fault]:.1f} s")


def read_back(cluster: Cluster, load: Load) -> list[list[Read]]:
    """Ends the writing. Returns each partition's log, once the consumers have reached and committed its end."""
    load.stop_writing.set()
    cluster.wait_for(lambda: cluster.why_unhealthy() if load.has_finished_writing() else "records are still unanswered")
    logs = read_logs(cluster.bootstrap, TOPIC, len(PARTITIONS))

    def why_behind() -> str | None:
        for partition, log in enumerate(logs):
            for name in (*load.polls, *(group_of(copier.protocol) for copier in load.copiers)):
                if log and (offset := cluster.committed_offset(name, TOPIC, partition)) <= log[-1].offset:
                    return f"the consumer {name} has committed {offset} of {len(log)} on partition {partition}"
        return None

    try:
        cluster.wait_for(why_behind)
    except MeasurementError as error:
        load.failures.append(str(error))
    return logs


def left_over_directories(cluster: Cluster) -> list[str]:
    """Waits for the nodes to remove what they had set aside or were deleting, and returns what is still there."""
    expected = {JOURNAL, *(f"{topic}-{partition}" for topic, partition in cluster.partitions())}

    def left_over() -> list[str]:
        paths = (path for broker in cluster.nodes.values() for path in broker.data_dir.iterdir())
        return [str(path) for path in paths if path.is_dir() and path.name not in expected]

    with suppress(MeasurementError):
        cluster.wait_for(lambda: ", ".join(left_over()))
    return left_over()


def judge(injector: Injector, logs: Sequence[Sequence[Read]]) -> list[Finding]:
    """The clients must have stopped, so that the files stand still."""
    cluster, load, counts = injector.cluster, injector.load, Counter[str]()
    count = partial(count_anomalies, counts, lambda line: progress(f"  {line}"))

    for partition, (sends, log) in enumerate(zip(load.sends, logs, strict=True)):
        count(f"partition {partition}", anomalies(sends, log))
        for name, polls in load.polls.items():
            count(f"partition {partition}, consumer {name}", poll_anomalies(sends, log, polls[partition]))
    for topic, histories in injector.remade_topics.items():
        for partition, log in enumerate(read_logs(cluster.bootstrap, topic, len(histories))):
            count(f"{topic}-{partition}", anomalies(histories[partition], log))
    count("cluster", {CopyAnomaly.HANGING: cluster.hanging_transactions()})
    copies = read_copies(cluster.bootstrap, "read_committed")
    aborted_copies = len(read_copies(cluster.bootstrap, "read_uncommitted")) - len(copies)
    for copier, (partition, log) in itertools.product(load.copiers, enumerate(logs)):
        copied = [Read(copy.offset, copy.number) for copy in copies if copy[:2] == (copier.protocol, partition)]
        count(f"partition {partition}, {copier.protocol} copier", copy_anomalies(log, copied))
    fetched = {group: cluster.committed_offset(group, TOPIC, 0) for group in load.commits}
    count("groups", {ClusterAnomaly.COMMIT_LOST: lost_commits(load.commits, fetched)})
    cluster.wait_for(cluster.why_unhealthy)
    for topic, partition in cluster.partitions():
        count(f"{topic}-{partition}", {ClusterAnomaly.DIVERGED: differences(cluster, topic, partition)})
    count("disks", {ClusterAnomaly.LEFT_OVER: left_over_directories(cluster)})
    count("clients", {CLIENT_FAILURES: load.failures})
    cluster.check_alive()

    outcomes = Counter(send.outcome for sends in load.sends for send in sends)
    print("records:", ", ".join(f"{outcomes[outcome]} {outcome.name.lower()}" for outcome in Outcome))
    print(f"offsets committed: {len(load.commits)}")
    print(f"consumers replaced because librdkafka deadlocked: {load.deadlocks}")
    for copier in load.copiers:
        endings = "".join(f"; {ending}: {times}" for ending, times in copier.endings.items())
        print(f"transactions that the {copier.protocol} copier committed: {copier.commits}{endings}")
    subjects = (*Anomaly, *ClusterAnomaly, *CopyAnomaly, CLIENT_FAILURES)
    findings = [Finding(subject, counts[subject], 0, 0) for subject in subjects]
    findings.append(Finding("aborted copies that the logs hold", aborted_copies, 1, float("inf")))
    for state, times in sorted(injector.handover_secs.items()):
        findings.append(Finding(f"slowest handover from a {state} disk, s", max(times), 0, HANDOVER_LIMIT_SECS))
    if injector.hosts.links and not injector.syncs_every_record and len(injector.lost_tails) >= FEWEST_CUTS_FOR_A_LOSS:
        findings.append(Finding("tails that one replica really lost", sum(injector.lost_tails), 1, float("inf")))
    return findings
