"""Logwheel's tools for operators, pointed at a cluster of either kind, with their output parsed."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.checks import MeasurementError

TIMEOUT_SECS = 180


class StoredReplica(NamedTuple):
    partition: str
    directory: Path
    size_bytes: int
    is_future: bool


def write_plan(
    path: Path, replicas: Mapping[tuple[str, int], Sequence[int]], log_dirs: Sequence[str | Path] = ()
) -> str:
    """Writes a plan for `reassign-partitions`, and returns the flag that names it. All partitions get `log_dirs`."""
    directories = {"log_dirs": list(map(str, log_dirs))} if log_dirs else {}
    partitions = [
        {"topic": topic, "partition": partition, "replicas": list(nodes), **directories}
        for (topic, partition), nodes in replicas.items()
    ]
    path.write_text(json.dumps({"version": 1, "partitions": partitions}))
    return f"--reassignment-json-file={path}"


@dataclass
class AdminTools:
    binary: Path
    bootstrap: str

    def command(self, words: str) -> list[str]:
        return [str(self.binary), *words.split(), f"--bootstrap-server={self.bootstrap}"]

    def run(self, words: str) -> str:
        finished = subprocess.run(self.command(words), capture_output=True, text=True, timeout=TIMEOUT_SECS)
        if finished.returncode != 0:
            raise MeasurementError(f"logwheel {words} exited with status {finished.returncode}:\n{finished.stderr}")
        return finished.stdout

    def voters(self) -> set[int]:
        rows = map(str.split, self.run("metadata-quorum describe --replication").splitlines()[1:])
        return {int(row[0]) for row in rows if row[-1] != "Observer"}

    def registered_brokers(self) -> set[int]:
        rows = self.run("cluster list-endpoints --include-fenced-brokers").splitlines()[1:]
        return {int(row.split()[0]) for row in rows}

    def stored_replicas(self, broker: int, topic: str) -> list[StoredReplica]:
        listing = self.run(f"log-dirs --describe --broker-list={broker} --topic-list={topic}").splitlines()[-1]
        return [
            StoredReplica(replica["partition"], Path(directory["logDir"]), replica["size"], replica["isFuture"])
            for directory in json.loads(listing)["brokers"][0]["logDirs"]
            for replica in directory["partitions"]
        ]

    def throttles(self) -> list[str]:
        """Returns the lines that show a throttle among the configs of brokers and topics."""
        described = "".join(self.run(f"configs --describe --entity-type={kind}") for kind in ("brokers", "topics"))
        return [line for line in described.splitlines() if ".throttled." in line or ".io.max.bytes." in line]
