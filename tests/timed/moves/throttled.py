"""A throttled move's rate, beside its throttle."""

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


def check_throttles(binary: Path) -> list[Finding]:
    commands = logwheel_nodes(binary, endpoints_on(nodes=BROKERS), broker_and_load_cpu())
    copies = {}
    with running_cluster(commands, Path.cwd(), has_second_dirs=True) as cluster:
        first_dir, second_dir = cluster.nodes[SOURCE].log_dirs
        for name, partitions in SHAPES.items():
            shape = f"{partitions} partition{'s' * (partitions > 1)}"
            progress(f"moving {shape}")
            with filled_topic(binary, cluster, name, partitions, RATE * COPY_SECS) as topic:
                copies[f"{shape}, both throttles"] = topic.copy_to_broker(f"--throttle={RATE}")
                copies[f"{shape}, the leader's alone"] = copy_with_one_throttle(topic, "leader", SOURCE)
                copies[f"{shape}, the follower's alone"] = copy_with_one_throttle(topic, "follower", TARGET)
                # New partitions are spread over both directories.
                topic.copy_to_directory(first_dir)
                throttle = f"--replica-alter-log-dirs-throttle={RATE}"
                copies[f"{shape}, between directories"] = topic.copy_to_directory(second_dir, throttle)
    bounds = 100 - TOLERANCE_PERCENT, 100 + TOLERANCE_PERCENT
    return [
        Finding(f"{name}, % of the rate", 100 * copy.size_bytes / copy.secs / RATE, *bounds)
        for name, copy in copies.items()
    ]
