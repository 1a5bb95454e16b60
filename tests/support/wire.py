"""A bare Kafka connection: it never retries or reconnects, costs one descriptor, and can be made to misbehave."""

import io
import socket
import ssl
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from tests.support.checks import MeasurementError

# Each API is a key and a version: the oldest that Apache Kafka 4 takes, or for Produce the oldest with zstd.
# ListOffsets 2 is the oldest with an isolation level.
PRODUCE, FETCH, CREATE_TOPICS, DELETE_TOPICS = (0, 7), (1, 4), (19, 2), (20, 1)
OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR = (8, 2), (9, 1), (10, 0)
LIST_OFFSETS, DELETE_RECORDS, ALTER_CONFIGS, LIST_TRANSACTIONS = (2, 2), (21, 0), (33, 0), (66, 0)
# Metadata 7 is the oldest version that has leader epochs (KIP-320).
METADATA, DESCRIBE_QUORUM = (3, 7), (55, 0)
CREATE_ACLS, ALTER_CLIENT_QUOTAS = (30, 1), (49, 0)
SASL_HANDSHAKE, SASL_AUTHENTICATE = (17, 1), (36, 0)
UNKNOWN_TOPIC_OR_PARTITION, MESSAGE_TOO_LARGE, NOT_ENOUGH_REPLICAS, KAFKA_STORAGE_ERROR = 3, 10, 19, 56
TOPIC_AUTHORIZATION_FAILED = 29
ACKS_ALL = -1
LATEST, EARLIEST = -1, -2
TOPIC_RESOURCE = b"\2"
METADATA_TOPIC = b"__cluster_metadata"
TIMEOUT_SECS = 120
TIMEOUT_MS = struct.pack(">i", TIMEOUT_SECS * 1000)
NULL_STRING = struct.pack(">h", -1)


class Appended(NamedTuple):
    error: int
    offset: int


class PartitionState(NamedTuple):
    leader: int
    leader_epoch: int
    isr: tuple[int, ...]
    replicas: tuple[int, ...]


class TopicAcl(NamedTuple):
    name: str
    is_prefix: bool
    principal: str


def _string(text: str) -> bytes:
    return struct.pack(">h", len(encoded := text.encode())) + encoded


def _array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return struct.pack(">i", len(listed)) + b"".join(listed)


def request_head(api: tuple[int, int], body_bytes: int) -> bytes:
    header = struct.pack(">hhi", *api, 0) + NULL_STRING
    return struct.pack(">i", len(header) + body_bytes) + header


def fetch_request(topic: str, partitions: Iterable[int], partition_bytes: int, offset: int = 0) -> bytes:
    """Returns a Fetch request that does not wait."""
    wanted = _array(struct.pack(">iqi", partition, offset, partition_bytes) for partition in partitions)
    body = struct.pack(">iiiib", -1, 0, 0, 50 << 20, 0) + _array([_string(topic) + wanted])
    return request_head(FETCH, len(body)) + body


def commit_request(group: str, topic: str, offset: int, partitions: int = 1) -> bytes:
    """Returns an OffsetCommit request from outside the group, with that offset for the topic's first partitions."""
    no_generation, default_retention = struct.pack(">i", -1), struct.pack(">q", -1)
    entry = _string(topic) + _array(struct.pack(">iq", index, offset) + _string("") for index in range(partitions))
    body = _string(group) + no_generation + _string("") + default_retention + _array([entry])
    return request_head(OFFSET_COMMIT, len(body)) + body


class Reply(io.BytesIO):
    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def string(self) -> str:
        return self.read(max(0, *self.take(">h"))).decode()

    def short_compact_string(self) -> str:
        return self.read(self.take(">b")[0] - 1).decode()

    def numbers(self) -> tuple[int, ...]:
        return self.take(f">{self.take('>i')[0]}i")

    def skip_to_topic_entry(self, topic: str, is_throttled_first: bool = True) -> None:
        """Skips the correlation id, the throttle time, the count of topics and the name of the only topic."""
        self.seek(4 + 4 * is_throttled_first + 4 + len(_string(topic)))


