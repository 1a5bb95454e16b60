"""Work that goes on in a thread beside a check."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def repeating(action: Callable[[], object], pause_secs: float) -> Iterator[None]:
    """Calls `action` in a thread, after each pause, until the block ends. Its error, if any, is raised then."""
    has_ended = Event()

    def repeat() -> None:
        while not has_ended.wait(pause_secs):
            action()

    with ThreadPoolExecutor(1) as thread:
        repeated = thread.submit(repeat)
        try:
            yield
        finally:
            has_ended.set()
            repeated.result()
