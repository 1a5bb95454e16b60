"""Fills topics on one broker, and times their copies to another broker or another directory."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from tests.support.admin_tools import AdminTools, write_plan
from tests.support.batches import MIB
from tests.support.brokers import Broker
from tests.support.checks import MeasurementError
from tests.support.cluster import WAIT_TIMEOUT_SECS, Cluster

BROKERS = SOURCE, TARGET = 1, 2
RECORD_BYTES = 1_000
POLL_SECS = 0.025
PLAN = Path("plan.json")


class Copy(NamedTuple):
    size_bytes: int
    secs: float
    cpu_secs: float
    """This is the CPU time of both brokers together."""


def touch_memory(size_bytes: int) -> None:
    """Fills page cache and frees it, as the harness does, since a virtual machine gets idle memory back slowly."""
    with TemporaryFile(dir=Path.cwd()) as file:
        file.writelines(repeat(bytes(MIB), size_bytes // MIB))


@dataclass
class FilledTopic:
    cluster: Cluster
    tools: AdminTools
    name: str
    partitions: int
    cpu_secs_of: Callable[[Broker], float] = Broker.cpu_secs

    def copy_to_broker(self, flags: str = "") -> Copy:
        """Adds a replica to each partition. That is then deleted again, outside the measurement."""
        copy = self._time(f"{self._plan(BROKERS)} {flags}", lambda: self._has_isr(len(BROKERS)))
        self.tools.run(f"reassign-partitions --execute {self._plan((SOURCE,))}")
        self.cluster.wait_for(lambda: self.why_stored_on(TARGET))
        return copy

    def copy_to_directory(self, directory: Path, flags: str = "") -> Copy:
        def has_arrived() -> bool:
            replicas = self.tools.stored_replicas(SOURCE, self.name)
            return all(replica.directory == directory and not replica.is_future for replica in replicas)

        return self._time(f"{self._plan((SOURCE,), directory)} {flags}", has_arrived)

    def _time(self, flags: str, has_ended: Callable[[], bool]) -> Copy:
        size_bytes = sum(replica.size_bytes for replica in self.tools.stored_replicas(SOURCE, self.name))
        touch_memory(2 * size_bytes)
        cpu_before, start = self._cpu_secs(), time.monotonic()
        self.tools.run(f"reassign-partitions --execute {flags}")
        while not has_ended():
            if time.monotonic() - start > WAIT_TIMEOUT_SECS:
                raise MeasurementError(f"{self.name} was not copied in {WAIT_TIMEOUT_SECS} s")
            time.sleep(POLL_SECS)
        copy = Copy(size_bytes, time.monotonic() - start, self._cpu_secs() - cpu_before)
        # This removes the throttles.
        self.tools.run(f"reassign-partitions --verify --reassignment-json-file={PLAN}")
        return copy

    def _plan(self, replicas: tuple[int, ...], *log_dirs: Path) -> str:
        return write_plan(PLAN, {(self.name, number): replicas for number in range(self.partitions)}, log_dirs)

    def _cpu_secs(self) -> float:
        return sum(map(self.cpu_secs_of, self.cluster.nodes.values()))

    def _has_isr(self, size: int) -> bool:
        return all(
            len(state.isr) == size for (topic, _), state in self.cluster.partitions().items() if topic == self.name
        )

    def why_stored_on(self, node: int) -> str | None:
        paths = (path for directory in self.cluster.nodes[node].log_dirs for path in directory.glob(f"{self.name}-*"))
        return next((f"{path} is still there" for path in paths), None)


@contextmanager
def filled_topic(binary: Path, cluster: Cluster, name: str, partitions: int, size_bytes: int) -> Iterator[FilledTopic]:
    """The topic has one replica, and about so many bytes in batches of 16 KiB. It is deleted afterwards."""
    topic = FilledTopic(cluster, AdminTools(binary, cluster.bootstrap), name, partitions)
    with cluster.connect(SOURCE) as connection:
        # Apache Kafka would keep a deleted replica's files for a minute.
        connection.create_placed_topic(name, [[SOURCE]] * partitions, {"file.delete.delay.ms": "0"})
    cluster.wait_for(lambda: None if (name, partitions - 1) in cluster.partitions() else f"{name} is not listed")
    records = f"--num-records={size_bytes // RECORD_BYTES} --record-size={RECORD_BYTES} --throughput=-1"
    topic.tools.run(f"producer-perf-test --topic={name} {records} --command-property batch.size=16384 linger.ms=50")
    # The writes of the fill would otherwise compete with the first copy.
    subprocess.check_call(["sync", "--file-system", cluster.nodes[SOURCE].data_dir])
    yield topic
    topic.tools.run(f"topics --delete --topic={name}")
    cluster.wait_for(lambda: topic.why_stored_on(SOURCE))
