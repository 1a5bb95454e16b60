"""Checks that a request costs no more CPU among 64 executors than 1.5 times what it costs on one.

All executors share one CPU, so this shows work that grows with their number, but not what real cores lose to one
another's caches. Each executor has eight producers of single records, with a partition each, and write.caching=true.
A producer's connection is seldom on its partition's executor. Takes two minutes, and needs a quiet machine.
"""

from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.support.brokers import WRITE_CACHING, broker_and_load_cpu, logwheel, on_broker_cpu, running
from tests.support.checks import Finding, argument_parser, positive_count, print_findings, print_table
from tests.support.harness import bench_run, only_run
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.warm_kafka import as_target

EXECUTOR_COUNTS = (1, 2, 8, 64)
PRODUCERS_PER_EXECUTOR = 8
MOST_TIMES = 1.5
LOAD = "--batch-size=0 --linger-ms=0 --warmup=1s --duration=1500ms --repeats=1 --max-bytes=256MiB"
CLIENT_FILE = Path("client.properties")


def cost(binary: Path, executors: int) -> tuple[float, float]:
    """Returns the µs of CPU for a request, and the MiB of anonymous memory."""
    broker_cpu, load_cpu = broker_and_load_cpu()
    command = logwheel(binary, [broker_cpu] * executors, [WRITE_CACHING])
    with running(on_broker_cpu(command)) as broker:
        clients = f"--topics={PRODUCERS_PER_EXECUTOR * executors} --command-config={CLIENT_FILE}"
        with bench_run(binary, f"{LOAD} {clients} --load-cores={load_cpu} {as_target(broker)}"):
            pass
        broker.kill()
    run = only_run()
    return run["broker_cpu_ns_per_record"] / 1000, run["broker_anonymous_memory_bytes"] / (1 << 20)


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=positive_count, default=9, help="of each run (default: 9)")
    arguments = parser.parse_args()
    restart_with_only_loopback()
    use_cubic_on_loopback()

    with TemporaryDirectory(prefix="logwheel-check-") as scratch, chdir(scratch):
        # Hundreds of producers would spend the whole run on filling buffers of the default size.
        CLIENT_FILE.write_text("buffer.memory=2048\n")
        rounds = [{count: cost(arguments.binary, count) for count in EXECUTOR_COUNTS} for _ in range(arguments.repeats)]

    cpu_us = {count: median(each[count][0] for each in rounds) for count in EXECUTOR_COUNTS}
    memory_mib = {count: median(each[count][1] for each in rounds) for count in EXECUTOR_COUNTS}
    rows = [[str(count), f"{cpu_us[count]:.1f}", f"{memory_mib[count]:.0f}"] for count in EXECUTOR_COUNTS]
    print_table([["Executors", "CPU for a request, µs", "Anonymous memory, MiB"], *rows])
    most = EXECUTOR_COUNTS[-1]
    return print_findings([Finding(f"{most} executors: times the CPU of one", cpu_us[most] / cpu_us[1], 0, MOST_TIMES)])
