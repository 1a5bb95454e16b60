"""Requests that would take much memory: ones that stall, and ones that inflate."""

import math
import select
import time
from collections.abc import Mapping
from contextlib import ExitStack

from lib.batches import MIB, compressed_zeros, filler
from lib.brokers import Broker
from lib.checks import Finding, progress
from lib.limits.trial import MB, TOPIC, Trial, exactly, memory_within
from lib.wire import MESSAGE_TOO_LARGE, PRODUCE, Connection, request_head

ANNOUNCED_BYTES = 100 * MB
# How many clients stall after how many MB. The later groups each offer more than queued.max.request.bytes.
STALLS = ((200, 0), (12, 30), (6, 95))
EXECUTORS = 2
PATIENCE_SECS = 2
MOST_DELAY_MS = 500
# queued.max.request.bytes, a whole request on each executor, and 150 MB for all else.
MOST_STALLED_MB = 269 + EXECUTORS * 100 + 150


def _push(stallers: list[Connection], body_bytes: int) -> int:
    """Sends until each has sent that much or the broker takes no more, and returns the total."""
    zeros, total = memoryview(bytes(MIB)), 0
    left = {staller.socket: body_bytes for staller in stallers if body_bytes}
    while left and (writable := select.select([], list(left), [], 0.2)[1]):
        for sender in writable:
            try:
                sent = sender.send(zeros[: left[sender]])
                left[sender], total = left[sender] - sent, total + sent
            except ConnectionError:
                left[sender] = 0
            if not left[sender]:
                del left[sender]
    return total


def _slowest_write_ms(broker: Broker, batches: Mapping[int, bytes]) -> float:
    """Connections go to the executors in turn, so this tries each."""
    slowest_secs = 0.0
    for _ in range(EXECUTORS):
        began = time.monotonic()
        try:
            with Connection(broker.address, PATIENCE_SECS) as connection:
                connection.store(TOPIC, batches)
        except (TimeoutError, ConnectionError):
            return math.inf
        slowest_secs = max(slowest_secs, time.monotonic() - began)
    return slowest_secs * 1000


def check_stalls(trial: Trial) -> list[Finding]:
    writes = {"1 kB": {0: filler(1_000)}, "1 MB": {0: filler(MB)}, "8 MB": dict.fromkeys(range(8), filler(MB))}
    findings = []
    with trial.broker() as broker:
        with Connection(broker.address) as connection:
            connection.create_topic(TOPIC, 8)
        for count, sent_mb in STALLS:
            with ExitStack() as stack:
                stallers = [stack.enter_context(Connection(broker.address)) for _ in range(trial.scaled(count))]
                for staller in stallers:
                    staller.socket.sendall(request_head(PRODUCE, ANNOUNCED_BYTES))
                progress(f"  {len(stallers)} clients stall after {_push(stallers, sent_mb * MB) // MB} MB in all")
                for size, batches in writes.items():
                    subject = f"ms for {size} beside stalls at {sent_mb} MB"
                    findings.append(Finding(subject, _slowest_write_ms(broker, batches), 0, MOST_DELAY_MS))
        return [*findings, memory_within(broker, MOST_STALLED_MB)]


def check_bombs(trial: Trial) -> list[Finding]:
    findings = []
    with trial.broker() as broker, Connection(broker.address) as connection:
        connection.create_topic(TOPIC, 1)
        for codec in ("gzip", "zstd"):
            bomb = compressed_zeros(codec, mib=900)
            progress(f"  {len(bomb)} bytes of {codec} inflate to 900 MiB")
            refusal = connection.produce(TOPIC, {0: bomb})[0]
            # So the bomb was refused for what it inflates to, and for nothing else.
            harmless = connection.produce(TOPIC, {0: compressed_zeros(codec, mib=2)})[0]
            findings.append(exactly(f"error code for 900 MiB in {codec}", refusal.error, MESSAGE_TOO_LARGE))
            findings.append(exactly(f"error code for 2 MiB in {codec}", harmless.error, 0))
        # Inflating stops at 32 MiB, which a growing buffer and zstd's window may each hold once more.
        return [*findings, memory_within(broker, 250)]
