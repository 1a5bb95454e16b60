"""Checks that the harness measures truly. Takes a quarter of an hour in all, and needs a quiet machine.

pause    a broker that is stopped for 1 s of 10 shows in p99 and p95, also with the producer's buffer full
delay    a mock broker that takes 200 µs longer reads about 200 µs slower
gate     the regression gate passes a build against itself, and fails one that uses 25% more CPU, and one that stalls
advice   what `bench tune` advises meets its limit in Kafka's Java producer
reasons  for five workloads, what `bench tune` says of a larger batch.size and a longer linger.ms holds in fresh runs
disk     the bare figures of `bench disk` agree with those of fio, which it needs
memory   ten times the records take no more of the harness's memory
"""

import json
import os
import shlex
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from tests.support.brokers import REPOSITORY, SCRIPTS, WRITE_CACHING, Broker, first_and_last_cpu, logwheel, running
from tests.support.checks import Finding, MeasurementError, argument_parser, parse_with_names, progress, run_named
from tests.support.harness import REPORT, bench_run, summaries
from tests.support.memory import final_peak_bytes
from tests.timed.bare_disk import check_disk
from tests.timed.batching import PACED_PRODUCER
from tests.timed.tune_reasons import check_reasons

SLOWDOWN = Path(__file__).with_name("slowdown.c")
# The wrapper becomes the broker, which its child stops for 50 ms in every 120 ms until it has gone. The child must
# not hold the broker's output, since whoever reads that to its end would then never reap the broker.
STALL = "(while sleep 0.07 && kill -STOP $$; do sleep 0.05; kill -CONT $$; done) >/dev/null 2>&1 &\n"
PASS, REGRESSION, CANNOT_TELL = 0, 3, 4
BROKER_CPU, _ = first_and_last_cpu()


def own_broker(binary: Path) -> AbstractContextManager[Broker]:
    """The broker does not sync, since the disk's own stalls would pass for errors of the harness."""
    return running(logwheel(binary, [BROKER_CPU], [WRITE_CACHING]))


def check_pause(binary: Path) -> list[Finding]:
    # This buffer holds half a second of the records, so the pause fills it.
    Path("small.properties").write_text("buffer.memory=1048576\n")
    flags = "--rate=20000 --record-size=100 --warmup=1s --duration=10s --repeats=1 --command-config=small.properties"
    with own_broker(binary) as broker, bench_run(binary, f"{flags} --bootstrap-server={broker.address}"):
        time.sleep(6)
        os.kill(broker.pid, signal.SIGSTOP)
        try:
            time.sleep(1)
        finally:
            os.kill(broker.pid, signal.SIGCONT)
    latency_us = summaries()[0]["ack_latency_us"]
    return [
        Finding("p99 in ms", latency_us["p99"] / 1000, 850, 1000),
        Finding("p95 in ms", latency_us["p95"] / 1000, 425, 575),
    ]


