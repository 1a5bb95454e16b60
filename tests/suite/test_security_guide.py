"""Runs the commands of docs/security.md as they are written."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.brokers import REPOSITORY

TIMEOUT_SECS = 180


def test_the_commands_lead_to_a_cluster_where_a_user_has_only_her_rights(
    tmp_path: Path, pytestconfig: pytest.Config
) -> None:
    if pytestconfig.option.kafka:
        pytest.skip("the commands start Logwheel")
    commands = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/security.md").read_text(), re.DOTALL))
    (tmp_path / "logwheel").symlink_to(Path(pytestconfig.option.logwheel).resolve())
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    # The guide names CPU 0, which this process may not have.
    commands = commands.replace("--cores 0", f"--cores {min(os.sched_getaffinity(0))}")
    shell = subprocess.Popen(
        ["bash", "-ec", commands], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    )
    try:
        output, _ = shell.communicate(timeout=TIMEOUT_SECS)
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
    assert (shell.returncode, output.splitlines()[-2:]) == (0, ["hello", "refused"])
