"""The binary as a client: its TLS and SASL against Apache Kafka's secured listeners."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.clients.interface import TIMEOUT_SECS
from tests.clients.waiting import wait_until
from tests.suite.certificates import STORE_PASSWORD, make_certificates
from tests.support.brokers import SCRIPTS, apache_kafka, free_ports, running

PASSWORD = "s3cret=with/signs+"
LISTENERS = {"PLAINTEXT": "PLAINTEXT", "SASL_SSL": "SASL_SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "MUTUAL": "SSL"}
LOGIN_MODULE = "org.apache.kafka.common.security.{}LoginModule required"

TRUST = "ssl.ca.location=ca.crt"
LOGIN = f"sasl.mechanisms=PLAIN\nsasl.username=user\nsasl.password={PASSWORD}"
SASL_SSL = f"security.protocol=SASL_SSL\n{LOGIN}"
JAAS = f'sasl.jaas.config={LOGIN_MODULE.format("scram.Scram")} \\\n  username="user" \\\n  password="{PASSWORD}";'


@dataclass
class SecuredKafka:
    binary: Path
    directory: Path
    ports: dict[str, int]

    def run(self, command: str, listener: str, properties: str) -> subprocess.CompletedProcess[str]:
        """`listener` may start with `HOST:`, and `<FILE>` in the properties stands for that file's lines."""

        def inline(name: re.Match[str]) -> str:
            return " \\\n  ".join((self.directory / name[1]).read_text().splitlines())

        (self.directory / "client.properties").write_text(re.sub("<(.*)>", inline, properties))
        host, _, name = listener.rpartition(":")
        flags = [f"--bootstrap-server={host or 'localhost'}:{self.ports[name]}", "--command-config=client.properties"]
        arguments = [str(self.binary), *command.split(), *flags]
        result = subprocess.run(
            arguments, cwd=self.directory, capture_output=True, text=True, timeout=TIMEOUT_SECS, check=False
        )
        assert PASSWORD not in result.stdout + result.stderr
        return result

    def send(self, listener: str, properties: str) -> subprocess.CompletedProcess[str]:
        command = "producer-perf-test --topic=secure --num-records=2000 --record-size=1000 --throughput=-1"
        return self.run(command, listener, properties)


def server_properties(directory: Path, ports: dict[str, int]) -> list[str]:
    protocols = LISTENERS | {"CONTROLLER": "PLAINTEXT"}
    plain = f'{LOGIN_MODULE.format("plain.Plain")} user_user="{PASSWORD}";'
    scram = f"{LOGIN_MODULE.format('scram.Scram')};"
    return [
        "listeners=" + ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "advertised.listeners=" + ",".join(f"{name}://localhost:{ports[name]}" for name in LISTENERS),
        "listener.security.protocol.map=" + ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
        f"controller.quorum.voters=1@127.0.0.1:{ports['CONTROLLER']}",
        f"ssl.keystore.location={directory / 'broker.p12'}",
        f"ssl.keystore.password={STORE_PASSWORD}",
        f"ssl.truststore.location={directory / 'trust.p12'}",
        f"ssl.truststore.password={STORE_PASSWORD}",
        "listener.name.mutual.ssl.client.auth=required",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN",
        f"listener.name.sasl_plaintext.plain.sasl.jaas.config={plain}",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={plain}",
        f"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={scram}",
        f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}",
    ]


@pytest.fixture(scope="module")
def kafka(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SecuredKafka]:
    if not pytestconfig.option.logwheel:
        pytest.skip("these tests need the binary as their client")
    directory, ports = tmp_path_factory.mktemp("secure"), free_ports([*LISTENERS, "CONTROLLER"])
    make_certificates(directory)
    with running([*apache_kafka(), "--port", str(ports["PLAINTEXT"]), *server_properties(directory, ports)]) as broker:
        add = [str(SCRIPTS / "kafka-tool"), "configs", "--bootstrap-server", broker.address, "--alter", "--user=user"]
        for bits in (256, 512):
            subprocess.run([*add, f"--add-config=SCRAM-SHA-{bits}=[password={PASSWORD}]"], check=True)
        kafka = SecuredKafka(pytestconfig.option.logwheel, directory, ports)
        last_added = f"security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism=SCRAM-SHA-512\n{JAAS}"
        wait_until("the broker knows the user", lambda: kafka.send("SASL_SSL", last_added).returncode == 0)
        yield kafka


