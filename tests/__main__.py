"""Chooses a command by its name, and runs the `check` function of its module."""

import argparse
import sys
from importlib import import_module

from tests.support.checks import run_check

# A module is imported only when its command runs, since some need the packages of requirements.txt.
COMMANDS = {
    "clients": ("suite.check", "real clients, as CI runs them"),
    "librdkafka": ("librdkafka.check", "librdkafka's own test suite"),
    "security": ("security.check", "each client's logins and refusals, key stores, and Kafka's tools for ACLs"),
    "api-walk": ("security.api_walk", "that Apache Kafka needs the same rights for each API, with the same refusals"),
    "crashes": ("crashes.check", "kill -9 of one broker under load, and what survives"),
    "faults": ("faults.check", "three nodes under faults of processes, disks, networks and clocks"),
    "power-cuts": ("power_cuts.check", "real power cuts of a lone node, and of three nodes at once"),
    "streams": ("streams.check", "exactly-once counts by Kafka Streams, while it and each node are killed"),
    "growth": ("growth.check", "one node grows into four and is retired under load, with and without kill -9"),
    "alerts": ("deployment.alerts", "that each outage fires its alert in a real Prometheus, and nothing else does"),
    "image": ("deployment.image", "the container image, under its seccomp profile and with Kafka's variables"),
    "planted-bugs": ("planted_bugs", "that the replica's simulation catches bugs planted in the real code"),
    "failover": ("timed.failover.check", "how soon writes resume when a leader stops"),
    "failover-while-opening": (
        "timed.failover.while_opening",
        "the same while the next leader opens 10,000 partitions",
    ),
    "topic-cost": ("timed.topic_cost", "the CPU for one more topic, beside many topics or many groups"),
    "idle-partitions": ("timed.idle_partitions", "what 10,000 idle partitions cost a cluster, at rest and for a write"),
    "many-executors": ("timed.many_executors", "the CPU for a request among 64 executors, beside that on one"),
    "log-costs": ("timed.log_costs", "compaction, rolls and DeleteRecords, at one size and at ten times that"),
    "shapes": ("timed.shapes", "the seven request shapes beside an earlier build"),
    "compare-kafka": ("timed.durable.check", "throughput and latency with every record on disk, beside Apache Kafka"),
    "sustained": ("timed.sustained.check", "ten minutes at full load with retention deleting, beside Apache Kafka"),
    "compare-cached": ("timed.comparison.check", "write.caching=true, fetches and real clients beside Apache Kafka"),
    "replication-cost": ("timed.replication_cost", "the CPU of three replicas beside Apache Kafka's"),
    "move-cost": ("timed.moves.check", "a throttled move's rate, and an unthrottled one's CPU beside Apache Kafka's"),
    "transaction-cost": ("timed.transaction_cost", "the transactions that one core commits, beside Apache Kafka"),
    "security-cost": ("timed.security.check", "TLS beside Apache Kafka, 10,000 ACLs, and clients held by quotas"),
    "restart": ("timed.restart", "how soon a broker takes writes after kill -9"),
    "commits": ("timed.commits", "disk use and restart time after a million offset commits"),
    "limits": ("timed.limits.check", "many partitions, many connections, slow clients and a full disk"),
    "soak": ("timed.soak", "half an hour of load, with a cold reader"),
    "cold-reader": ("timed.cold_reader.check", "the producers' p99 beside a cold reader, a control and Apache Kafka"),
    "batching": ("timed.batching", "the load generator's batches beside the Java producer's"),
    "generator-cost": ("timed.generator_cost", "the load generator's CPU beside that of other tools"),
    "harness-accuracy": ("timed.harness_accuracy", "whether the harness finds planted pauses, delays and regressions"),
    "record-fixtures": ("recording.record", "records a release's data directories and a report, for the Rust tests"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "tests/run",
        usage="%(prog)s COMMAND [BINARY] [ARGUMENT]...",
        description="Runs one check against a build of logwheel. Each command has a --help of its own.",
        epilog="commands:\n" + "\n".join(f"  {name:<24}{summary}" for name, (_, summary) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    command = parser.parse_args(sys.argv[1:2]).command
    module, _ = COMMANDS[command]
    # The command's own parser takes its name from the first argument, and parses the rest.
    sys.argv[:2] = [f"{parser.prog} {command}"]
    run_check(import_module(f"tests.{module}").check)


if __name__ == "__main__":
    main()
