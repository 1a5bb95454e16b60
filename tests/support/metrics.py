"""A broker's Prometheus metrics."""

from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection


def metrics_page(port: int, host: str = "127.0.0.1") -> str:
    with closing(HTTPConnection(host, port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def metric_sums(port: int, host: str = "127.0.0.1") -> dict[str, float]:
    """Returns each metric of the broker that serves them on this port, summed over its labels."""
    sums: dict[str, float] = defaultdict(float)
    for line in metrics_page(port, host).splitlines():
        if line and not line.startswith("#"):
            series, _, value = line.rpartition(" ")
            sums[series.partition("{")[0]] += float(value)
    return dict(sums)
