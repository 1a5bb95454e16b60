"""The faults. Each does its harm, holds it for a while and undoes it. None damages more than one node's files."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tests.faults.hosts import Need
from tests.faults.injector import Injector
from tests.faults.kinds import clocks, disks, links, processes, topics
from tests.faults.kinds.bits import batches, journal, state_files


class Fault(NamedTuple):
    inject: Callable[[Injector, Sequence[int]], None]
    needs: Sequence[Need] = ()


FAULTS = {
    "kill-one": Fault(processes.kill_one),
    "kill-two": Fault(processes.kill_two),
    "kill-all": Fault(processes.kill_all),
    "pause": Fault(processes.pause),
    "rolling-restart": Fault(processes.rolling_restart),
    "wipe": Fault(disks.wipe),
    "lose-tail": Fault(disks.lose_tail, [Need.UNSYNCED_RECORDS]),
    "isolate-and-lose-tail": Fault(disks.isolate_and_lose_tail, [Need.UNSYNCED_RECORDS, Need.NETWORK]),
    "power-cut-one": Fault(disks.power_cut_one, [Need.LOOP_DISKS]),
    "power-cut-all": Fault(disks.power_cut_all, [Need.LOOP_DISKS]),
    "isolate-and-power-cut": Fault(disks.isolate_and_power_cut, [Need.LOOP_DISKS, Need.NETWORK]),
    "full-disk": Fault(disks.full_disk, [Need.LOOP_DISKS]),
    "dead-disk": Fault(disks.dead_disk, [Need.LOOP_DISKS]),
    "flip-sealed-segment": Fault(batches.flip_sealed_segment),
    "flip-active-segment": Fault(batches.flip_active_segment),
    "flip-offsets": Fault(batches.flip_offsets),
    "flip-journal": Fault(journal.flip_journal, [Need.NETWORK]),
    "flip-index": Fault(state_files.flip_index),
    "flip-recovery-point": Fault(state_files.flip_recovery_point),
    "flip-flush-point": Fault(state_files.flip_flush_point),
    "flip-producer-state": Fault(state_files.flip_producer_state),
    "flip-topic-id": Fault(state_files.flip_topic_id),
    "flip-metadata-log": Fault(state_files.flip_metadata_log),
    "isolate": Fault(links.isolate, [Need.NETWORK]),
    "cut-link": Fault(links.cut_link, [Need.NETWORK]),
    "one-way": Fault(links.one_way, [Need.NETWORK]),
    "slow-link": Fault(links.slow_link, [Need.SLOW_LINKS]),
    "name-outage": Fault(links.name_outage, [Need.NAMES]),
    "clock-step": Fault(clocks.clock_step, [Need.CLOCKS]),
    "remake-topic": Fault(topics.remake_topic),
    "remake-topic-while-down": Fault(topics.remake_topic_while_down),
}
