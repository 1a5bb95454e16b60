"""A name server on the bridge, which knows only the nodes, and which can fail some of them."""

import socket
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from socketserver import BaseRequestHandler, UDPServer
from threading import Thread

from tests.faults.network import CLIENTS, host_of
from tests.support.cluster import NODES
from tests.support.namespace import require_own_mounts, why_no_own_mounts

PORT, HEADER_BYTES = 53, 12
RECURSIVE_RESPONSE, SERVER_FAILURE, NO_SUCH_NAME = 0x8180, 2, 3
TYPE_A, CLASS_INTERNET, POINTER_TO_QUESTION = 1, 1, 0xC000 | HEADER_BYTES
RESOLVER_FILES = {
    Path("/etc/resolv.conf"): f"nameserver {host_of(CLIENTS)}\n",
    Path("/etc/nsswitch.conf"): "hosts: files dns\n",
}
NSCD_SOCKET = Path("/var/run/nscd/socket")


class Outage(Enum):
    FAILURE = "fail"
    DENIAL = "find no such name"
    SILENCE = "hang"


def name_of(node: int) -> str:
    return f"node{node}.test"


def why_unavailable() -> str | None:
    if NSCD_SOCKET.exists():
        return "nscd would take the look-ups out of the namespace"
    if missing := [path for path in RESOLVER_FILES if not path.exists()]:
        return f"there is no {missing[0]} to mount over"
    return why_no_own_mounts()


def _response(query: bytes, outage: Outage | None) -> bytes:
    labels, end = [], HEADER_BYTES
    while length := query[end]:
        labels.append(query[end + 1 : end + 1 + length].decode())
        end += 1 + length
    [record_type] = struct.unpack_from(">H", query, end + 1)
    node = {name_of(node): node for node in NODES}.get(".".join(labels))
    code, answers = 0, []
    if outage is Outage.FAILURE:
        code = SERVER_FAILURE
    elif outage is Outage.DENIAL or node is None:
        code = NO_SUCH_NAME
    elif record_type == TYPE_A:
        address = socket.inet_aton(host_of(node))
        answers.append(struct.pack(">HHHIH", POINTER_TO_QUESTION, TYPE_A, CLASS_INTERNET, 0, len(address)) + address)
    header = query[:2] + struct.pack(">HHH4x", RECURSIVE_RESPONSE | code, 1, len(answers))
    return header + query[HEADER_BYTES : end + 5] + b"".join(answers)


class NameServer(UDPServer):
    def __init__(self) -> None:
        super().__init__((host_of(CLIENTS), PORT), _Handler)
        self.outages: dict[str, Outage] = {}
        """The key is the address of the host whose look-ups fail."""

    @contextmanager
    def failing(self, nodes: Iterable[int], outage: Outage) -> Iterator[None]:
        self.outages = {host_of(node): outage for node in nodes}
        try:
            yield
        finally:
            self.outages = {}


class _Handler(BaseRequestHandler):
    server: NameServer

    def handle(self) -> None:
        query, listener = self.request
        if (outage := self.server.outages.get(self.client_address[0])) is not Outage.SILENCE:
            listener.sendto(_response(query, outage), self.client_address)


@contextmanager
def serving_names(directory: Path) -> Iterator[NameServer]:
    """Makes this the only name server of the caller's mount namespace, for as long as that lasts."""
    require_own_mounts()
    for path, text in RESOLVER_FILES.items():
        (directory / path.name).write_text(text)
        subprocess.check_call(["mount", "--bind", directory / path.name, path])
    with NameServer() as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
