"""Runs the commands of docs/runbooks.md as they are written, and checks the cluster after each runbook."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.clients.confluent import ConfluentKafka
from tests.clients.interface import Record
from tests.clients.waiting import wait_until
from tests.support.admin_tools import AdminTools
from tests.support.brokers import REPOSITORY
from tests.support.wire import Connection

TIMEOUT_SECS = 120
TOPIC, PARTITIONS, GROUP = "orders", 6, "billing"
# Each runbook leaves these voters and these brokers.
OUTCOMES = {
    "The example": ({1}, {1}),
    "Grow one node into three": ({1, 2, 3}, {1, 2, 3}),
    "Add a broker": ({1, 2, 3}, {1, 2, 3, 4}),
    "Replace a dead broker": ({1, 2, 3}, {1, 2, 3, 5}),
    "Retire a broker": ({1, 2, 3}, {1, 2, 3}),
    "Replace a disk": ({1, 2, 3}, {1, 2, 3}),
    "Roll a restart or an upgrade": ({1, 2, 3}, {1, 2, 3}),
    "Back up and restore": ({1, 2, 3}, {1, 2, 3}),
    "Replace a voter": ({2, 3, 6}, {2, 3, 6}),
    "Recover from the loss of most voters": ({2, 3, 6}, {2, 3, 6}),
}


def runbooks() -> dict[str, str]:
    sections = (REPOSITORY / "docs/runbooks.md").read_text().split("\n## ")[1:]
    return {text.partition("\n")[0]: "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)) for text in sections}


@pytest.fixture
def shell(tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[subprocess.Popen[str]]:
    """One shell runs the whole page, since the nodes are its children."""
    if pytestconfig.option.kafka:
        pytest.skip("the commands start Logwheel")
    (tmp_path / "logwheel").symlink_to(Path(pytestconfig.option.logwheel).resolve())
    # A node would otherwise take every CPU of a large machine.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    with subprocess.Popen(
        ["taskset", "--cpu-list", cpus, "bash", "-e"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)
    for log in sorted(tmp_path.glob("*.log")):
        print(f"{log.name}:\n{log.read_text()}")


def run(shell: subprocess.Popen[str], commands: str) -> None:
    print(f"{{\n{commands}\n}} </dev/null >&2\necho done", file=shell.stdin, flush=True)
    assert select.select([shell.stdout], [], [], TIMEOUT_SECS)[0], f"these did not end:\n{commands}"
    assert shell.stdout.readline() == "done\n", f"one of these failed:\n{commands}"


def address_of(node: int) -> str:
    return f"127.0.0.2{node}:9192"


def is_spread_over(brokers: set[int]) -> bool:
    """Returns whether each broker holds replicas, no other does, and each partition has all that it should in sync."""
    with Connection(address_of(min(brokers))) as connection:
        states = connection.metadata()[1].values()
    is_whole = all(len(state.isr) == len(state.replicas) == min(3, len(brokers)) for state in states)
    return is_whole and {node for state in states for node in state.replicas} == brokers


def lags(tools: AdminTools) -> set[str]:
    heading, *rows = map(str.split, tools.run(f"consumer-groups --describe --group={GROUP}").strip().splitlines())
    return {row[heading.index("LAG")] for row in rows}


def test_each_runbook_does_its_job_and_keeps_every_record_and_offset(shell, pytestconfig: pytest.Config) -> None:
    assert list(runbooks()) == list(OUTCOMES)
    client, values = ConfluentKafka(), [b"first"]
    for title, commands in runbooks().items():
        run(shell, commands)
        voters, brokers = OUTCOMES[title]
        tools = AdminTools(pytestconfig.option.logwheel, address_of(min(brokers)))
        wait_until(f"{brokers} hold all replicas after {title!r}", lambda brokers=brokers: is_spread_over(brokers))
        assert (tools.voters(), tools.registered_brokers(), tools.throttles()) == (voters, brokers, []), title
        assert lags(tools) == {"0"}, title

        records = [Record(partition, None, f"{title} {partition}".encode()) for partition in range(PARTITIONS)]
        client.produce(tools.bootstrap, TOPIC, records)
        values += [record.value for record in records]
        stored = [fetched.record.value for fetched in client.consume(tools.bootstrap, TOPIC, PARTITIONS)]
        assert sorted(stored) == sorted(values), title
        tools.run(f"consumer-groups --reset-offsets --group={GROUP} --topic={TOPIC} --to-latest --execute")
