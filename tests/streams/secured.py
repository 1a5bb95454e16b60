"""The secured form of the cluster: it has no plaintext listener, and the application has only the rights it needs."""

import ssl
from pathlib import Path

from confluent_kafka.admin import AdminClient

from tests.security.admin import Right, add_scram_user, allow
from tests.security.credentials import Credentials, subject
from tests.security.listeners import PLAIN_MODULE, SCRAM_MODULE, STANDARD_AUTHORIZER
from tests.security.logins import ADMIN, Login, write_properties
from tests.streams.words import COUNTS, LINES
from tests.support.brokers import first_and_last_cpu, logwheel_with_listeners
from tests.support.cluster import KILL_WITH_PARENT, Commands, endpoints_on, membership
from tests.support.wire import Connection

NODE = Login("SASL_SSL", "SCRAM-SHA-512", "node", "node-secret")
APPLICATION = Login("SASL_SSL", "SCRAM-SHA-512", "word-count", "application-secret")
# Kafka's manual for Streams recommends All on the prefix, of which these are a part. Its table of each API's needs adds
# the transactional ids.
RIGHTS = [
    Right("READ", "TOPIC", LINES),
    Right("WRITE", "TOPIC", COUNTS),
    *(Right(right, "TOPIC", "word-count-", "PREFIXED") for right in ("CREATE", "READ", "WRITE", "DELETE")),
    Right("READ", "GROUP", "word-count"),
    Right("WRITE", "TRANSACTIONAL_ID", "word-count-", "PREFIXED"),
]


class Security:
    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        self._credentials = Credentials(directory)
        self._context = ssl.create_default_context(cafile=directory / "ca.crt")
        self.checker_config = ADMIN.for_librdkafka(directory)
        self.application_file = write_properties(directory / "word-count.properties", APPLICATION.for_java(directory))

    def nodes(self, binary: Path, more: list[str]) -> Commands:
        """Followers log in by SCRAM over TLS, and voters by their certificates."""
        own_login = f'username="{NODE.user}" password="{NODE.secret}"'
        properties = [
            "listener.security.protocol.map=SASL_SSL:SASL_SSL,CONTROLLER:SSL",
            "controller.listener.names=CONTROLLER",
            "listener.name.controller.ssl.client.auth=required",
            *self._credentials.pem_stores(),
            "security.inter.broker.protocol=SASL_SSL",
            f"sasl.enabled.mechanisms=PLAIN,{NODE.mechanism}",
            f"sasl.mechanism.inter.broker.protocol={NODE.mechanism}",
            f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={SCRAM_MODULE} required {own_login};",
            f'listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN_MODULE} required user_admin="{ADMIN.secret}";',
            f"sasl.scram.initial.user={NODE.user}",
            f"sasl.scram.initial.password={NODE.secret}",
            # Sessions then end many times in a run, those of followers included.
            "connections.max.reauth.ms=10000",
            STANDARD_AUTHORIZER,
            f"super.users={NODE.principal};{ADMIN.principal};User:{subject('broker')}",
            *more,
        ]
        endpoints, cpus, commands = endpoints_on(), first_and_last_cpu(), {}
        for node, (host, port, quorum_port, _) in endpoints.items():
            own = [
                f"listeners=SASL_SSL://{host}:{port},CONTROLLER://{host}:{quorum_port}",
                *membership(node, endpoints),
            ]
            commands[node] = [*KILL_WITH_PARENT, *logwheel_with_listeners(binary, [cpus[node % 2]], own + properties)]
        return commands

    def log_in(self, connection: Connection) -> None:
        connection.log_in(self._context, ADMIN.user, ADMIN.secret)

    def authorize_application(self, bootstrap: str) -> None:
        admin = AdminClient({"bootstrap.servers": bootstrap, **self.checker_config})
        add_scram_user(admin, APPLICATION)
        allow(admin, APPLICATION.principal, RIGHTS)
