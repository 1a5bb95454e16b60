"""A data directory on a small tmpfs, which only the broker's own mount namespace has."""

import errno
import time
from pathlib import Path

from tests.support.batches import MIB, NumberedKeys, filler
from tests.support.brokers import Broker
from tests.support.checks import Finding, MeasurementError
from tests.support.wire import KAFKA_STORAGE_ERROR, Appended, Connection
from tests.timed.limits.setup import TOPIC, Setup, exactly

DISK_BYTES = 32 * MIB
RESUME_TIMEOUT_SECS = 5
# A round of compaction begins every 15 s.
COMPACTION_TIMEOUT_SECS = 45
KEYS = 5_000
# The data directory is the last argument.
MOUNT = f'mkdir "${{@: -1}}" && mount -t tmpfs -o size={DISK_BYTES} tmpfs "${{@: -1}}" && exec "$@"'
ON_SMALL_DISK = ("unshare", "--map-root-user", "--mount", "bash", "-c", MOUNT, "bash")


def _take_all_space(broker: Broker) -> None:
    """Fills the rest of the broker's disk, as another program on it would."""
    filler_file = Path(f"/proc/{broker.pid}/root{broker.data_dir}/filler")
    try:
        with filler_file.open("wb") as file:
            file.write(bytes(DISK_BYTES))
    except OSError as error:
        if error.errno == errno.ENOSPC:
            return
        raise
    raise MeasurementError(f"{broker.data_dir} is not on a small disk")


def _write_until_refused(connection: Connection, batch: bytes) -> tuple[int, int]:
    """Returns how many batches were appended, and the error code of the first that was not."""
    for taken in range(DISK_BYTES // len(batch) + 1):
        if error := connection.produce(TOPIC, {0: batch})[0].error:
            return taken, error
    raise MeasurementError("the broker acknowledged more than its disk holds")


def _write_until_taken(connection: Connection, batch: bytes, timeout_secs: int = RESUME_TIMEOUT_SECS) -> Appended:
    """Space is freed in the background."""
    deadline = time.monotonic() + timeout_secs
    while (answer := connection.produce(TOPIC, {0: batch})[0]).error and time.monotonic() < deadline:
        time.sleep(0.5)
    return answer


def check_full_disk(setup: Setup) -> list[Finding]:
    batch = filler(100_000)
    with setup.broker(ON_SMALL_DISK) as broker, Connection(broker.address) as connection:

        def readable() -> int:
            return connection.fetch(TOPIC, [0], DISK_BYTES)[0].count(batch[-100_000:])

        connection.create_topic(TOPIC, 1)
        connection.create_topic("spare", 1)
        for _ in range(80):
            connection.store("spare", {0: batch})
        taken, error = _write_until_refused(connection, batch)
        _take_all_space(broker)
        findings = [
            exactly("error code of a write", error, KAFKA_STORAGE_ERROR),
            exactly("batches read while full", readable(), taken),
            exactly("error code of a topic's deletion", connection.delete_topic("spare"), 0),
            exactly("offset of the next write", _write_until_taken(connection, batch).offset, taken),
            exactly("batches read afterwards", readable(), taken + 1),
        ]
        # A clean stop needs room for its recovery points, and may have none.
        broker.kill()
    return findings


def check_compacting_full_disk(setup: Setup) -> list[Finding]:
    batch = NumberedKeys(range(KEYS)).batch(0)
    with setup.broker(ON_SMALL_DISK) as broker, Connection(broker.address) as connection:
        # The whole log is in its active segment, and nothing compacts it until the disk is full.
        connection.create_topic(TOPIC, 1)
        taken, error = _write_until_refused(connection, batch)
        _take_all_space(broker)
        connection.replace_topic_config(TOPIC, {"cleanup.policy": "compact"})
        resumed = _write_until_taken(connection, batch, COMPACTION_TIMEOUT_SECS)
        findings = [
            exactly("error code of a write", error, KAFKA_STORAGE_ERROR),
            exactly("offset of the next write", resumed.offset, taken * KEYS),
            exactly("bytes left of the old segment", len(connection.fetch(TOPIC, [0], DISK_BYTES)[0]), len(batch)),
        ]
        broker.kill()
    return findings
