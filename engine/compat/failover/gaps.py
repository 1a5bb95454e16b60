"""Ends a partition's leader under a steady producer, and times the silence."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from confluent_kafka import KafkaError, Message, Producer

from lib.checks import MeasurementError
from lib.cluster import NODES, PATIENCE_SECS, Cluster

SEND_PAUSE_SECS = 0.005
STEADY_RECORDS = 100
# Its timeouts and back-offs are the defaults. Every failover would be reported several times over.
PRODUCER = {"enable.idempotence": True, "acks": "all", "log_level": 2}


class Ending(NamedTuple):
    is_clean: bool
    leads_quorum: bool

    def __str__(self) -> str:
        how = "clean stop" if self.is_clean else "kill -9"
        return f"{how} of a leader that {'also leads' if self.leads_quorum else 'does not lead'} the quorum"


class SteadyProducer:
    def __init__(self, bootstrap: str, topic: str) -> None:
        self.acknowledged_at: list[float] = []
        self._producer, self._topic = Producer({"bootstrap.servers": bootstrap, **PRODUCER}), topic
        self._sent = 0

    def send(self) -> None:
        self._producer.produce(self._topic, bytes(100), partition=0, on_delivery=self._settle)
        self._sent += 1
        resume = time.monotonic() + SEND_PAUSE_SECS
        while (left_secs := resume - time.monotonic()) > 0:
            self._producer.poll(max(left_secs, 0.001))

    def run_until_steady(self) -> None:
        """Until enough records that are yet to be sent have been acknowledged."""
        goal, deadline = self._sent + STEADY_RECORDS, time.monotonic() + PATIENCE_SECS
        while len(self.acknowledged_at) < goal:
            if time.monotonic() > deadline:
                raise MeasurementError(f"writes did not resume in {PATIENCE_SECS} s")
            self.send()

    def finish(self) -> None:
        self._producer.flush(PATIENCE_SECS)

    def _settle(self, error: KafkaError | None, _: Message) -> None:
        if error:
            raise MeasurementError(f"a record failed: {error}")
        self.acknowledged_at.append(time.monotonic())


def longest_gap_ms(cluster: Cluster, topic: str, ending: Ending, delay_secs: float) -> float:
    """Between two acknowledgements, from the signal until the node has gone and writes flow. It is then restarted."""
    quorum_leader = cluster.quorum_leader()
    victim = next(node for node in NODES if (node == quorum_leader) == ending.leads_quorum)
    cluster.create_topic(topic, [victim])
    producer, broker = SteadyProducer(cluster.bootstrap, topic), cluster.nodes[victim]
    producer.run_until_steady()
    for _ in range(round(delay_secs / SEND_PAUSE_SECS)):
        producer.send()
    if (cluster.quorum_leader(), cluster.partitions()[topic, 0].leader) != (quorum_leader, victim):
        raise MeasurementError("a leader changed before any node was stopped")

    with ThreadPoolExecutor(1) as thread:
        signalled_at = time.monotonic()
        ended = thread.submit(broker.stop if ending.is_clean else broker.kill)
        while not ended.done():
            producer.send()
        ended.result()
    producer.run_until_steady()
    producer.finish()
    cluster.start([victim])
    cluster.wait_for(cluster.ailment)
    moments = [signalled_at, *(moment for moment in producer.acknowledged_at if moment > signalled_at)]
    return 1000 * max(later - earlier for earlier, later in pairwise(moments))
