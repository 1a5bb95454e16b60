"""Runs librdkafka's own tests against the broker, and exits 1 unless all in tests/librdkafka/passes.txt pass.

They run in a network namespace that has only loopback, since some name outside addresses. Takes about twenty minutes,
and a few more to build the suite the first time.
"""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from tests.librdkafka.scenarios import SCENARIOS, Scenario, serving
from tests.support.brokers import QUICK_JVM, SCRIPTS
from tests.support.checks import argument_parser, progress
from tests.support.namespace import restart_with_only_loopback

PASSES = Path(__file__).with_name("passes.txt")
RUN_TIMEOUT_SECS = 600
# The suite infers the broker's APIs from this version. A later one would add the tests of share groups (KIP-932).
KAFKA_VERSION = "4.1.0"
# The suite calls these scripts of a Kafka release. The last runs its Java helpers.
KAFKA_SCRIPTS = {
    "kafka-acls.sh": f'exec {shlex.quote(str(SCRIPTS / "kafka-tool"))} acls "$@"',
    "kafka-topics.sh": f'exec {shlex.quote(str(SCRIPTS / "kafka-tool"))} topics "$@"',
    "kafka-run-class.sh": f'exec java {QUICK_JVM} -cp "$KAFKA_PATH/libs/*:$CLASSPATH" "$@"',
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Run:
    """One process of the suite. The suite chooses tests by number, so tests that share a number run together."""

    scenario: str
    number: str
    subtest: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.number, self.subtest.rstrip(":"), self.scenario.removeprefix("default")]))


def expected_passes() -> dict[Run, list[str]]:
    runs: dict[Run, list[str]] = {}
    scenario = "default"
    for line in map(str.strip, PASSES.read_text().splitlines()):
        if line.startswith("["):
            scenario = line.strip("[]")
        elif line and not line.startswith("#"):
            name, _, subtest = line.partition(" ")
            runs.setdefault(Run(scenario, name.partition("_")[0], subtest), []).append(name)
    return runs


def has_passed(output: str, names: Iterable[str], subtest: str) -> bool:
    """The exit status is not enough: it is 0 too when a test skips itself, or when no subtest has that name."""
    patterns = [rf"^\| {re.escape(name[:40])}\w* +\| +PASSED \|" for name in names]
    if subtest:
        patterns.append(rf"\[ .*{re.escape(subtest)}.*: PASS \(")
    return all(re.search(pattern, output, re.MULTILINE) for pattern in patterns)


class Suite:
    def __init__(self, tests: Path, scenario: Scenario, address: str, scratch: Path) -> None:
        self._tests, self._scenario, self._scratch = tests, scenario, scratch
        config = scratch / "test.conf"
        config.write_text(f"bootstrap.servers={address}\ntest.topic.random=true\n{scenario.client_properties}")
        (scratch / "bin").mkdir(exist_ok=True)
        for name, line in KAFKA_SCRIPTS.items():
            (script := scratch / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
            script.chmod(0o755)
        # With CI set, the suite only warns of some failures.
        self._environment = {name: value for name, value in os.environ.items() if name != "CI"} | {
            "LD_LIBRARY_PATH": f"{tests.parent / 'src'}:{tests.parent / 'src-cpp'}",
            "RDKAFKA_TEST_CONF": str(config),
            "TEST_KAFKA_VERSION": KAFKA_VERSION,
            "TEST_CONSUMER_GROUP_PROTOCOL": scenario.group_protocol,
            "BROKERS": address,
            "KAFKA_PATH": str(scratch),
            "KAFKA_OPTS": QUICK_JVM,
        }

    def passes(self, run: Run, names: Sequence[str]) -> bool:
        log = self._scratch / (re.sub(r"\W+", "-", str(run)).strip("-") + ".log")
        runner = ["./test-runner", "-L", "-s", self._scenario.name_in_suite]
        command = ["timeout", "--foreground", str(RUN_TIMEOUT_SECS), *runner]
        environment = self._environment | {"TESTS": run.number} | ({"SUBTESTS": run.subtest} if run.subtest else {})
        started = time.monotonic()
        with log.open("wb") as file:
            status = subprocess.call(command, cwd=self._tests, env=environment, stdout=file, stderr=file)
        passed = status == 0 and has_passed(COLOUR.sub("", log.read_text(errors="replace")), names, run.subtest)
        progress(f"{time.monotonic() - started:4.0f} s  {run}: {'passed' if passed else f'FAILED, see {log}'}")
        return passed


def failures(suite: Suite, runs: dict[Run, list[str]], jobs: int) -> list[Run]:
    pool = ThreadPoolExecutor(jobs)
    try:
        outcomes = list(pool.map(suite.passes, runs, runs.values()))
    finally:
        pool.shutdown(cancel_futures=True)
    return [run for run, passed in zip(runs, outcomes, strict=True) if not passed]


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="TEST", help="run only those whose line or scenario holds this, such as 0081"
    )
    parser.add_argument("--jobs", type=int, choices=range(1, 33), default=10, metavar="N", help="runs at a time (10)")
    parser.add_argument("--kafka", action="store_true", help="test Apache Kafka in place of the binary")
    arguments = parser.parse_intermixed_args()
    lines = {run: f"{' '.join(names)} {run.subtest} [{run.scenario}]" for run, names in expected_passes().items()}
    for part in arguments.names:
        if not any(part in line for line in lines.values()):
            parser.error(f"no line of {PASSES} holds {part!r}")
    runs = {
        run: names for run, names in expected_passes().items() if any(p in lines[run] for p in arguments.names or [""])
    }

    jars = subprocess.check_output([SCRIPTS / "fetch-kafka"], text=True).strip()
    tests = Path(subprocess.check_output([SCRIPTS / "build-librdkafka-tests"], text=True).strip())
    restart_with_only_loopback()

    scratch = Path(mkdtemp(prefix="logwheel-librdkafka-"))
    (scratch / "libs").symlink_to(jars)
    failed: list[Run] = []
    for name, scenario in SCENARIOS.items():
        if chosen := {run: names for run, names in runs.items() if run.scenario == name}:
            with serving(scenario, None if arguments.kafka else arguments.binary, scratch) as address:
                jobs = 1 if scenario.has_authorizer else arguments.jobs
                failed += failures(Suite(tests, scenario, address, scratch), chosen, jobs)
    print(f"{len(runs) - len(failed)} of {len(runs)} runs passed", *(f"failed: {run}" for run in failed), sep="\n")
    if not failed:
        shutil.rmtree(scratch)
    return not failed
