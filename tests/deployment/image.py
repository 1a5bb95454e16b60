"""Builds the image of deploy/Containerfile around a binary, and runs it under deploy/seccomp.json. It needs root.

one-node        the variables of a compose file for Kafka: a client's round, a restart on the volume, and SIGTERM
no-variables    the defaults, with a limit of one CPU
secured         Kafka's variables for key stores, a JAAS file and a mounted server.properties
compose-files   the services of deploy/compose, of one node and of three
no-profile      that the engine's default profile gives an error that names the way out
"""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.deployment import containers
from tests.deployment.containers import DEPLOY, SECCOMP, TIMEOUT_SECS, Engine, as_options
from tests.faults import network
from tests.support.brokers import REPOSITORY
from tests.support.checks import Finding, MeasurementError, argument_parser, parse_with_names, run_named
from tests.support.cluster import NODES
from tests.support.metrics import metric_sums
from tests.support.namespace import restart_with_only_loopback
from tests.support.wire import Connection

ADDRESS = "localhost:9092"
DATA = "/var/lib/kafka/data"
METRICS_PORT = 9404
PASSWORD = "correct horse"
VALUES = ["one", "two", "three"]
AS_KAFKA = [SECCOMP, "--add-host=broker:127.0.0.1"]
KAFKA_VARIABLES = {
    "CLUSTER_ID": "4L6g3nShT-eMCtK--X86sw",
    "KAFKA_NODE_ID": 1,
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_LISTENERS": "CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:19092",
    "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@broker:29093",
    "KAFKA_INTER_BROKER_LISTENER_NAME": "PLAINTEXT",
    "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": 1,
    "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": 1,
    "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": 1,
    "KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR": 1,
    "KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR": 1,
    "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": 0,
    "KAFKA_HEAP_OPTS": "-Xmx1G",
}


def client_round(mode: str = "plain", login: Mapping[str, str] | None = None) -> Finding:
    """The topic and the group are both called `round`."""
    Path("login").write_text("".join(f"{key}={value}\n" for key, value in (login or {}).items()))
    program = REPOSITORY / "tests/clients/rounds/with_confluent.py"
    command: list[str | Path] = [sys.executable, program, mode, ADDRESS, "round", "round", *VALUES]
    output = subprocess.check_output(command, env=os.environ | {"LOGIN_FILE": "login"}, text=True, timeout=TIMEOUT_SECS)
    return Finding("a client reads what it wrote", [line.split()[-1] for line in output.splitlines()] == VALUES, 1, 1)


def consume(engine: Engine, name: str, address: str) -> list[str]:
    """Reads with the script that a user of Kafka's image would call."""
    flags = ["--topic=round", "--from-beginning", "--isolation-level=read_committed", f"--max-messages={len(VALUES)}"]
    script = "/opt/kafka/bin/kafka-console-consumer.sh"
    return engine.output("exec", name, script, f"--bootstrap-server={address}", *flags).split()


def one_node(engine: Engine) -> list[Finding]:
    options = [*AS_KAFKA, f"--volume=data:{DATA}", *as_options(KAFKA_VARIABLES)]
    engine.start("first", options)
    engine.await_healthy("first")
    status = engine.output("exec", "first", "cat", "/proc/1/status")
    findings = [
        Finding("the broker is process 1, of user 1000", "Name:\tlogwheel" in status and "Uid:\t1000" in status, 1, 1),
        Finding("a seccomp filter is in force", "Seccomp:\t2" in status, 1, 1),
        client_round("transactional"),
        Finding("exit status after SIGTERM", engine.stop("first"), 0, 0),
    ]
    engine.output("rm", "first")
    engine.start("second", options)
    engine.await_healthy("second")
    with Connection(ADDRESS) as connection:
        committed = connection.committed("round", "round")
    return [
        *findings,
        Finding("a new container has the records", consume(engine, "second", "broker:19092") == VALUES, 1, 1),
        Finding("and the group's offset", (committed or 0) > len(VALUES), 1, 1),
        Finding("and needed no recovery", "replayed the journal" not in engine.log("second"), 1, 1),
    ]


def no_variables(engine: Engine) -> list[Finding]:
    engine.start("plain", [SECCOMP, "--cpus=1"])
    engine.await_healthy("plain")
    threads = engine.output("exec", "plain", "sh", "-c", "cat /proc/1/task/*/comm").split()
    cores = len({name for name in threads if name.startswith("core-")})
    each_script = 'for script in /opt/kafka/bin/*; do "$script" --help >/dev/null || echo "$script"; done'
    return [
        client_round(),
        Finding("cores under a limit of one CPU", cores, 1, 1),
        Finding("logwheel_ready", metric_sums(METRICS_PORT)["logwheel_ready"], 1, 1),
        Finding("scripts that run no tool", len(engine.output("exec", "plain", "sh", "-c", each_script).split()), 0, 0),
    ]


