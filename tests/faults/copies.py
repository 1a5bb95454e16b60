"""Keeps a transactional copier running, and compares what the copiers wrote with the logs that they read."""

import select
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import NamedTuple, Self

from tests.clients.confluent import ConfluentKafka
from tests.crashes.history import Read
from tests.support.checks import MeasurementError
from tests.support.cluster import KILL_WITH_PARENT

COPIES, COPY_PARTITIONS = "copies", range(3)
GROUP_PROTOCOLS = ("classic", "consumer")
ORDERLY_EXIT, SENT_BACK_EXIT = 3, 4
# Each of a copier's calls times out well before this, whatever the brokers do, unless librdkafka itself is stuck.
SILENCE_SECS = 6
ENDINGS = {
    -signal.SIGKILL: "killed in a transaction",
    ORDERLY_EXIT: "fenced, or given a damaged batch",
    SENT_BACK_EXIT: "sent back by librdkafka",
}


class CopyAnomaly(StrEnum):
    MISSING = "records that a copy lacks"
    DOUBLED = "records copied twice"
    FOREIGN = "copies of no record"
    REORDERED = "copies out of order"
    HANGING = "hanging transactions"


class Copy(NamedTuple):
    """Both copiers write to the same partitions, so that their transactions overlap there."""

    protocol: str
    partition: int
    offset: int
    number: int

    def encode(self) -> bytes:
        return " ".join(map(str, self)).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self:
        protocol, *numbers = value.decode().split()
        return cls(protocol, *map(int, numbers))


def group_of(protocol: str) -> str:
    return f"copier-{protocol}"


def read_copies(bootstrap: str, isolation_level: str) -> list[Copy]:
    fetched = ConfluentKafka(isolation_level).consume(bootstrap, COPIES, len(COPY_PARTITIONS))
    return [Copy.decode(record.value or b"") for _, record in fetched]


def copy_anomalies(log: Sequence[Read], copied: Sequence[Read]) -> dict[CopyAnomaly, list[Read]]:
    """Returns each kind of anomaly in one copier's copy of one partition, with the records."""
    times_copied = Counter(copied)
    found = {
        CopyAnomaly.MISSING: [read for read in log if read not in times_copied],
        CopyAnomaly.DOUBLED: [read for read, times in times_copied.items() if times > 1],
        CopyAnomaly.FOREIGN: sorted(times_copied.keys() - set(log)),
        CopyAnomaly.REORDERED: [later for earlier, later in pairwise(times_copied) if later.offset < earlier.offset],
    }
    return {anomaly: reads for anomaly, reads in found.items() if reads}


class Supervisor:
    def __init__(self, bootstrap: str, protocol: str, directory: Path) -> None:
        self.protocol = protocol
        self.newest_copied = -1
        self.commits = 0
        self.endings = Counter[str]()
        self._command = [*KILL_WITH_PARENT, sys.executable, "-m", "tests.faults.copier", bootstrap, protocol]
        self._log = directory / f"{group_of(protocol)}.log"

    def run(self, stop: Event) -> None:
        """Starts the copier again whenever it ends in a way that is expected."""
        while not stop.is_set():
            with (
                self._log.open("ab") as log,
                subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log, bufsize=0) as copier,
            ):
                try:
                    if ending := self._follow(copier, stop):
                        self.endings[ending] += 1
                finally:
                    copier.kill()

    def _follow(self, copier: subprocess.Popen[bytes], stop: Event) -> str | None:
        assert copier.stdout is not None
        heard_at = time.monotonic()
        while not stop.is_set():
            if not select.select([copier.stdout], [], [], 0.1)[0]:
                if time.monotonic() - heard_at > SILENCE_SECS:
                    return "stuck in librdkafka"
            elif line := copier.stdout.readline():
                heard_at = time.monotonic()
                if line.startswith(b"committed "):
                    self.newest_copied = max(self.newest_copied, int(line.split()[1]))
                    self.commits += 1
            elif (status := copier.wait()) in ENDINGS:
                return ENDINGS[status]
            else:
                raise MeasurementError(f"the {self.protocol} copier exited with status {status}; see {self._log}")
        return None
