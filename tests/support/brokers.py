"""Logwheel and Apache Kafka as child processes on loopback, behind one interface."""

import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

REPOSITORY = Path(__file__).resolve().parents[2]
SCRIPTS = REPOSITORY / "scripts"
START_TIMEOUT_SECS = 180
STOP_TIMEOUT_SECS = 60
# These options suit a client that does not run long enough to repay the optimising compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
WRITE_CACHING = "log.write.caching=true"
"""With this property Logwheel acknowledges from the page cache, as Apache Kafka does."""


class BrokerError(Exception):
    """A broker did not start, or did not stop cleanly."""


class Broker:
    """A command that takes `--data-dir`, prints `listening on HOST:PORT` and exits 0 on SIGTERM."""

    address: str
    """The address changes with each start, unless the command names a port."""

    def __init__(self, command: Sequence[str | Path], data_dir: Path, log: Path | None = None) -> None:
        """Without `log`, the broker writes to this process's standard error."""
        self.data_dir = data_dir
        self.further_dirs: list[Path] = []
        """From its next start on, a Logwheel has these in `log.dirs` after `data_dir`."""
        self.log = log
        self._command = command
        self._process: subprocess.Popen[str] | None = None

    def change_command(self, command: Sequence[str | Path]) -> None:
        """The next start runs this command."""
        self._command = command

    def start(self) -> None:
        self.spawn()
        self.await_address()

    @property
    def log_dirs(self) -> list[Path]:
        return [self.data_dir, *self.further_dirs]

    def spawn(self) -> None:
        listed = ",".join(map(str, self.log_dirs))
        flags = ["--override", f"log.dirs={listed}"] if self.further_dirs else ["--data-dir", listed]
        with self.log.open("ab") if self.log else nullcontext() as log:
            # The broker has a session of its own, so that Ctrl-C reaches it only once, through `stop`.
            self._process = subprocess.Popen(
                [*self._command, *flags], stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
            )

    def has_output(self) -> bool:
        """Returns whether `await_address` would return or fail at once."""
        assert self._process is not None
        assert self._process.stdout is not None
        return bool(select.select([self._process.stdout], [], [], 0)[0])

    def await_address(self) -> None:
        assert self._process is not None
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

    def kill(self) -> None:
        """Sends SIGKILL, and returns once the process has ended."""
        assert self._process is not None
        with self._process as process:
            try:
                if process.poll() is not None:
                    raise BrokerError(f"{self._command[0]} had already exited with status {process.returncode}")
                # A script that started the server is left to tidy up after it.
                os.kill(self.server_pid, signal.SIGKILL)
            finally:
                self._process = None

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def unasked_exit_status(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def server_pid(self) -> int:
        """Returns the server's own process id, which differs from `pid` where a script started the server."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return int(children[0]) if children else self.pid

    @property
    def pid(self) -> int:
        if self._process is None:
            raise BrokerError("the broker is not running")
        return self._process.pid

    def cpu_secs(self) -> float:
        """Returns the CPU time of all the server's threads, io_uring's workers included."""
        # Python has no clock_getcpuclockid(3). This is the id that it returns on Linux.
        return time.clock_gettime(~self.server_pid << 3 | 2)

    def pin(self, cpu: int) -> None:
        subprocess.check_output(["taskset", "--all-tasks", "--cpu-list", "--pid", str(cpu), str(self.server_pid)])

    def restart(self) -> None:
        self.stop()
        self.start()

    def partition_dir(self, topic: str, partition: int) -> Path:
        paths = [directory / f"{topic}-{partition}" for directory in self.log_dirs]
        return next(filter(Path.exists, paths), paths[0])


def logwheel(
    binary: Path, cores: Sequence[int], properties: Sequence[str] = (), port: int = 0, host: str = "127.0.0.1"
) -> list[str | Path]:
    return [*logwheel_with_listeners(binary, cores, properties), "--listen", f"{host}:{port}"]


def logwheel_with_listeners(binary: Path, cores: Sequence[int], properties: Sequence[str]) -> list[str | Path]:
    """The properties name the listeners, and the broker's address is that of the first."""
    return [binary, "serve", "--cores", ",".join(map(str, cores)), *(f"--override={line}" for line in properties)]


def on_broker_cpu(command: Sequence[str | Path]) -> list[str | Path]:
    """The command then has all its threads on the broker's CPU from its start."""
    return ["taskset", "--cpu-list", str(broker_and_load_cpu()[0]), *command]


def apache_kafka() -> list[str | Path]:
    return [SCRIPTS / "start-kafka"]


@contextmanager
def running(command: Sequence[str | Path]) -> Iterator[Broker]:
    """Starts a broker on a scratch directory. Afterwards the broker is stopped and the directory deleted."""
    with TemporaryDirectory(prefix="logwheel-check-") as scratch:
        broker = Broker(command, Path(scratch, "data"))
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def free_ports(names: Iterable[str]) -> dict[str, int]:
    """Returns another port for each name."""
    with ExitStack() as held:
        return {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


def broker_and_load_cpu() -> tuple[int, int]:
    first, last = first_and_last_cpu()
    if first == last:
        raise BrokerError("this check needs two CPUs, one for the brokers and one for the load")
    return first, last


def first_and_last_cpu() -> tuple[int, int]:
    """Returns the first and the last CPU that this process may run on, which are the same if it has only one."""
    allowed = os.sched_getaffinity(0)
    return min(allowed), max(allowed)
