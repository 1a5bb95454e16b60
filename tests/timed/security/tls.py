"""Logwheel beside Apache Kafka, both over TLS."""

import math
import subprocess
from pathlib import Path
from statistics import median

from tests.support.brokers import WRITE_CACHING, broker_and_load_cpu, free_ports
from tests.support.checks import Finding, progress
from tests.support.harness import bench_run, points
from tests.timed.comparison.runs import KAFKA, RING, print_warnings
from tests.timed.security.figures import Figure, cpu_us_per_request, print_medians, rate
from tests.timed.warm_kafka import as_target, warm_kafka

MIN_RATE_RATIO, MAX_CPU_RATIO = 3, 0.5
CIPHER_SUITE = "ssl.cipher.suites=TLS_AES_256_GCM_SHA384"
"""Java and rustls both prefer this suite, and each broker is given no other."""
SHAPES = ("16k", "fetch1m")
CLIENT = "--command-config=client.properties"


def _secure_kafka() -> list[str]:
    """Writes a key store and the client file that trusts it, and returns the arguments of start-kafka."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    subject = "-subj /CN=kafka -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(f"openssl req -x509 -days 1 {key} {subject} -out ca.pem".split(), check=True, capture_output=True)
    store = Path("keystore.pem").resolve()
    store.touch(0o600)
    store.write_text(Path("key.pem").read_text() + Path("ca.pem").read_text())
    Path("client.properties").write_text("security.protocol=ssl\nssl.truststore.location=ca.pem\n")
    port, controller_port = free_ports(["SSL", "CONTROLLER"]).values()
    return [
        *f"--port {port} --controller-port {controller_port}".split(),
        f"listeners=SSL://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "listener.security.protocol.map=SSL:SSL,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name=SSL",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={store}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={store.with_name('ca.pem')}",
        CIPHER_SUITE,
    ]


def measure(binary: Path, repeats: int) -> list[Finding]:
    broker_cpu, load_cpu = broker_and_load_cpu()
    with warm_kafka(binary, [f"--replay={shape} {CLIENT}" for shape in SHAPES], _secure_kafka()) as kafka:
        progress("measuring")
        ours = f"--broker-binary={binary} --broker-cores={broker_cpu} --security=ssl"
        settings = f"--broker-set={WRITE_CACHING} --broker-set={CIPHER_SUITE}"
        load = f"shapes --replay={','.join(SHAPES)} {CLIENT} --repeats={repeats} --load-cores={load_cpu}"
        with bench_run(binary, f"{load} {ours} {settings} {as_target(kafka)}"):
            pass
    runs = {
        (point["params"]["replay"], KAFKA if point["target"] == kafka.address else RING): point["runs"]
        for point in points()
    }
    print_warnings([run for each in runs.values() for run in each])
    print_medians({f"{shape} over TLS, {broker}": each for (shape, broker), each in runs.items()})

    def times_kafkas(figure: Figure, shape: str) -> float:
        return median(map(figure, runs[shape, RING])) / median(map(figure, runs[shape, KAFKA]))

    return [
        Finding("rate on 16k, times Kafka's", times_kafkas(rate, "16k"), MIN_RATE_RATIO, math.inf),
        Finding("CPU on fetch1m, times Kafka's", times_kafkas(cpu_us_per_request, "fetch1m"), 0, MAX_CPU_RATIO),
    ]
