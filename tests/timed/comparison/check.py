"""Measures Logwheel with write.caching=true beside a warmed Apache Kafka and the bare loops, and judges the ratios.

So all acknowledge from the page cache, except the journal loop and in the shape `fsync`. Each has the same one core and
the load another, in a network namespace that has only loopback, under cubic. `--out results` renews the published
reports and their pages, and adds sweeps of Logwheel with its defaults. Exits 1 if a target is missed. Takes about 25
minutes, holds at most 8 GiB under $TMPDIR, and needs a quiet machine. `cargo build --release --bins --examples` builds
what it runs.
"""

import subprocess
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support import balloon
from tests.support.brokers import SCRIPTS, WRITE_CACHING, Broker, broker_and_load_cpu, logwheel, running
from tests.support.checks import MeasurementError, argument_parser, print_findings, progress
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.bare_loops import running_bare_loop
from tests.timed.comparison import verdicts
from tests.timed.comparison.runs import (
    BARE_JOURNAL_LOOP,
    BARE_LOOP,
    KAFKA,
    ONE_EXECUTOR,
    TWO_EXECUTORS,
    InterleavedRuns,
    Summaries,
)
from tests.timed.warm_kafka import warm_kafka

PRODUCE, FETCH = "--replay=single,16k,256k,fsync", "--replay=fetch16k,fetch1m"
MANY_PARTITIONS = "--replay=1000p"
TIMES = "--warmup=1s --duration=2s"
LIBRDKAFKA = "--partitions=16 --client=librdkafka --batch-size=16k --linger-ms=5"
SINGLE_RECORDS = "--partitions=16 --producers=8 --batch-size=0 --linger-ms=0"
SWEEPS = {
    "batching": "--partitions=16 --batch-size=1k,16k,128k --linger-ms=0,5,20 --rate=max,20k",
    "partitions": "--partitions=1,16,256,1024 --batch-size=16k --linger-ms=5 --rate=max,20k",
}
"""The advice in docs/performance.md rests on these sweeps."""
PUBLISHED = ("produce", "1000p", "fetch", *SWEEPS)


def on_many_partitions(interleaved: InterleavedRuns, others: dict[str, Broker]) -> Summaries:
    """Kafka makes each partition's index files at its first writes, which takes one second or fifteen, by machine."""
    for warmup in ("2s", "25s"):
        flags = f"shapes {MANY_PARTITIONS} --warmup={warmup} --max-bytes=8GiB"
        summaries = interleaved.beside_logwheel("1000p", flags, others)
        rates = [run["records_per_sec"] for run in summaries["1000p", KAFKA]["runs"]]
        if median(rates) > 0.75 * max(rates):
            return summaries
        progress(f"  Kafka was still starting after {warmup}")
    raise MeasurementError("Kafka does not reach a steady rate on 1,000 new partitions")


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="of each run (default: 5)")
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="keep the reports and their pages here")
    arguments = parser.parse_args()
    binary = arguments.binary
    broker_cpu, load_cpu = broker_and_load_cpu()
    out = arguments.out.resolve() if arguments.out else None
    if out:
        out.mkdir(exist_ok=True)
    subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="logwheel-check-")))
        reports = scratch / "reports"
        reports.mkdir()
        stack.enter_context(chdir(scratch))
        bare = {name: stack.enter_context(running_bare_loop(binary, name)) for name in (BARE_LOOP, BARE_JOURNAL_LOOP)}
        loads = (PRODUCE, MANY_PARTITIONS, FETCH, LIBRDKAFKA, f"{SINGLE_RECORDS} --rate=5k")
        kafka = {KAFKA: stack.enter_context(warm_kafka(binary, loads))}

        interleaved = InterleavedRuns(binary, scratch, reports, load_cpu, arguments.repeats)
        produce = interleaved.beside_logwheel("produce", f"shapes {PRODUCE}", kafka | bare)
        produce |= on_many_partitions(interleaved, kafka | bare)
        fetch = interleaved.beside_logwheel("fetch", f"shapes {FETCH}", kafka)
        librdkafka = interleaved.beside_logwheel(
            "librdkafka", f"{LIBRDKAFKA} {TIMES}", kafka | {BARE_LOOP: bare[BARE_LOOP]}
        )
        # Requests that come one by one cost more than replayed ones, so half of the peak nearly fills Kafka's core.
        peak = produce["single", KAFKA]["records_per_sec"]
        balloon.await_quiet()
        latencies = {
            share: interleaved.beside_logwheel(f"latency-{share}", f"{SINGLE_RECORDS} {TIMES} --rate={rate:.0f}", kafka)
            for share, rate in {"half": peak / 2, "quarter": peak / 4}.items()
        }
        with (
            running(logwheel(binary, [broker_cpu], [WRITE_CACHING])) as one,
            running(logwheel(binary, [broker_cpu] * 2, [WRITE_CACHING])) as two,
        ):
            # The difference is no larger than the noise between runs, so it takes more of them.
            thrice = replace(interleaved, repeats=3 * arguments.repeats)
            hop = thrice.among("hop", "shapes --replay=16k", {ONE_EXECUTOR: one, TWO_EXECUTORS: two})
        for name, flags in SWEEPS.items() if out else ():
            interleaved.alone(name, f"{flags} --keys=100k --warmup=250ms --duration=1s")
        if out:
            interleaved.publish(PUBLISHED, out)

    findings = verdicts.of_shapes(produce | fetch) + verdicts.of_clients(librdkafka, latencies) + verdicts.of_hop(hop)
    return print_findings(findings)
