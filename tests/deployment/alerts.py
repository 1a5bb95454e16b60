"""Runs Prometheus with the rules of deploy/prometheus against three nodes under load, with their default timeouts.

No alert may fire while the cluster is healthy or is restarted node by node. Each outage must fire its alerts within
15 s, and they must end when it is mended. The rules' unit tests and the dashboard's queries are run too.
"""

import json
import logging
import math
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.deployment import prometheus
from tests.deployment.outages import OUTAGES, Outage
from tests.deployment.prometheus import alerts, query, running_prometheus
from tests.faults import network
from tests.faults.copies import COPIES, COPY_PARTITIONS
from tests.faults.load import OFFSETS_PARTITIONS, PARTITIONS, TOPIC, Load
from tests.faults.settings import METRICS_PORT, TRANSACTION_PARTITIONS
from tests.support.brokers import REPOSITORY, first_and_last_cpu
from tests.support.checks import Finding, MeasurementError, argument_parser, print_findings, progress
from tests.support.cluster import NODES, Cluster, logwheel_nodes, running_cluster
from tests.support.namespace import restart_with_only_loopback

ALERT_WITHIN_SECS, GIVE_UP_SECS = 15, 30
HEALTHY_SECS = 30
FIRING = 'ALERTS{alertstate="firing"}'
ODD_GROUP = 'a"} 1\n# EOF\n\\é\r\t\0,'
SETTINGS = [
    f"metrics.listen=0.0.0.0:{METRICS_PORT}",
    f"offsets.topic.num.partitions={len(OFFSETS_PARTITIONS)}",
    f"transaction.state.log.num.partitions={TRANSACTION_PARTITIONS}",
    "group.initial.rebalance.delay.ms=0",
    # Damage has its alert from when it is found, so the scrub must not rest for its usual hour.
    "log.scrub.interval.ms=1000",
]
DASHBOARD_VARIABLES = {"$job": "logwheel", "$instance": ".*", "$__rate_interval": "20s"}
# These queries have no samples on a healthy cluster.
MAY_BE_EMPTY = ("logwheel_consumer_groups_omitted",)


def await_no_alerts(cluster: Cluster) -> None:
    """Waits as an operator does between two restarts: until Prometheus shows every node ready, and every ISR whole."""

    def why_not() -> str | None:
        try:
            if len(query(f"logwheel_ready == 1 and timestamp(logwheel_ready) > {whole_since}")) < len(NODES):
                return "Prometheus does not see every node ready"
            return ", ".join(alerts("ALERTS")) or None
        except OSError as error:
            return f"Prometheus does not answer: {error}"

    cluster.wait_for(cluster.why_unhealthy)
    whole_since = time.time()
    cluster.wait_for(why_not)


def no_alert_since(start: float, during: str) -> Finding:
    fired = alerts(f"count_over_time({FIRING}[{math.ceil(time.monotonic() - start)}s])")
    return Finding(f"alerts {during} {' '.join(sorted(fired))}".strip(), len(fired), 0, 0)


def stay_healthy(cluster: Cluster, load: Load) -> list[Finding]:
    start = time.monotonic()
    cluster.wait_for(lambda: None if any(commits_odd_group(cluster, node) for node in NODES) else "no node commits")
    while time.monotonic() - start < HEALTHY_SECS:
        cluster.wait_for(partial(load.stalled_since, load.mark()))
    groups = {sample["metric"]["group"] for sample in query("logwheel_consumer_group_lag")}
    return [
        no_alert_since(start, "under load"),
        Finding("a group id with quotes and line breaks arrives as it is", ODD_GROUP in groups, 1, 1),
        Finding("queries of the dashboard without samples", len(empty_dashboard_queries()), 0, 0),
    ]


def commits_odd_group(cluster: Cluster, node: int) -> bool:
    with cluster.connect(node) as connection:
        return connection.commit(ODD_GROUP, TOPIC, 0) == 0


def empty_dashboard_queries() -> list[str]:
    text = (REPOSITORY / "deploy/grafana/dashboard.json").read_text()
    for variable, value in DASHBOARD_VARIABLES.items():
        text = text.replace(variable, value)
    queries = [target["expr"] for panel in json.loads(text)["panels"] for target in panel["targets"]]
    empty = [one for one in queries if not query(one) and not any(name in one for name in MAY_BE_EMPTY)]
    for one in empty:
        progress(f"no samples: {one}")
    return empty


def roll(cluster: Cluster) -> Finding:
    start = time.monotonic()
    for node in NODES:
        cluster.nodes[node].restart()
        await_no_alerts(cluster)
    return no_alert_since(start, "in a rolling restart")


def time_alerts(name: str, outage: Outage, cluster: Cluster, links: network.Network) -> list[Finding]:
    progress(f"causing {name}")
    delays: dict[str, float] = {}
    with outage.cause(cluster, links):
        start = time.monotonic()
        while not delays.keys() >= set(outage.alerts) and time.monotonic() - start < GIVE_UP_SECS:
            for alert in alerts(FIRING):
                delays.setdefault(alert, time.monotonic() - start)
            time.sleep(0.1)
    return [
        Finding(f"{name}: seconds until {alert}", delays.get(alert, math.inf), 0, ALERT_WITHIN_SECS)
        for alert in outage.alerts
    ]


def run(binary: Path, directory: Path) -> list[Finding]:
    targets = [f"{network.host_of(node)}:{METRICS_PORT}" for node in NODES]
    with (
        network.bridged() as links,
        running_cluster(
            logwheel_nodes(binary, links.endpoints, first_and_last_cpu(), SETTINGS), directory, has_second_dirs=True
        ) as cluster,
        running_prometheus(targets, directory),
    ):
        cluster.create_topic(TOPIC, [NODES[partition % len(NODES)] for partition in PARTITIONS])
        cluster.create_topic(COPIES, [NODES[partition % len(NODES)] for partition in COPY_PARTITIONS])
        load = Load(cluster.bootstrap, directory)
        with load.running(broker.address for broker in cluster.nodes.values()):
            await_no_alerts(cluster)
            findings = [*stay_healthy(cluster, load), roll(cluster)]
            for name, outage in OUTAGES.items():
                await_no_alerts(cluster)
                findings += time_alerts(name, outage, cluster, links)
            return findings


def check() -> bool:
    binary = argument_parser(__doc__).parse_args().binary
    if reason := prometheus.why_unavailable() or network.why_unavailable():
        raise MeasurementError(reason)
    restart_with_only_loopback()
    subprocess.check_call(["promtool", "check", "config", "prometheus.yml"], cwd=prometheus.SHIPPED)
    subprocess.check_call(["promtool", "test", "rules", "alerts.test.yml"], cwd=prometheus.SHIPPED)
    with TemporaryDirectory(prefix="logwheel-alerts-") as scratch:
        logging.basicConfig(filename=Path(scratch, "clients.log"))
        holds = print_findings(run(binary, Path(scratch)))
    for alert in prometheus.alert_names().difference(*(outage.alerts for outage in OUTAGES.values())):
        print(f"skipped: {alert}, since no outage here causes it")
    return holds
