"""Flipped bits in the journal of a node that has been killed."""

import random
from collections.abc import Sequence
from pathlib import Path

from tests.crashes.load import value_of
from tests.faults.injector import Injector
from tests.faults.kinds.bits.flipping import await_any, await_repair, flip
from tests.support.checks import MeasurementError
from tests.support.journal import BLOCK_BYTES, CACHED, SYNCED, journal_files

JOURNAL_ENTRY_HEADER_BYTES = 72


def flip_journal(injector: Injector, nodes: Sequence[int]) -> None:
    """The node must recover every acknowledged record by itself, or else count a damaged log and copy it again."""
    victim, generator = nodes[0], injector.fork_generator()
    killed = nodes[: injector.generator.choice([1, len(nodes)])]
    data_dir, mode = injector.cluster.nodes[victim].data_dir, SYNCED if injector.syncs_every_record else CACHED
    await_any(injector, lambda: journal_files(data_dir, mode), f"node {victim} has no journal")
    injector.await_recovery()
    acknowledged = injector.load.newest_acknowledged()
    injector.kill(killed)
    newest = [value_of(send.number) for send in acknowledged.values()]
    flip(injector, *_used_journal_position(journal_files(data_dir, mode), newest, generator), generator)
    with injector.unable_to_fetch(victim):
        injector.start(killed)
        lacking = injector.partitions_lacking(victim, acknowledged)
    await_repair(injector, victim)
    damaged_logs = injector.damaged_logs(victim)
    injector.log(f"it lacked records of partitions {lacking}, and has counted {damaged_logs:.0f} damaged logs")
    if injector.syncs_every_record and len(lacking) > damaged_logs:
        raise MeasurementError(f"node {victim} has dropped synced records without counting a damaged log")


def _used_journal_position(
    files: Sequence[Path], values: Sequence[bytes], generator: random.Random
) -> tuple[Path, int]:
    """Most positions are in or beside one of the values, which are so new that their segments may still lack them."""
    contents = {path: path.read_bytes() for path in files}
    places = [(path, at) for value in values for path in files if (at := contents[path].find(value)) >= 0]
    if not places:
        raise MeasurementError(f"none of {files} holds any of the newest records")
    path, at = generator.choice(places)
    entry = at - at % BLOCK_BYTES
    file_header, entry_header = range(BLOCK_BYTES), range(entry, entry + JOURNAL_ENTRY_HEADER_BYTES)
    whole_entry, earlier = range(entry, entry + BLOCK_BYTES), range(at)
    part = generator.choice([file_header, entry_header, whole_entry, whole_entry, whole_entry, earlier])
    return path, generator.choice([position for position in part if contents[path][position]])