@contextmanager
def delayed_mock(delay_us: int) -> Iterator[str]:
    """Starts a mock broker, and yields its address. The mock ends when its standard input closes."""
    cargo = f"cargo run --quiet --locked --package logwheel-mock --example delayed -- {delay_us}".split()
    with subprocess.Popen(cargo, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock:
        line = mock.stdout.readline() if mock.stdout else ""
        if not line.startswith("listening on "):
            raise MeasurementError("the mock broker did not start")
        # Threads that the mock starts later inherit this affinity.
        for thread in Path(f"/proc/{mock.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), [BROKER_CPU])
        yield line.split()[-1]


def check_delay(binary: Path) -> list[Finding]:
    flags = "--rate=1000 --linger-ms=0 --warmup=200ms --duration=1s --repeats=3"
    with (
        delayed_mock(0) as prompt,
        delayed_mock(200) as slow,
        bench_run(binary, f"{flags} --bootstrap-server={prompt} --bootstrap-server={slow}"),
    ):
        pass
    prompt_us, slow_us = (summary["ack_latency_us"]["p50"] for summary in summaries())
    return [Finding("added to p50 in µs", slow_us - prompt_us, 160, 240)]


def gate(binary: Path, candidate: str, comparisons: int) -> Counter[int]:
    """Counts the gate's exit statuses."""
    # A machine's speed drifts over seconds, so many short pairs tell more than a few long ones.
    flags = "--rate=200k --linger-ms=1 --keys=10k --partitions=16 --warmup=50ms --duration=200ms --repeats=20"
    statuses = Counter[int]()
    for number in range(1, comparisons + 1):
        with bench_run(binary, f"{flags} --durability=cache --broker-binary=./base,./{candidate}"):
            pass
        command = [str(binary), "bench", "compare", str(REPORT), "--fail-on-regression=10%"]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        if status not in (PASS, REGRESSION, CANNOT_TELL):
            raise MeasurementError(f"bench compare exited with status {status}")
        statuses[status] += 1
        base_ns, candidate_ns = (summary["broker_cpu_ns_per_record"] for summary in summaries())
        progress(f"  {candidate} {number} of {comparisons}: CPU {candidate_ns / base_ns - 1:+.1%}, status {status}")
    return statuses


def check_gate(binary: Path) -> list[Finding]:
    library = Path("slowdown.so").resolve()
    subprocess.check_call(["cc", "-O2", "-shared", "-fPIC", "-pthread", "-o", library, SLOWDOWN])
    preambles = {"base": "", "same": "", "slower": f"LD_PRELOAD={shlex.quote(str(library))} ", "stalling": STALL}
    for name, preamble in preambles.items():
        Path(name).write_text(f'#!/bin/sh\n{preamble}exec {shlex.quote(str(binary))} "$@"\n')
        Path(name).chmod(0o755)
    same, slower, stalling = gate(binary, "same", 20), gate(binary, "slower", 10), gate(binary, "stalling", 10)
    return [
        Finding("passes of the same build", same[PASS], 16, 20),
        Finding("regressions of the same build", same[REGRESSION], 0, 1),
        Finding("regressions of the slower one", slower[REGRESSION], 8, 10),
        Finding("regressions of the stalling one", stalling[REGRESSION], 8, 10),
    ]


def check_advice(binary: Path) -> list[Finding]:
    rate, limit_ms = 20_000, 20
    with own_broker(binary) as broker:
        load = f"--rate={rate} --record-size=100 --keys=10000 --partitions=4 --arrivals=poisson".split()
        load.append(f"--bootstrap-server={broker.address}")
        tune = [str(binary), "bench", "tune", f"--p99={limit_ms}ms", f"--broker-pid={broker.pid}", *load]
        advice = subprocess.check_output(tune, text=True)
        progress(advice)
        Path("advice.properties").write_text(advice)
        java = [str(SCRIPTS / "kafka-tool"), str(PACED_PRODUCER), *load]
        quiet = os.environ | {"LOG4J_LEVEL": "ERROR"}
        measured = json.loads(subprocess.check_output([*java, "--command-config=advice.properties"], env=quiet))
    return [
        Finding("Java's p99 in ms", measured["ack_latency_us"]["p99"] / 1000, 0, limit_ms),
        Finding("Java's records a second", measured["records_per_sec"], 0.95 * rate, 1.05 * rate),
    ]


def check_memory(binary: Path) -> list[Finding]:
    # Small buffers are full in both runs, so that a stall in one of them cannot pass for growth.
    Path("small.properties").write_text("buffer.memory=1048576\nmax.partition.fetch.bytes=65536\n")
    flags = "--rate=max --record-size=100 --keys=10000 --partitions=4 --consumers=1 --command-config=small.properties"
    flags += " --warmup=0s --duration=2m --repeats=1"
    peaks, records = [], []
    with own_broker(binary) as broker:
        for mib in (40, 400):
            with bench_run(binary, f"{flags} --max-bytes={mib}MiB --bootstrap-server={broker.address}") as process:
                peaks.append(final_peak_bytes(process.pid) / 2**20)
            records.append(summaries()[0]["records_acked"])
    progress(f"  {records[0]} records took {peaks[0]:.1f} MiB, and {records[1]} took {peaks[1]:.1f} MiB")
    # A harness that kept as little as two bytes a record would grow by more than this.
    noise_mib = 4
    return [
        Finding("times the records", records[1] / records[0], 9, 11),
        Finding("growth of the peak in MiB", max(peaks[1] - peaks[0], 0), 0, noise_mib),
    ]


CHECKS: dict[str, Callable[[Path], list[Finding]]] = {
    "pause": check_pause,
    "delay": check_delay,
    "gate": check_gate,
    "advice": check_advice,
    "reasons": check_reasons,
    "disk": check_disk,
    "memory": check_memory,
}


def check() -> bool:
    arguments = parse_with_names(argument_parser(__doc__), CHECKS)
    return run_named({name: partial(CHECKS[name], arguments.binary) for name in arguments.names})