ACCEPTED = {
    "plain": ("SASL_SSL", f"{SASL_SSL}\n{TRUST}"),
    "plain without tls": ("SASL_PLAINTEXT", f"security.protocol=sasl_plaintext\n{LOGIN}"),
    "scram 256": ("SASL_SSL", f"security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism=SCRAM-SHA-256\n{JAAS}"),
    "scram 512": ("SASL_SSL", f"security.protocol=SASL_SSL\n{TRUST}\nsasl.mechanism=SCRAM-SHA-512\n{JAAS}"),
    "pkcs12": ("SASL_SSL", f"{SASL_SSL}\nssl.truststore.location=trust.p12\nssl.truststore.password={STORE_PASSWORD}"),
    "jks": ("SASL_SSL", f"{SASL_SSL}\nssl.truststore.location=trust.jks"),
    "inline pem": ("SASL_SSL", f"{SASL_SSL}\nssl.truststore.type=PEM\nssl.truststore.certificates=<ca.crt>"),
    "the broker's own certificate": ("SASL_SSL", f"{SASL_SSL}\nssl.ca.location=broker.crt"),
    "no host name check": ("127.0.0.1:SASL_SSL", f"{SASL_SSL}\n{TRUST}\nssl.endpoint.identification.algorithm="),
    "client pem": (
        "MUTUAL",
        f"security.protocol=SSL\n{TRUST}\nssl.certificate.location=client.crt\nssl.keystore.key=<client.key>",
    ),
    "client pkcs12": (
        "MUTUAL",
        f"security.protocol=SSL\n{TRUST}\nssl.keystore.location=client.p12\nssl.keystore.password={STORE_PASSWORD}",
    ),
}

REFUSED = {
    "wrong password": ("SASL_SSL", f"{SASL_SSL}\n{TRUST}\nsasl.password=no", 1, "user name and password"),
    "wrong scram password": (
        "SASL_SSL",
        f"{SASL_SSL}\n{TRUST}\nsasl.mechanism=SCRAM-SHA-256\nsasl.password=no",
        1,
        "user name and password",
    ),
    "wrong mechanism": (
        "SASL_PLAINTEXT",
        f"security.protocol=SASL_PLAINTEXT\n{LOGIN}\nsasl.mechanism=SCRAM-SHA-256",
        1,
        "offers PLAIN, not SCRAM-SHA-256",
    ),
    "untrusted": ("SASL_SSL", f"{SASL_SSL}\nssl.ca.location=stranger.crt", 1, "certificate is not trusted"),
    "unknown to the system": ("SASL_SSL", SASL_SSL, 1, "certificate is not trusted"),
    "untrusted, with no host name check": (
        "SASL_SSL",
        f"{SASL_SSL}\nssl.ca.location=stranger.crt\nssl.endpoint.identification.algorithm=",
        1,
        "certificate is not trusted",
    ),
    "wrong host name": ("127.0.0.1:SASL_SSL", f"{SASL_SSL}\n{TRUST}", 1, "host name does not match"),
    "plaintext to tls": ("SASL_SSL", "", 1, "expects TLS"),
    "tls to plaintext": ("PLAINTEXT", f"security.protocol=SSL\n{TRUST}", 1, "has no TLS"),
    "no sasl": ("SASL_SSL", f"security.protocol=SSL\n{TRUST}", 1, "expect SASL"),
    "needless sasl": ("PLAINTEXT", f"security.protocol=SASL_PLAINTEXT\n{LOGIN}", 1, "does not use SASL"),
    "no client certificate": ("MUTUAL", f"security.protocol=SSL\n{TRUST}", 1, "wants a client certificate"),
    "store password": ("SASL_SSL", f"{SASL_SSL}\nssl.truststore.location=trust.p12", 2, "password is wrong or missing"),
}


@pytest.mark.parametrize(("listener", "properties"), ACCEPTED.values(), ids=ACCEPTED)
def test_records_are_sent(kafka: SecuredKafka, listener: str, properties: str) -> None:
    result = kafka.send(listener, properties)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[-1].startswith("2000 records sent, ")


@pytest.mark.parametrize(("listener", "properties", "status", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_names_its_cause(
    kafka: SecuredKafka, listener: str, properties: str, status: int, cause: str
) -> None:
    result = kafka.send(listener, properties)
    assert cause in result.stderr
    assert result.returncode == status


def test_a_run_reads_its_records_back_and_reports_no_password(kafka: SecuredKafka) -> None:
    command = "bench run --consumers=1 --batch-size=512k --record-size=10k --max-bytes=50MiB --duration=1s --repeats=1"
    result = kafka.run(f"{command} --out=report.json", *ACCEPTED["scram 512"])
    assert result.returncode == 0, result.stderr
    report = (kafka.directory / "report.json").read_text()
    assert PASSWORD not in report
    assert json.loads(report)["points"][0]["summary"]["verification"]["checked"] > 0


@pytest.mark.parametrize(
    "case", ["plain without tls", "scram 256", "no host name check", "client pem", "client pkcs12"]
)
def test_librdkafka_takes_the_same_file(kafka: SecuredKafka, case: str) -> None:
    result = kafka.run(
        "bench run --client=librdkafka --rate=1000 --duration=100ms --warmup=0s --repeats=1", *ACCEPTED[case]
    )
    if case != "plain without tls" and "--features librdkafka-tls" in result.stderr:
        pytest.skip("the binary was built without librdkafka-tls")
    assert result.returncode == 0, result.stderr
