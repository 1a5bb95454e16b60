"""Settings of Kafka that change who a client is, or where the broker learns of its users and keys."""

import functools
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.clients.interface import TIMEOUT_SECS
from tests.security.broker import PLAIN_ENTRY, PROTOCOLS, SecuredBroker, secured_broker, secured_command
from tests.security.credentials import Credentials
from tests.security.listeners import ANONYMOUS, STANDARD_AUTHORIZER, Listeners
from tests.security.logins import BEARER, CERTIFICATE, PLAIN
from tests.security.rounds import CLIENTS, Round
from tests.support.brokers import running


@pytest.mark.parametrize("section", ["KafkaServer", "sasl_plaintext.KafkaServer"])
def test_users_come_from_the_jaas_file_in_kafka_opts(
    binary: Path | None, credentials: Credentials, tmp_path: Path, topic: str, section: str
) -> None:
    (jaas := tmp_path / "jaas.conf").write_text(f"// The broker's users.\n{section} {{\n  {PLAIN_ENTRY}\n}};\n")
    listeners, login = Listeners({"SASL_PLAINTEXT": "SASL_PLAINTEXT"}), PLAIN._replace(protocol="SASL_PLAINTEXT")
    properties = ["sasl.enabled.mechanisms=PLAIN", STANDARD_AUTHORIZER, f"super.users={ANONYMOUS}"]
    with running(listeners.command(binary, properties, [f"java.security.auth.login.config={jaas}"])) as broker:
        secured = SecuredBroker(broker, listeners, credentials)
        secured.make_topic_for(login, topic)
        Round(secured, "confluent", login, topic).succeed()


@contextmanager
def key_set_url(credentials: Credentials, scheme: str, certificate: str = "broker") -> Iterator[str]:
    """Serves the key set, as an identity provider does."""
    files = functools.partial(SimpleHTTPRequestHandler, directory=credentials.directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as issuer:
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(credentials.directory / f"{certificate}.pem")
            issuer.socket = tls.wrap_socket(issuer.socket, server_side=True)
        Thread(target=issuer.serve_forever, daemon=True).start()
        try:
            yield f"{scheme}://127.0.0.1:{issuer.server_port}/{credentials.key_set.name}"
        finally:
            issuer.shutdown()


@pytest.fixture
def system_trusts_ca(binary: Path | None, credentials: Credentials, monkeypatch: pytest.MonkeyPatch) -> None:
    if not binary:
        pytest.skip("Java does not read SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_FILE", str(credentials.directory / "ca.crt"))


def test_the_key_set_comes_over_http(binary: Path | None, credentials: Credentials, tmp_path: Path, topic: str) -> None:
    with key_set_url(credentials, "http") as url, secured_broker(binary, credentials, tmp_path, [], url) as secured:
        secured.make_topic_for(BEARER, topic)
        Round(secured, "confluent", BEARER, topic).succeed()


@pytest.mark.usefixtures("system_trusts_ca")
def test_the_key_set_comes_over_https(binary: Path, credentials: Credentials, tmp_path: Path, topic: str) -> None:
    with key_set_url(credentials, "https") as url, secured_broker(binary, credentials, tmp_path, [], url) as secured:
        secured.make_topic_for(BEARER, topic)
        Round(secured, "confluent", BEARER, topic).succeed()


@pytest.mark.usefixtures("system_trusts_ca")
def test_a_key_set_from_an_untrusted_server_stops_the_start(
    binary: Path, credentials: Credentials, tmp_path: Path
) -> None:
    with key_set_url(credentials, "https", certificate="impostor") as url:
        command = [*secured_command(binary, Listeners(PROTOCOLS), credentials, [], url), "--data-dir", tmp_path]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECS)
    assert ended.returncode == 2, ended.stderr
    for words in ("sasl.oauthbearer.jwks.endpoint.url", "invalid peer certificate", "SSL_CERT_FILE"):
        assert words in ended.stderr


def test_a_rule_maps_a_subject_to_a_name(
    binary: Path | None, credentials: Credentials, tmp_path: Path, topic: str
) -> None:
    rules = "ssl.principal.mapping.rules=RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/U,DEFAULT"
    with secured_broker(binary, credentials, tmp_path, [rules]) as secured:
        secured.make_topic_for(CERTIFICATE._replace(user="CAROL@OPS"), topic)
        Round(secured, "confluent", CERTIFICATE, topic).succeed()


def test_every_client_speaks_tls_1_2(binary: Path | None, credentials: Credentials, tmp_path: Path, topic: str) -> None:
    with secured_broker(binary, credentials, tmp_path, ["ssl.enabled.protocols=TLSv1.2"]) as secured:
        for client in CLIENTS:
            secured.make_topic_for(CERTIFICATE, f"{topic}-{client}")
            Round(secured, client, CERTIFICATE, f"{topic}-{client}").succeed()