class Connection:
    def __init__(self, address: str, timeout_secs: float = TIMEOUT_SECS) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout_secs)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def log_in(self, context: ssl.SSLContext, user: str, password: str) -> None:
        """Starts TLS, and logs in by PLAIN."""
        self.socket = context.wrap_socket(self.socket, server_hostname=self.socket.getpeername()[0])
        message = f"\0{user}\0{password}".encode()
        steps = {SASL_HANDSHAKE: _string("PLAIN"), SASL_AUTHENTICATE: struct.pack(">i", len(message)) + message}
        for api, body in steps.items():
            _, error = self._call(api, body).take(">ih")
            if error:
                raise MeasurementError(f"the login of {user} got error {error}")

    def create_topic(self, topic: str, partitions: int) -> None:
        self.create_topics([topic], partitions)

    def create_topics(self, topics: Iterable[str], partitions: int) -> None:
        """Creates the topics in one request, each with one replica."""
        self._create(_string(topic) + struct.pack(">ih", partitions, 1) + _array([]) + _array([]) for topic in topics)

    def create_placed_topic(self, topic: str, replicas: Sequence[Sequence[int]], config: Mapping[str, str]) -> None:
        """`replicas` has the nodes of each partition, its leader first."""
        placed = _array(
            struct.pack(f">ii{len(nodes)}i", index, len(nodes), *nodes) for index, nodes in enumerate(replicas)
        )
        settings = _array(_string(key) + _string(value) for key, value in config.items())
        self._create([_string(topic) + struct.pack(">ih", -1, -1) + placed + settings])

    def _create(self, entries: Iterable[bytes]) -> None:
        reply = self._call(CREATE_TOPICS, _array(entries) + TIMEOUT_MS + b"\0")
        for _ in range(*reply.take(">8xi")):
            topic, [error], message = reply.string(), reply.take(">h"), reply.string()
            if error:
                raise MeasurementError(f"creating {topic} failed with error {error}: {message}")

    def delete_topic(self, topic: str) -> int:
        reply = self._call(DELETE_TOPICS, _array([_string(topic)]) + TIMEOUT_MS)
        reply.skip_to_topic_entry(topic)
        return int(*reply.take(">h"))

    def replace_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        settings = _array(_string(key) + _string(value) for key, value in config.items())
        reply = self._call(ALTER_CONFIGS, _array([TOPIC_RESOURCE + _string(topic) + settings]) + b"\0")
        if error := reply.take(">12xh")[0]:
            raise MeasurementError(f"configuring {topic} failed with error {error}: {reply.string()}")

    def allow_all(self, acls: Iterable[TopicAcl]) -> None:
        """Allows each principal every operation on its topics, from any host."""
        literal, prefixed, all_operations, allow = b"\3", b"\4", b"\2", b"\3"
        entries = (
            TOPIC_RESOURCE
            + _string(name)
            + (prefixed if is_prefix else literal)
            + _string(principal)
            + _string("*")
            + all_operations
            + allow
            for name, is_prefix, principal in acls
        )
        reply = self._call(CREATE_ACLS, _array(entries))
        for _ in range(*reply.take(">8xi")):
            [error], message = reply.take(">h"), reply.string()
            if error:
                raise MeasurementError(f"creating an ACL failed with error {error}: {message}")

    def set_client_quota(self, client_id: str, key: str, value: float) -> None:
        entity = _array([_string("client-id") + _string(client_id)])
        operations = _array([_string(key) + struct.pack(">d?", value, False)])
        reply = self._call(ALTER_CLIENT_QUOTAS, _array([entity + operations]) + b"\0")
        if error := reply.take(">12xh")[0]:
            raise MeasurementError(f"setting {key} failed with error {error}: {reply.string()}")

    def delete_records(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Raises an error unless each partition now starts at its offset."""
        entries = _array(struct.pack(">iq", *entry) for entry in offsets.items())
        reply = self._call(DELETE_RECORDS, _array([_string(topic) + entries]) + TIMEOUT_MS)
        reply.skip_to_topic_entry(topic)
        for _ in range(*reply.take(">i")):
            partition, start, error = reply.take(">iqh")
            if error or start != offsets[partition]:
                raise MeasurementError(f"DeleteRecords left {topic}-{partition} at {start}, with error {error}")

    def produce(self, topic: str, batches: Mapping[int, bytes], acks: int = ACKS_ALL) -> dict[int, Appended]:
        """Sends a batch to each partition, and returns each partition's answer."""
        entries = _array(struct.pack(">ii", partition, len(batch)) + batch for partition, batch in batches.items())
        head = NULL_STRING + struct.pack(">h", acks) + TIMEOUT_MS
        reply = self._call(PRODUCE, head + _array([_string(topic) + entries]))
        reply.skip_to_topic_entry(topic, is_throttled_first=False)
        answers = [reply.take(">ihq16x") for _ in range(*reply.take(">i"))]
        return {partition: Appended(error, offset) for partition, error, offset in answers}

    def store(self, topic: str, batches: Mapping[int, bytes]) -> None:
        """Produces the batches, and raises an error unless all of them are appended."""
        if errors := {answer.error for answer in self.produce(topic, batches).values() if answer.error}:
            raise MeasurementError(f"a write to {topic} failed with errors {errors}")

    def fetch(
        self, topic: str, partitions: Iterable[int], partition_bytes: int = 1 << 20, offset: int = 0
    ) -> dict[int, bytes]:
        """Returns each partition's bytes from the offset on, which are empty where the broker answers with an error."""
        reply = self._exchange(fetch_request(topic, partitions, partition_bytes, offset))
        reply.skip_to_topic_entry(topic)
        records = {}
        for _ in range(*reply.take(">i")):
            partition, length = reply.take(">i 2x 16x 4x i")
            records[partition] = reply.read(max(length, 0))
        return records

    def list_offsets(
        self, topic: str, partitions: Iterable[int], timestamp: int, is_read_committed: bool = False
    ) -> dict[int, int]:
        """Returns the offset of each partition for which the broker answers without an error."""
        entries = _array(struct.pack(">iq", partition, timestamp) for partition in partitions)
        reply = self._call(LIST_OFFSETS, struct.pack(">i?", -1, is_read_committed) + _array([_string(topic) + entries]))
        reply.skip_to_topic_entry(topic)
        answers = [reply.take(">ih8xq") for _ in range(*reply.take(">i"))]
        return {partition: offset for partition, error, offset in answers if not error}

    def find_coordinator(self, group: str) -> None:
        if error := self._call(FIND_COORDINATOR, _string(group)).take(">4xh")[0]:
            raise MeasurementError(f"finding the coordinator of {group} failed with error {error}")

    def commit(self, group: str, topic: str, offset: int) -> int:
        """Commits an offset for partition 0 without joining the group, and returns the error code."""
        return int.from_bytes(self._exchange(commit_request(group, topic, offset)).getvalue()[-2:])

    def commit_all(self, requests: Sequence[bytes]) -> None:
        """Sends all the commit requests before it reads the first reply."""
        self.socket.sendall(b"".join(requests))
        for _ in requests:
            if error := int.from_bytes(self._exchange(b"").getvalue()[-2:]):
                raise MeasurementError(f"a commit failed with error {error}")

    def committed(self, group: str, topic: str, partition: int = 0) -> int | None:
        """Returns the committed offset, -1 if there is none, or None while the broker answers with an error."""
        entry = _string(topic) + _array([struct.pack(">i", partition)])
        reply = self._call(OFFSET_FETCH, _string(group) + _array([entry]))
        reply.skip_to_topic_entry(topic, is_throttled_first=False)
        [offset], _metadata, [error] = reply.take(">8xq"), reply.string(), reply.take(">h")
        return None if error else int(offset)

    def metadata(self) -> tuple[set[int], dict[tuple[str, int], PartitionState]]:
        """Returns the ids of the unfenced brokers, and the state of every partition by its topic and number."""
        reply = self._call(METADATA, struct.pack(">i?", -1, False))
        brokers, states = set(), {}
        for _ in range(*reply.take(">8xi")):
            [node], _host, _port, _rack = reply.take(">i"), reply.string(), reply.take(">i"), reply.string()
            brokers.add(node)
        _cluster_id = reply.string()
        for _ in range(*reply.take(">4xi")):
            _error, topic = reply.take(">h"), reply.string()
            for _ in range(*reply.take(">xi")):
                number, leader, epoch = reply.take(">2xiii")
                replicas, isr, _offline = reply.numbers(), reply.numbers(), reply.numbers()
                states[topic, number] = PartitionState(leader, epoch, isr, replicas)
        return brokers, states

    def quorum_leader(self) -> int:
        # This API has only flexible versions (KIP-482): a count is one too high, and each structure ends in its tags.
        topic = bytes([2, len(METADATA_TOPIC) + 1]) + METADATA_TOPIC + bytes([2])
        reply = self._call(DESCRIBE_QUORUM, b"\0" + topic + struct.pack(">i3x", 0))
        [error] = reply.take(">5xh")
        if not error:
            error, leader = reply.take(f">{len(topic)}x 4x hi")
        if error:
            raise MeasurementError(f"DescribeQuorum failed with error {error}")
        return int(leader)

    def transaction_states(self) -> dict[str, str] | None:
        """Returns the state of each id that this node coordinates, at most 126, or None while it is loading them."""
        # This API too has only flexible versions. The request has no tags, and two empty filters.
        reply = self._call(LIST_TRANSACTIONS, b"\0\1\1\0")
        error, count = reply.take(">9x h x b")
        if count < 0:
            raise MeasurementError("a node lists more than 126 transactional ids, which this connection cannot read")
        states = {}
        for _ in range(count - 1):
            name, _producer_id = reply.short_compact_string(), reply.take(">q")
            states[name], _tags = reply.short_compact_string(), reply.take(">b")
        return None if error else states

    def _call(self, api: tuple[int, int], body: bytes) -> Reply:
        return self._exchange(request_head(api, len(body)) + body)

    def _exchange(self, request: bytes) -> Reply:
        self.socket.sendall(request)
        return Reply(self._receive(int.from_bytes(self._receive(4))))

    def _receive(self, count: int) -> bytearray:
        received = bytearray()
        while len(received) < count:
            if not (piece := self.socket.recv(min(count - len(received), 1 << 18))):
                raise ConnectionError("the broker closed the connection")
            received += piece
        return received
