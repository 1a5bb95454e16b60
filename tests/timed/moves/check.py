"""Measures moves of replicas between two brokers, in a network namespace that has only loopback.

  throttled    A move of one partition, and one of 200, must stay within 15% of a throttle of 10 MiB/s: with both
               throttles as Kafka's tool sets them, with each alone, and between log directories.
  unthrottled  A copy of one partition, and one of 64, must move twice as many bytes as warmed Apache Kafka's for each
               CPU second of both brokers. Both have their default durability, so only Logwheel syncs the copy. All
               brokers share one core, runs are interleaved, and medians are compared. The CPU of Kafka's JIT
               compilers is not counted.

Takes under four minutes, holds at most 3 GiB under $TMPDIR by default, and needs a quiet machine.
"""

import subprocess

from tests.support.batches import MIB
from tests.support.brokers import SCRIPTS
from tests.support.checks import argument_parser, parse_with_names, positive_count, run_named
from tests.support.namespace import restart_with_only_loopback, use_cubic_on_loopback
from tests.timed.moves.throttled import check_throttles
from tests.timed.moves.unthrottled import check_cost


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--repeats", type=positive_count, default=11, help="unthrottled copies of each (default: 11)")
    parser.add_argument("--mib", type=positive_count, default=512, help="the size of each (default: 512)")
    arguments = parse_with_names(parser, ("throttled", "unthrottled"))
    checks = {
        "throttled": lambda: check_throttles(arguments.binary),
        "unthrottled": lambda: check_cost(arguments.binary, arguments.mib * MIB, arguments.repeats),
    }
    if "unthrottled" in arguments.names:
        subprocess.check_output([SCRIPTS / "fetch-kafka"])
    restart_with_only_loopback()
    use_cubic_on_loopback()
    return run_named({name: checks[name] for name in arguments.names})
