"""What the check scripts share: their argument, their table and their exit status."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from lib.brokers import BrokerError


class MeasurementError(Exception):
    """A run did not do what was asked of it, so its figures mean nothing."""


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=_program, help="a release build of logwheel")
    return parser


def _program(text: str) -> Path:
    path = Path(text).resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program; cargo build --release makes one")
    return path


def progress(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        print(label.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sep="  ")


def run_check(check: Callable[[], bool]) -> NoReturn:
    """Exits 0 if the check holds. SIGTERM unwinds as Ctrl-C does, so brokers stop and their data goes."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(0 if check() else 1)
    except (BrokerError, MeasurementError) as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {' '.join(map(str, error.cmd[:5]))} ... exited with status {error.returncode}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
