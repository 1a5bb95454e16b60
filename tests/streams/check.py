"""Checks that a Kafka Streams word count with exactly_once_v2 and no cache emits exactly 1, 2, 3, ... for each word.

In each round the application is killed with -9 twice, the second time losing its state directory, and then each of
three nodes is. Every kill comes while a transaction is open, and the counts must then go on. They are read with
read_committed as they come, and again at the end, when no transaction may be left open.

With --secured the nodes have only SASL_SSL listeners and a controller listener that needs certificates, and the
application has no more rights than Kafka's manual lists.

A round takes about a minute. After a failure the logs and the data are kept under $TMPDIR.
"""

import logging
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

from tests.clients.building import built
from tests.streams.secured import Security
from tests.streams.word_count import WordCount
from tests.streams.words import COUNTS, LINES, PARTITIONS, WORDS, Words, miscounts, read_counts
from tests.support.brokers import first_and_last_cpu
from tests.support.checks import Finding, argument_parser, positive_count, print_findings, progress
from tests.support.cluster import NODES, Cluster, endpoints_on, logwheel_nodes, running_cluster
from tests.support.logs import log_clients_to, log_step
from tests.support.namespace import restart_with_only_loopback

PROPERTIES = ["min.insync.replicas=2"]


class Run:
    def __init__(self, cluster: Cluster, application: WordCount, words: Words) -> None:
        self._cluster, self._application, self._words = cluster, application, words

    def kill_application(self, loses_state: bool) -> None:
        self._await_open_transaction()
        log_step(f"kill -9 of the application{', which loses its state' * loses_state}")
        self._application.kill()
        if loses_state:
            self._application.delete_state()
        self._application.start()
        self.await_counts(ahead=1)

    def kill_node(self, node: int) -> None:
        self._await_open_transaction()
        log_step(f"kill -9 of node {node}")
        self._cluster.nodes[node].kill()
        self.await_counts(ahead=1)
        log_step(f"starting node {node}")
        self._cluster.start([node])
        self._cluster.wait_for(self._cluster.why_unhealthy)
        self.await_counts(ahead=1)

    def await_counts(self, ahead: int) -> None:
        """Waits until each word has been counted as often as it has been fed by now, and `ahead` times more."""
        wanted, began = {word: self._words.fed[word] + ahead for word in WORDS}, time.monotonic()

        def why_behind() -> str | None:
            self._application.check_alive()
            return self._words.why_behind(wanted)

        self._cluster.wait_for(why_behind)
        log_step(f"  the counts have caught up after {time.monotonic() - began:.1f} s")

    def _await_open_transaction(self) -> None:
        cluster = self._cluster
        cluster.wait_for(lambda: None if cluster.unstable_partitions(COUNTS, PARTITIONS) else "no transaction is open")


def kill_and_count(
    cluster: Cluster, build: Path, rounds: int, directory: Path, security: Security | None
) -> list[Finding]:
    for topic in (LINES, COUNTS):
        cluster.create_topic(topic, NODES)
    if security:
        security.authorize_application(cluster.bootstrap)
    login = security.checker_config if security else {}
    login_file = security.application_file if security else Path(os.devnull)
    words = Words(cluster.bootstrap, login)
    with ExitStack() as stack:
        application = WordCount(build, cluster.bootstrap, directory, login_file)
        stack.callback(application.kill)
        stack.enter_context(words.flowing())
        run = Run(cluster, application, words)
        run.await_counts(ahead=1)
        for _ in range(rounds):
            run.kill_application(loses_state=False)
            run.kill_application(loses_state=True)
            for node in NODES:
                run.kill_node(node)
        words.stop_feeding.set()
        cluster.wait_for(lambda: None if words.feeder.done() else "lines are still unanswered")
        run.await_counts(ahead=0)
        hanging = cluster.hanging_transactions()

    committed = read_counts(cluster.bootstrap, "read_committed", login)
    stored = read_counts(cluster.bootstrap, "read_uncommitted", login)
    aborted = sum(map(len, stored.values())) - sum(map(len, committed.values()))
    print(f"words fed: {words.fed.total()}")
    found = {
        "words miscounted, as read meanwhile": miscounts(words.fed, words.polled()),
        "words miscounted, as read at the end": miscounts(words.fed, committed),
        "hanging transactions": hanging,
    }
    for subject, cases in found.items():
        for case in cases:
            progress(f"  {subject}: {case}")
    findings = [Finding(subject, len(cases), 0, 0) for subject, cases in found.items()]
    return [*findings, Finding("aborted counts that the log holds", aborted, 1, float("inf"))]


def check() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=positive_count, default=3, help="of five kills each (default: 3)")
    parser.add_argument("--secured", action="store_true", help="with TLS, SASL and ACLs")
    arguments = parser.parse_args()
    build = built("streams")
    restart_with_only_loopback()

    directory, has_passed = Path(mkdtemp(prefix="logwheel-streams-")), False
    log_clients_to(logging.FileHandler(directory / "clients.log"))
    try:
        security = Security(directory / "credentials") if arguments.secured else None
        if security:
            commands = security.nodes(arguments.binary, PROPERTIES)
        else:
            commands = logwheel_nodes(arguments.binary, endpoints_on(), first_and_last_cpu(), PROPERTIES)
        with running_cluster(commands, directory, log_in=security.log_in if security else None) as cluster:
            has_passed = print_findings(kill_and_count(cluster, build, arguments.rounds, directory, security))
    finally:
        if has_passed:
            shutil.rmtree(directory)
        print("passed" if has_passed else f"FAILED; logs and data are in {directory}")
    return has_passed
