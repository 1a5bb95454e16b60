"""Takes one cluster through all the steps, with kills in some, and then reads everything back."""

import logging
import random
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from tests.crashes.history import anomalies
from tests.crashes.load import Partition
from tests.faults.disks import differences
from tests.faults.history import CLIENT_FAILURES, ClusterAnomaly, count_anomalies, lost_commits, poll_anomalies
from tests.faults.load import read_logs
from tests.faults.rounds import left_over_directories
from tests.growth.load import BACKLOG_RECORDS, GROUPS, PARTITIONS, TOPICS, Load
from tests.growth.nodes import FIRST_NODE, GrowingCluster
from tests.growth.steps import STEPS, Step
from tests.support.admin_tools import TIMEOUT_SECS
from tests.support.checks import MeasurementError, progress

LONGEST_DOWNTIME_SECS = 3
THROTTLES_LEFT = "throttles left behind"
COMMIT_TOPIC = PARTITIONS[0].topic


class Result(NamedTuple):
    anomalies: Counter[str]
    longest_wait_secs: dict[str, float]


def note(message: str) -> None:
    logging.info(message)
    progress(f"  {message}")


@contextmanager
def begun(step: Step, cluster: GrowingCluster) -> Iterator[subprocess.Popen[bytes] | None]:
    """Yields the step's tool, if it has one."""
    if (words := step.begin(cluster)) is None:
        yield None
        return
    with (
        (cluster.directory / "tools.log").open("ab", buffering=0) as log,
        subprocess.Popen(cluster.tools.command(words), stdout=log, stderr=subprocess.PIPE) as tool,
    ):
        log.write(f"$ logwheel {words}\n".encode())
        try:
            yield tool
        finally:
            tool.kill()


def await_tool(tool: subprocess.Popen[bytes]) -> str:
    """Returns the tool's standard error."""
    try:
        errors = tool.communicate(timeout=TIMEOUT_SECS)[1].decode()
    except subprocess.TimeoutExpired as error:
        raise MeasurementError(
            f"the tool still ran after {TIMEOUT_SECS} s:\n{(error.stderr or b'').decode()}"
        ) from None
    logging.info("the tool exited with status %d:\n%s", tool.returncode, errors)
    return errors


def interrupt(step: Step, cluster: GrowingCluster, generator: random.Random) -> None:
    """Begins the step, and kills a node and perhaps the tool. The node is started again, as a supervisor would."""
    with begun(step, cluster) as tool:
        delay_secs, downtime_secs = generator.uniform(0, step.usual_secs), generator.uniform(0, LONGEST_DOWNTIME_SECS)
        victim, kills_tool = generator.choice(sorted(cluster.nodes)), generator.random() < 0.4
        time.sleep(delay_secs)
        killed = f"node {victim}"
        cluster.nodes[victim].kill()
        if tool and kills_tool and tool.poll() is None:
            tool.kill()
            killed += " and the tool"
        note(f"{step.name}: killed {killed} after {delay_secs:.2f} s, for {downtime_secs:.1f} s")
        time.sleep(downtime_secs)
        cluster.nodes[victim].spawn()
        if tool and (errors := await_tool(tool)) and tool.returncode > 0:
            note(f"{step.name}: the tool failed with {errors[errors.find('error:') :].splitlines()[0]!r}")
    cluster.wait_for(cluster.why_not_serving)


def perform(step: Step, cluster: GrowingCluster, is_repeat: bool) -> None:
    with begun(step, cluster) as tool:
        if tool:
            errors = await_tool(tool)
            was_done = is_repeat and step.says_if_done and step.says_if_done in errors
            if tool.returncode != 0 and not was_done:
                raise MeasurementError(f"the step {step.name!r} failed with status {tool.returncode}:\n{errors}")
    cluster.wait_for(cluster.why_not_serving)
    cluster.wait_for(partial(step.why_unfinished, cluster))


def commit(cluster: GrowingCluster, group: str, offset: int) -> None:
    def why_not() -> str | None:
        for node in cluster.nodes:
            with cluster.connect(node) as connection:
                if connection.commit(group, COMMIT_TOPIC, offset) == 0:
                    return None
        return f"no node takes a commit of {group}"

    cluster.wait_for(why_not)


def grow(cluster: GrowingCluster, load: Load, generator: random.Random, kills: int) -> dict[str, int]:
    """Returns the offsets of groups that have committed only once, so that no later commit hides a loss."""
    interrupted, commits = generator.sample(STEPS, kills), {}
    cluster.wait_for(partial(load.stalled_since, BACKLOG_RECORDS))
    for step in STEPS:
        commits[f"before {step.name}"] = offset = load.mark()
        commit(cluster, f"before {step.name}", offset)
        logging.info("the step %r begins", step.name)
        load.step = step.name
        if step in interrupted:
            interrupt(step, cluster, generator)
        perform(step, cluster, is_repeat=step in interrupted)
        cluster.wait_for(partial(load.stalled_since, load.mark()))
    return commits


def why_groups_lag(cluster: GrowingCluster, load: Load) -> str | None:
    for partition, sends in load.sends.items():
        for group in GROUPS:
            if (offset := cluster.committed_offset(group, *partition)) < len(sends):
                return f"the group {group} has committed {offset} of {len(sends)} on {partition}"
    return None


def judge(cluster: GrowingCluster, load: Load, commits: Mapping[str, int]) -> Counter[str]:
    counts = Counter[str]()
    count = partial(count_anomalies, counts, note)

    for topic, partitions in TOPICS.items():
        for number, log in enumerate(read_logs(cluster.tools.bootstrap, topic, partitions)):
            sends = load.sends[partition := Partition(topic, number)]
            count(partition, anomalies(sends, log))
            for group, polls in load.polls.items():
                count(f"{partition}, group {group}", poll_anomalies(sends, log, polls[partition]))
            count(partition, {ClusterAnomaly.DIVERGED: differences(cluster, topic, number)})
    fetched = {group: cluster.committed_offset(group, COMMIT_TOPIC, 0) for group in commits}
    count("groups", {ClusterAnomaly.COMMIT_LOST: lost_commits(commits, fetched)})
    count("disks", {ClusterAnomaly.LEFT_OVER: left_over_directories(cluster)})
    count("configs", {THROTTLES_LEFT: cluster.tools.throttles()})
    count("clients", {CLIENT_FAILURES: load.failures})
    cluster.check_alive()
    return counts


def run_round(cluster: GrowingCluster, seed: int, kills: int) -> Result:
    cluster.add(FIRST_NODE)
    cluster.start([FIRST_NODE])
    for topic, partitions in TOPICS.items():
        cluster.tools.run(f"topics --create --topic={topic} --partitions={partitions}")
    load = Load(cluster.tools.bootstrap)
    with load.running():
        commits = grow(cluster, load, random.Random(seed), kills)
        load.stop_writing.set()
        cluster.wait_for(lambda: None if load.has_stopped_writing.is_set() else "records are still unanswered")
        cluster.wait_for(cluster.why_unhealthy)
        try:
            cluster.wait_for(partial(why_groups_lag, cluster, load))
        except MeasurementError as error:
            # The histories may say what went wrong.
            load.failures.append(str(error))
    waits = {step.name: load.longest_wait_secs[step.name] for step in STEPS}
    slowest = max(waits, key=waits.__getitem__)
    note(f"{sum(map(len, load.sends.values()))} records; the longest wait was {waits[slowest]:.2f} s, in {slowest!r}")
    return Result(judge(cluster, load, commits), waits)
