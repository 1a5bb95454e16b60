"""A Prometheus with the shipped rules and intervals."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from tests.support.brokers import REPOSITORY
from tests.support.cluster import KILL_WITH_PARENT

SHIPPED = REPOSITORY / "deploy/prometheus"
ADDRESS = "127.0.0.1:9090"
"""The check has a network namespace of its own, so this port is free."""


def why_unavailable() -> str | None:
    if missing := [tool for tool in ("prometheus", "promtool") if not shutil.which(tool)]:
        return f"{missing[0]} is not installed (on Debian: apt-get install prometheus)"
    return None


def alert_names() -> set[str]:
    groups = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    return {rule["alert"] for group in groups for rule in group["rules"]}


def query(expression: str) -> list[dict[str, Any]]:
    """Returns the samples, each with its labels under `metric` and its time and number under `value`."""
    url = f"http://{ADDRESS}/api/v1/query?{urlencode({'query': expression})}"
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return list(json.load(response)["data"]["result"])


def alerts(expression: str) -> set[str]:
    return {sample["metric"]["alertname"] for sample in query(expression)}


@contextmanager
def running_prometheus(targets: Sequence[str], directory: Path) -> Iterator[None]:
    """Only the targets differ from the shipped file. Prometheus may not answer yet when this yields."""
    config = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
    config["rule_files"] = [str(SHIPPED / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": list(targets)}]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [*KILL_WITH_PARENT, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=prometheus"]
    with (
        (directory / "prometheus.log").open("wb") as log,
        subprocess.Popen([*command, f"--web.listen-address={ADDRESS}"], cwd=directory, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()
