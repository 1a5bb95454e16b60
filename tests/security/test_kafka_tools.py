"""kafka-acls and kafka-configs manage rules, users and quotas, and each change outlasts a power cut right after it."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka import Producer

from tests.clients.interface import TIMEOUT_SECS, NewTopic
from tests.clients.waiting import create_and_wait
from tests.faults import loop_disk, power
from tests.power_cuts.machines import DISK_BYTES
from tests.security.broker import PROTOCOLS, SecuredBroker, secured_command
from tests.security.credentials import Credentials
from tests.security.listeners import Listeners
from tests.security.logins import ADMIN, PLAIN, Login
from tests.security.refusals import NOT_AUTHORIZED, WRONG_PASSWORD
from tests.security.rounds import Round
from tests.security.tools import run_tool, tool
from tests.support.cluster import running_cluster

NODE = 1
INITIAL_USER = Login("SASL_SSL", "SCRAM-SHA-512", "initial", "first-secret")


class Machine(NamedTuple):
    secured: SecuredBroker
    cut_power: Callable[[], None]

    def change(self, command: str) -> None:
        tool(self.secured, command)
        self.cut_power()


@pytest.fixture
def machine(binary: Path | None, credentials: Credentials, tmp_path: Path) -> Iterator[Machine]:
    """Apache Kafka is only killed, since the point of testing it is what the tools print."""
    listeners = Listeners(PROTOCOLS)
    initial_user = [
        f"sasl.scram.initial.user={INITIAL_USER.user}",
        f"sasl.scram.initial.password={INITIAL_USER.secret}",
    ]
    command = secured_command(binary, listeners, credentials, initial_user if binary else [])
    with ExitStack() as stack:
        disks = {NODE: stack.enter_context(loop_disk.mounted("ext4", DISK_BYTES, tmp_path / "disk"))} if binary else {}
        data_dirs = {node: disk.mount_point / "data" for node, disk in disks.items()}
        cluster = stack.enter_context(running_cluster({NODE: command}, tmp_path, data_dirs))

        def cut_power() -> None:
            if binary:
                power.freeze(cluster, disks)
                power.cut(cluster, disks, disks)
            else:
                cluster.nodes[NODE].kill()
            cluster.start([NODE])
            cluster.wait_for(cluster.why_unhealthy)

        yield Machine(SecuredBroker(cluster.nodes[NODE], listeners, credentials), cut_power)


def listed_acls(secured: SecuredBroker, selection: str = "") -> set[str]:
    """Returns a line of the form `TYPE NAME PATTERN PRINCIPAL HOST OPERATION PERMISSION` for each ACL."""
    found, resource = set(), []
    for line in tool(secured, f"acls --list {selection}").splitlines():
        values = re.findall(r"=([^,)]+)", line)
        if line.startswith("Current ACLs"):
            resource = values
        elif values:
            found.add(" ".join([*resource, *values]))
    return found


def test_acls(machine: Machine) -> None:
    secured, pat = machine.secured, PLAIN.principal
    for topic in ("app-open", "app-closed"):
        create_and_wait(secured.broker, NewTopic(topic))
    prefixed = "--topic app- --group app- --resource-pattern-type prefixed"
    machine.change(f"acls --add --allow-principal {pat} --producer --consumer {prefixed}")
    machine.change("acls --add --deny-principal User:* --deny-host 127.0.0.1 --operation Write --topic app-closed")

    denial = "TOPIC app-closed LITERAL User:* 127.0.0.1 WRITE DENY"
    on_topics = {f"TOPIC app- PREFIXED {pat} * {right} ALLOW" for right in ("READ", "WRITE", "DESCRIBE", "CREATE")}
    on_groups = {f"GROUP app- PREFIXED {pat} * READ ALLOW"}
    assert listed_acls(secured) == {denial, *on_topics, *on_groups}
    assert listed_acls(secured, "--topic app-closed --resource-pattern-type match") == {denial, *on_topics}
    Round(secured, "franz-go", PLAIN, "app-open").succeed()
    Round(secured, "franz-go", PLAIN, "app-closed").be_refused(NOT_AUTHORIZED)

    machine.change("acls --remove --force --topic app- --resource-pattern-type prefixed")
    assert listed_acls(secured) == {denial, *on_groups}
    Round(secured, "franz-go", PLAIN, "app-open").be_refused(NOT_AUTHORIZED)


def test_users(machine: Machine, topic: str) -> None:
    secured, login = machine.secured, Login("SASL_SSL", "SCRAM-SHA-256", "una", "old-secret")
    secured.make_topic_for(login, topic)
    alter = "configs --alter --entity-type users --entity-name una"
    tool(secured, f"{alter} --add-config SCRAM-SHA-512=[password=old-secret]")
    machine.change(f"{alter} --add-config SCRAM-SHA-256=[iterations=8192,password=old-secret]")
    [described] = re.findall("'una' are (.*)", tool(secured, "configs --describe --entity-type users"))
    assert sorted(described.split(", ")) == ["SCRAM-SHA-256=iterations=8192", "SCRAM-SHA-512=iterations=4096"]
    Round(secured, "franz-go", login, topic).succeed()

    machine.change(f"{alter} --add-config SCRAM-SHA-256=[password=new-secret]")
    Round(secured, "franz-go", login, topic).be_refused(WRONG_PASSWORD)
    Round(secured, "franz-go", login._replace(secret="new-secret"), topic).succeed()

    machine.change(f"{alter} --delete-config SCRAM-SHA-512")
    assert "SCRAM-SHA-512" not in tool(secured, "configs --describe --user una")
    Round(secured, "franz-go", login._replace(mechanism="SCRAM-SHA-512"), topic).be_refused(WRONG_PASSWORD)


def test_the_initial_user_stays_deleted(binary: Path | None, request: pytest.FixtureRequest, topic: str) -> None:
    if not binary:
        pytest.skip("Apache Kafka gets its first user when its disk is formatted")
    machine = request.getfixturevalue("machine")
    machine.secured.make_topic_for(INITIAL_USER, topic)
    Round(machine.secured, "franz-go", INITIAL_USER, topic).succeed()
    for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
        machine.change(f"configs --alter --user {INITIAL_USER.user} --delete-config {mechanism}")
    Round(machine.secured, "franz-go", INITIAL_USER, topic).be_refused(WRONG_PASSWORD)


def is_throttled(secured: SecuredBroker, login: Login, topic: str) -> bool:
    pauses = []
    config = login.for_librdkafka(secured.credentials.directory) | {"bootstrap.servers": secured.address(login)}
    producer = Producer(config | {"throttle_cb": lambda event: pauses.append(event.throttle_time)})
    producer.produce(topic, bytes(200_000))
    assert producer.flush(TIMEOUT_SECS) == 0
    return any(pauses)


def test_quotas(machine: Machine, topic: str) -> None:
    secured = machine.secured
    secured.make_topic_for(PLAIN, topic)
    quotas = {
        "--user pat": ("producer_byte_rate=10000", "user-principal 'pat'"),
        "--user pat --client reports": ("consumer_byte_rate=20000", "user-principal 'pat', client-id 'reports'"),
        "--client-defaults": ("request_percentage=150", "the default client-id"),
        "--ip 127.0.0.9": ("connection_creation_rate=30", "ip '127.0.0.9'"),
    }
    for entity, (quota, _) in quotas.items():
        machine.change(f"configs --alter {entity} --add-config {quota}")
    for entity, (quota, name) in quotas.items():
        assert f"Quota configs for {name} are {quota}.0\n" in tool(secured, f"configs --describe {entity}")
    assert is_throttled(secured, PLAIN, topic)
    assert not is_throttled(secured, ADMIN, topic)

    machine.change("configs --alter --user pat --delete-config producer_byte_rate")
    assert "producer_byte_rate" not in tool(secured, "configs --describe --entity-type users")
    assert not is_throttled(secured, PLAIN, topic)


@pytest.mark.parametrize(
    "command",
    [
        "acls --list",
        "acls --add --allow-principal User:pat --cluster",
        "configs --alter --user pat --add-config SCRAM-SHA-256=[password=mine]",
        "configs --alter --user pat --add-config producer_byte_rate=1",
        "configs --describe --entity-type users",
    ],
)
def test_a_user_without_rights_manages_nothing(secured: SecuredBroker, command: str) -> None:
    finished = run_tool(secured, PLAIN, command.split())
    assert finished.returncode != 0
    assert "ClusterAuthorizationException" in finished.stdout + finished.stderr
