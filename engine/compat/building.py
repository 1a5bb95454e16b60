"""The clients that are not Python are built once, into the cache."""

import subprocess
from functools import cache
from pathlib import Path

from lib.brokers import SCRIPTS


@cache
def built(folder: str) -> Path:
    return Path(subprocess.check_output([SCRIPTS / "build-compat-client", folder], text=True).strip())
