"""Each client logs in by each mechanism that it has, as the right principal, and is told why it is refused."""

import pytest

from tests.security.broker import SecuredBroker
from tests.security.logins import BEARER, CERTIFICATE, PLAIN, SCRAM_256, SCRAM_512, Login
from tests.security.refusals import INVALID_TOKEN, NOT_AUTHORIZED, TLS_ALERT, UNTRUSTED_BROKER, WRONG_PASSWORD
from tests.security.rounds import CLIENTS, Round

PASSWORD_LOGINS = {"plain": PLAIN, "scram-256": SCRAM_256, "scram-512": SCRAM_512}
LOGINS = PASSWORD_LOGINS | {
    "certificate": CERTIFICATE,
    "token": BEARER,
    "plain-without-tls": PLAIN._replace(protocol="SASL_PLAINTEXT"),
    "scram-without-tls": SCRAM_512._replace(protocol="SASL_PLAINTEXT"),
}
# Debian's kcat makes only unsigned tokens.
TOKEN_CLIENTS = [client for client in CLIENTS if client != "kcat"]
EVERY_LOGIN = [(client, name) for name in LOGINS for client in (TOKEN_CLIENTS if name == "token" else CLIENTS)]


def reported_as(client: str, reason: str) -> str:
    """kafka-python drops a reply that it reads together with the end of a TLS connection."""
    return f"{reason}|socket disconnected" if client == "kafka-python" else reason


def skip_what_kafka_refuses(pytestconfig: pytest.Config, client: str, login: Login) -> None:
    if pytestconfig.option.kafka and client == "kcat" and login.mechanism.startswith("SCRAM"):
        pytest.skip("Apache Kafka 4 refuses the SCRAM nonce of librdkafka before 2.6.1")


@pytest.mark.parametrize(("client", "name"), EVERY_LOGIN)
def test_a_client_logs_in(
    pytestconfig: pytest.Config, secured: SecuredBroker, topic: str, client: str, name: str
) -> None:
    skip_what_kafka_refuses(pytestconfig, client, LOGINS[name])
    secured.make_topic_for(LOGINS[name], topic)
    Round(secured, client, LOGINS[name], topic).succeed()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_transaction_needs_only_its_topic_group_and_id(secured: SecuredBroker, topic: str, client: str) -> None:
    secured.make_topic_for(PLAIN, topic)
    Round(secured, client, PLAIN, topic).succeed("transactional")


@pytest.mark.parametrize("name", LOGINS)
def test_the_topic_of_another_principal_is_refused(secured: SecuredBroker, topic: str, name: str) -> None:
    secured.make_topic_for(PLAIN._replace(user="other"), topic)
    Round(secured, "sarama", LOGINS[name], topic).be_refused(NOT_AUTHORIZED)


@pytest.mark.parametrize("name", PASSWORD_LOGINS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_wrong_password_is_refused(secured: SecuredBroker, topic: str, client: str, name: str) -> None:
    secured.make_topic_for(LOGINS[name], topic)
    Round(secured, client, LOGINS[name]._replace(secret="wrong"), topic).be_refused(reported_as(client, WRONG_PASSWORD))


@pytest.mark.parametrize("name", PASSWORD_LOGINS)
def test_an_unknown_user_is_refused_in_the_same_words(secured: SecuredBroker, topic: str, name: str) -> None:
    login = LOGINS[name]._replace(user="nobody")
    secured.make_topic_for(login, topic)
    Round(secured, "confluent", login, topic).be_refused(WRONG_PASSWORD)


@pytest.mark.parametrize("certificate", ["impostor", ""], ids=["untrusted", "missing"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_bad_certificate_is_refused(secured: SecuredBroker, topic: str, client: str, certificate: str) -> None:
    secured.make_topic_for(CERTIFICATE, topic)
    Round(secured, client, CERTIFICATE._replace(certificate=certificate), topic).be_refused(TLS_ALERT)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_refuses_a_broker_of_another_authority(secured: SecuredBroker, topic: str, client: str) -> None:
    secured.make_topic_for(PLAIN, topic)
    Round(secured, client, PLAIN._replace(authority="stranger"), topic).be_refused(UNTRUSTED_BROKER)


@pytest.mark.parametrize("client", TOKEN_CLIENTS)
def test_an_expired_token_is_refused(secured: SecuredBroker, topic: str, client: str) -> None:
    secured.make_topic_for(BEARER, topic)
    token = secured.credentials.token(BEARER.user, remaining_secs=-600)
    Round(secured, client, BEARER._replace(secret=token), topic).be_refused(reported_as(client, INVALID_TOKEN))


@pytest.mark.parametrize("flaw", [{"signer": "forger"}, {"aud": "another"}, {"iss": "another"}], ids=str)
def test_a_token_that_is_not_for_this_cluster_is_refused(secured: SecuredBroker, topic: str, flaw: dict) -> None:
    secured.make_topic_for(BEARER, topic)
    token = secured.credentials.token(BEARER.user, **flaw)
    Round(secured, "confluent", BEARER._replace(secret=token), topic).be_refused(INVALID_TOKEN)


def test_the_unsigned_token_of_kcat_is_refused(secured: SecuredBroker, topic: str) -> None:
    secured.make_topic_for(BEARER, topic)
    unsigned = {"enable.sasl.oauthbearer.unsecure.jwt": "true", "sasl.oauthbearer.config": f"principal={BEARER.user}"}
    Round(secured, "kcat", BEARER, topic, unsigned).be_refused(INVALID_TOKEN)
