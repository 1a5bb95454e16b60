"""A throttled move's rate, beside its throttle."""

from collections.abc import Iterator
from pathlib import Path

from tests.support.brokers import broker_and_load_cpu
from tests.support.checks import Finding, progress
from tests.support.cluster import endpoints_on, logwheel_nodes, running_cluster
from tests.timed.moves.copies import BROKERS, SOURCE, TARGET, Copy, FilledTopic, filled_topic

RATE, COPY_SECS = 10 << 20, 6
TOLERANCE_PERCENT = 15
SHAPES = {"one": 1, "many": 200}


def copy_with_one_throttle(topic: FilledTopic, side: str, broker: int) -> Copy:
    """Kafka's tool sets both throttles, so one that works would hide one that does not."""
    key = f"{side}.replication.throttled"
    topic.tools.run(f"configs --alter --topic={topic.name} --add-config={key}.replicas=*")
    topic.tools.run(f"configs --alter --broker={broker} --add-config={key}.rate={RATE}")
    return topic.copy_to_broker()


def throttled_copies(topic: FilledTopic) -> Iterator[tuple[str, Copy]]:
    yield "both throttles", topic.copy_to_broker(f"--throttle={RATE}")
    yield "the leader's alone", copy_with_one_throttle(topic, "leader", SOURCE)
    yield "the follower's alone", copy_with_one_throttle(topic, "follower", TARGET)
    first_dir, second_dir = topic.cluster.nodes[SOURCE].log_dirs
    # New partitions are spread over both directories.
    topic.copy_to_directory(first_dir)
    yield "between directories", topic.copy_to_directory(second_dir, f"--replica-alter-log-dirs-throttle={RATE}")


def check_throttles(binary: Path) -> list[Finding]:
    commands = logwheel_nodes(binary, endpoints_on(nodes=BROKERS), broker_and_load_cpu())
    findings = []
    with running_cluster(commands, Path.cwd(), has_second_dirs=True) as cluster:
        for name, partitions in SHAPES.items():
            with filled_topic(binary, cluster, name, partitions, RATE * COPY_SECS) as topic:
                for kind, copy in throttled_copies(topic):
                    subject = f"{partitions} partition{'s' * (partitions > 1)}, {kind}, % of the rate"
                    percent = 100 * copy.size_bytes / copy.secs / RATE
                    progress(f"{subject}: {percent:.0f}")
                    findings.append(Finding(subject, percent, 100 - TOLERANCE_PERCENT, 100 + TOLERANCE_PERCENT))
    return findings
