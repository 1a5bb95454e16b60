"""Apache Kafka's JVM: its version, and warming it up for as long as that takes on this machine."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tests.support.brokers import Broker
from tests.support.checks import MeasurementError, progress

KEEP_COMPILER_THREADS = ("--jvm-option", "-XX:-UseDynamicNumberOfCompilerThreads")
"""These arguments of start-kafka keep idle compiler threads, since the CPU time of one that ends cannot be read."""
MAX_ROUNDS = 12
IDLE_SHARE = 0.05


def compiler_secs(broker: Broker) -> float:
    secs = []
    for thread in Path(f"/proc/{broker.server_pid}/task").iterdir():
        with suppress(OSError):
            name, _, fields = (thread / "stat").read_text().rpartition(")")
            if "Compiler" in name:
                secs.append(sum(map(int, fields.split()[11:13])) / os.sysconf("SC_CLK_TCK"))
    if not secs:
        raise MeasurementError("the JVM has no compiler threads to watch")
    return sum(secs)


def kafka_version(broker: Broker) -> str:
    process = Path(f"/proc/{broker.server_pid}")
    java = subprocess.check_output([(process / "exe").resolve(), "--version"], text=True).splitlines()[1]
    command = (process / "cmdline").read_text().split("\0")
    jars = Path(command[command.index("-cp") + 1]).parent
    return f"{jars.name} on {java}"


def until_compiled(broker: Broker, loads: Sequence[str]) -> Iterator[str]:
    """Yields all the loads, round after round, until the JIT compilers have been idle through a round."""
    for _ in range(MAX_ROUNDS):
        before, began = compiler_secs(broker), time.monotonic()
        yield from loads
        share = (compiler_secs(broker) - before) / (time.monotonic() - began)
        progress(f"the JVM compiled for {share:.0%} of that round")
        if share < IDLE_SHARE:
            return
    raise MeasurementError(f"the JVM was still compiling after {MAX_ROUNDS} rounds of warming up")
