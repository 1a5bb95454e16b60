"""Apache Kafka's own command-line tools, pointed at the broker under test."""

import os
import subprocess
from pathlib import Path

from tests.support.brokers import QUICK_JVM, SCRIPTS, Broker

TIMEOUT_SECS = 120


def run_tool(
    name: str | Path, broker: Broker, *arguments: str | Path, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """`name` may include a subcommand, or be the path of a Java program that takes `--bootstrap-server` first."""
    words = name.split() if isinstance(name, str) else [str(name)]
    return subprocess.run(
        [SCRIPTS / "kafka-tool", *words, "--bootstrap-server", broker.address, *arguments],
        input=stdin,
        env=os.environ | {"KAFKA_OPTS": QUICK_JVM},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECS,
        check=False,
    )


def tool(name: str | Path, broker: Broker, *arguments: str | Path, stdin: str = "") -> str:
    finished = run_tool(name, broker, *arguments, stdin=stdin)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
