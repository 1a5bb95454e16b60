"""A virtual machine stalls its disk while it hands freed memory back to its host.

The harness waits that out between its own runs. A check that starts a new harness process to measure latency has to
wait by itself.
"""

import time
from pathlib import Path

QUIET_SECS = 2.5
"""The kernel reports free pages in passes that are two seconds apart."""
MAX_WAITS = 12


def _reports() -> list[str]:
    return [line for line in Path("/proc/interrupts").read_text().splitlines() if line.endswith("-reporting_vq")]


def await_quiet() -> None:
    for _ in range(MAX_WAITS):
        if before := _reports():
            time.sleep(QUIET_SECS)
        if _reports() == before:
            return
