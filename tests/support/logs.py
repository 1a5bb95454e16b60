"""The logs of a run with real clients. Their times are in UTC, as those of the nodes' logs are."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

from tests.support.checks import progress

STEP_LOG = logging.getLogger("steps")


def log_clients_to(handler: logging.Handler) -> None:
    """Sends all that this process logs to the handler, in place of any earlier one."""
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(handlers=[handler], level=logging.INFO, format="%(asctime)s %(message)s", force=True)


def log_step(message: str) -> None:
    progress(line := f"{datetime.now(UTC).time().isoformat('milliseconds')} {message}")
    STEP_LOG.info(line)


def run_noting_failure(client: Callable[[], None], failures: list[str]) -> None:
    """Runs a client on a pool's thread, where its exception would otherwise go unseen."""
    try:
        client()
    except Exception as error:
        logging.exception("a client has failed")
        failures.append(repr(error))
