"""Logwheel and Apache Kafka as child processes on loopback, behind one interface."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

SCRIPTS = Path(__file__).resolve().parent.parent
START_TIMEOUT_SECS = 180
STOP_TIMEOUT_SECS = 60


class BrokerError(Exception):
    """A broker did not start, or did not stop cleanly."""


class Broker:
    """A command that takes `--data-dir`, prints `listening on HOST:PORT` and exits 0 on SIGTERM."""

    address: str
    """Changes with each start."""

    def __init__(self, command: Sequence[str | Path], data_dir: Path) -> None:
        self.data_dir = data_dir
        self._command = [*command, "--data-dir", data_dir]
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        # In a session of its own, so that Ctrl-C reaches it once, through `stop`.
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True, start_new_session=True)
        output = self._process.stdout
        assert output is not None
        readable, _, _ = select.select([output], [], [], START_TIMEOUT_SECS)
        line = output.readline() if readable else ""
        if not line.startswith("listening on "):
            raise BrokerError(f"{self._command[0]} printed {line!r} in place of its address")
        self.address = line.split()[-1]

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with process:
            process.terminate()
            try:
                status = process.wait(STOP_TIMEOUT_SECS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise BrokerError(f"{self._command[0]} still ran {STOP_TIMEOUT_SECS} s after SIGTERM") from None
        if status != 0:
            raise BrokerError(f"{self._command[0]} exited with status {status}")

    @property
    def pid(self) -> int:
        if self._process is None:
            raise BrokerError("the broker is not running")
        return self._process.pid

    def restart(self) -> None:
        self.stop()
        self.start()

    def partition_dir(self, topic: str, partition: int) -> Path:
        return self.data_dir / f"{topic}-{partition}"


def logwheel(binary: Path, cores: Sequence[int], properties: Sequence[str] = ()) -> list[str | Path]:
    overrides = [f"--override={line}" for line in properties]
    return [binary, "serve", "--listen", "127.0.0.1:0", "--cores", ",".join(map(str, cores)), *overrides]


def apache_kafka() -> list[str | Path]:
    return [SCRIPTS / "start-kafka"]


@contextmanager
def running(command: Sequence[str | Path]) -> Iterator[Broker]:
    """Starts a broker on a scratch folder. Afterwards it is stopped and the folder is gone."""
    with TemporaryDirectory(prefix="logwheel-check-") as scratch:
        broker = Broker(command, Path(scratch, "data"))
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


def first_and_last_cpu() -> tuple[int, int]:
    """Of those that this process may run on; the same one twice if there is no other."""
    allowed = os.sched_getaffinity(0)
    return min(allowed), max(allowed)
