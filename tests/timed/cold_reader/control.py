"""The control: a cold reader's load on both CPUs and on the disk, made without any broker."""

import itertools
import os
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile

from tests.support.brokers import broker_and_load_cpu

MIB = 1 << 20
FILE_COUNT, FILE_BYTES = 16, 32 * MIB
LOWEST_PRIORITY = 19


@dataclass
class Reading:
    """Only the seconds in which the control reads count here."""

    mib: int = 0
    secs: float = 0


def _ranges_from_disk(files: list[int]) -> Iterator[tuple[int, int]]:
    """Yields a file and a position for each MiB. The files take turns, as partitions do in a fetch."""
    while True:
        for file in files:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        for position, file in itertools.product(range(0, FILE_BYTES, MIB), files):
            yield file, position


def _send(sender: socket.socket, files: list[int], mib_per_sec: float, stop: threading.Event, done: Reading) -> None:
    os.sched_setaffinity(0, [broker_and_load_cpu()[0]])
    ranges = _ranges_from_disk(files)
    with sender:
        while not stop.wait(1):
            began, sent_mib = time.monotonic(), 0
            while time.monotonic() - began < 1:
                file, position = next(ranges)
                end = position + MIB
                while position < end:
                    position += os.sendfile(sender.fileno(), file, position, end - position)
                sent_mib += 1
                time.sleep(max(0, began + sent_mib / mib_per_sec - time.monotonic()))
            done.mib += sent_mib
            done.secs += time.monotonic() - began


def _receive(receiver: socket.socket) -> None:
    os.sched_setaffinity(0, [broker_and_load_cpu()[1]])
    os.nice(LOWEST_PRIORITY)
    buffer = bytearray(16 * MIB)
    with receiver:
        while receiver.recv_into(buffer, 0, socket.MSG_WAITALL):
            pass


@contextmanager
def control_reader(mib_per_sec: float) -> Iterator[Reading]:
    """In every other second the broker's CPU sends uncached files over loopback, and the load's CPU receives them."""
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile(dir=".", buffering=0)).fileno() for _ in range(FILE_COUNT)]
        contents = os.urandom(FILE_BYTES)
        for file in files:
            os.write(file, contents)
            os.fsync(file)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        sender = socket.create_connection(listener.getsockname())
        stop, done = threading.Event(), Reading()
        threads = stack.enter_context(ThreadPoolExecutor(2))
        running = [threads.submit(_receive, listener.accept()[0])]
        running.append(threads.submit(_send, sender, files, mib_per_sec, stop, done))
        try:
            yield done
        finally:
            stop.set()
        for thread in running:
            thread.result()
