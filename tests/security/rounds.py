"""A client's round on a secured listener, which either succeeds or is refused."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.clients.confluent import ConfluentKafka
from tests.clients.kafka_tools import TIMEOUT_SECS
from tests.clients.round_programs import PROGRAMS
from tests.clients.waiting import wait_until
from tests.security.broker import SecuredBroker
from tests.security.logins import Login, allowed_url, token_url, write_properties
from tests.support.brokers import QUICK_JVM

CLIENTS = ("java", "confluent", "kcat", "kafka-python", "franz-go", "sarama")
VALUES = [f"value-{number}" for number in range(20)]


class Round:
    def __init__(
        self, secured: SecuredBroker, client: str, login: Login, topic: str, more: Mapping[str, str] | None = None
    ) -> None:
        self._secured, self._client, self._login, self._topic = secured, client, login, topic
        self._more = dict(more or {})
        self._output, self._errors = (secured.credentials.directory / f"{topic}.{name}" for name in ("out", "err"))

    def succeed(self, mode: str = "plain") -> None:
        with self._started(mode) as process:
            assert process.wait(TIMEOUT_SECS) == 0
        assert [line.split()[-1] for line in self._output.read_text().splitlines()] == VALUES

    def be_refused(self, reason: str) -> None:
        """Most clients try again for minutes, so the round is ended once it has logged the reason, a regex."""
        stored = self._stored()
        with self._started("plain") as process:

            def has_reported() -> bool:
                return re.search(reason, self._errors.read_text(), re.IGNORECASE) is not None

            what = f"{self._client} reports {reason!r}"
            wait_until(what, lambda: process.poll() is not None or has_reported(), TIMEOUT_SECS)
            assert has_reported(), f"{self._client} did not report {reason!r}"
        assert self._stored() == stored

    def _stored(self) -> int:
        return len(ConfluentKafka().consume(self._secured.broker.address, self._topic, 1))

    def _login_file(self) -> Path:
        credentials, login = self._secured.credentials, self._login
        if login.mechanism == "OAUTHBEARER" and not login.secret:
            login = login._replace(secret=credentials.token(login.user))
        keys = (login.for_java if self._client == "java" else login.for_librdkafka)(credentials.directory)
        # Debian's kcat cannot be handed a token.
        if self._client == "kcat":
            keys.pop("token", None)
        return write_properties(self._output.with_suffix(".properties"), keys | self._more)

    @contextmanager
    def _started(self, mode: str) -> Iterator[subprocess.Popen[bytes]]:
        address, topic = self._secured.address(self._login), self._topic
        command = [*PROGRAMS[self._client](), mode, address, topic, topic, *VALUES]
        options = f"{QUICK_JVM} -D{allowed_url(token_url(self._secured.credentials.directory))}"
        environment = os.environ | {"KAFKA_OPTS": options, "LOGIN_FILE": str(self._login_file())}
        with self._output.open("wb") as output, self._errors.open("wb") as errors:
            process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment, start_new_session=True)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(self._errors.read_text()[:4000])