def secured(engine: Engine) -> list[Finding]:
    for directory in (secrets := Path("secrets").resolve(), config := Path("config").resolve()):
        directory.mkdir()
    new_key = "req -x509 -newkey rsa:2048 -noenc -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run(["openssl", *new_key.split(), "-addext", "subjectAltName=DNS:localhost"], capture_output=True)
    export = f"pkcs12 -export -in cert.pem -inkey key.pem -out {secrets}/broker.jks"
    subprocess.check_call(["openssl", *export.split(), "-passout", f"pass:{PASSWORD}"])
    (secrets / "broker.jks").chmod(0o644)
    (secrets / "credentials").write_text(f"{PASSWORD}\n")
    users = f'username="admin" password="{PASSWORD}" user_admin="{PASSWORD}"'
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    (secrets / "jaas.conf").write_text(f"KafkaServer {{\n  {module} required {users};\n}};\n")
    (config / "server.properties").write_text("sasl.enabled.mechanisms=PLAIN\nnode.id=2\n")
    variables = KAFKA_VARIABLES | {
        "KAFKA_LISTENERS": "CONTROLLER://:29093,SASL_SSL://:9092,PLAINTEXT://:19092",
        "KAFKA_ADVERTISED_LISTENERS": "SASL_SSL://localhost:9092,PLAINTEXT://broker:19092",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
        "KAFKA_LOG_DIRS": "/tmp/kraft-combined-logs",
        "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "KAFKA_SSL_KEYSTORE_FILENAME": "broker.jks",
        "KAFKA_SSL_KEYSTORE_CREDENTIALS": "credentials",
        "KAFKA_SSL_KEY_CREDENTIALS": "credentials",
        "KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": "",
        "KAFKA_OPTS": "-Xss1m -Djava.security.auth.login.config=/etc/kafka/secrets/jaas.conf",
    }
    mounts = [f"--volume={secrets}:/etc/kafka/secrets:ro", f"--volume={config}:/mnt/shared/config:ro"]
    engine.start("secured", [*AS_KAFKA, *mounts, *as_options(variables)])
    engine.await_healthy("secured")
    login = {"security.protocol": "SASL_SSL", "ssl.ca.location": "cert.pem", "sasl.mechanism": "PLAIN"}
    return [
        client_round(login=login | {"sasl.username": "admin", "sasl.password": PASSWORD}),
        Finding("passwords in the log", engine.log("secured").count(PASSWORD), 0, 0),
    ]


def start_services(engine: Engine, file: str, links: network.Network) -> list[str]:
    """Gives each service a node's network namespace and a name, in place of a compose network."""
    services = yaml.safe_load((DEPLOY / "compose" / file).read_text())["services"]
    hosts = [f"--add-host={name}:{network.host_of(node)}" for node, name in enumerate(services, 1)]
    for node, (name, service) in enumerate(services.items(), 1):
        profile = DEPLOY / "compose" / service["security_opt"][0].removeprefix("seccomp=")
        options = [f"--security-opt=seccomp={profile}", f"--volume={file}-{service['volumes'][0]}", *hosts]
        namespace = links.endpoints[node].launcher[-1].removeprefix("--net=")
        engine.start(name, [*options, *as_options(service["environment"])], f"ns:{namespace}")
    for name in services:
        engine.await_healthy(name)
    return list(services)


def compose_files(engine: Engine) -> list[Finding]:
    findings = []
    with network.bridged() as links:
        for file, count in (("one-node.yaml", 1), ("three-nodes.yaml", len(NODES))):
            names = start_services(engine, file, links)
            on_first = ["exec", "--interactive", names[0]]
            flags = [f"--bootstrap-server={names[0]}:19092", "--topic=round"]
            engine.output(*on_first, "kafka-topics", *flags, "--create", f"--replication-factor={count}")
            engine.output(*on_first, "kafka-console-producer.sh", *flags, stdin="\n".join(VALUES))
            read = consume(engine, names[-1], f"{names[-1]}:19092")
            findings.append(Finding(f"{file}: the last node gives what the first took", read == VALUES, 1, 1))
            findings.append(Finding(f"{file}: exit status after SIGTERM", max(map(engine.stop, names)), 0, 0))
    return findings


def no_profile(engine: Engine) -> list[Finding]:
    engine.start("blocked", [])
    return [
        Finding("exit status", int(engine.output("wait", "blocked")), 1, 1),
        Finding("the error names the profile", "seccomp=deploy/seccomp.json" in engine.log("blocked"), 1, 1),
    ]


CHECKS = {
    "one-node": one_node,
    "no-variables": no_variables,
    "secured": secured,
    "compose-files": compose_files,
    "no-profile": no_profile,
}


def run_and_clean_up(one: Callable[[Engine], list[Finding]], engine: Engine) -> list[Finding]:
    with engine.removing_containers():
        return one(engine)


def check() -> bool:
    arguments = parse_with_names(argument_parser(__doc__), CHECKS)
    if reason := containers.why_unavailable() or network.why_unavailable():
        raise MeasurementError(reason)
    restart_with_only_loopback(with_own_mounts=True)
    # Podman limits the length of this path.
    with TemporaryDirectory(prefix="logwheel-image-", dir="/tmp") as scratch:
        engine = Engine(Path(scratch))
        engine.build(arguments.binary)
        return run_named({name: partial(run_and_clean_up, CHECKS[name], engine) for name in arguments.names})
