"""Builds the image with buildah, and runs it with podman, in a store of their own."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.brokers import REPOSITORY
from tests.support.checks import MeasurementError

DEPLOY = REPOSITORY / "deploy"
IMAGE = "localhost/logwheel"
SECCOMP = f"--security-opt=seccomp={DEPLOY / 'seccomp.json'}"
TIMEOUT_SECS = 90
# The final stage runs these, and so do the checks.
BASE_PROGRAMS = ("/bin/sh", "/usr/bin/install", "/bin/ln", "/bin/mkdir", "/bin/cat")


def why_unavailable() -> str | None:
    if os.geteuid() != 0:
        return "only root can run the containers"
    if missing := [tool for tool in ("buildah", "podman", "runc") if not shutil.which(tool)]:
        return f"{missing[0]} is not installed (on Debian: apt-get install buildah podman runc)"
    return None


def as_options(environment: Mapping[str, object]) -> list[str]:
    return [f"--env={name}={value}" for name, value in environment.items()]


class Engine:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._store = [f"--root={directory}/store", f"--runroot={directory}/run", "--storage-driver=vfs"]
        self._podman = ["podman", *self._store, f"--tmpdir={directory}/tmp", "--runtime=runc"]
        self._podman += ["--cgroup-manager=cgroupfs", "--events-backend=none"]

    def build(self, binary: Path) -> None:
        """Runs the Containerfile's final stage. One image, of the binary and this host's libraries, stands in for the
        two stages that need a registry."""
        root = self._directory / "stand-in"
        for name in ("etc", "tmp", "usr/local/bin"):
            (root / name).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        shutil.copy(binary, root / "logwheel")
        libraries = re.findall(r"\s(/\S+) \(0x", subprocess.check_output(["ldd", binary, *BASE_PROGRAMS], text=True))
        for file in {*BASE_PROGRAMS, *libraries}:
            (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, root / file[1:])
        (recipe := self._directory / "Containerfile").write_text("FROM scratch\nCOPY . /\n")
        build = ["buildah", *self._store, "bud", "--quiet", "--pull-never", "--isolation=chroot", "--format=docker"]
        subprocess.check_output([*build, f"--file={recipe}", "--tag=localhost/stand-in", root])
        stages = [f"--build-arg={stage}=localhost/stand-in" for stage in ("BINARY", "BASE")]
        subprocess.check_output([*build, *stages, f"--file={DEPLOY / 'Containerfile'}", f"--tag={IMAGE}", REPOSITORY])

    def podman(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self._podman, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT_SECS)

    def output(self, *arguments: str, stdin: str = "") -> str:
        result = self.podman(*arguments, stdin=stdin)
        if result.returncode:
            raise MeasurementError(f"podman {' '.join(arguments[:3])} failed: {result.stderr.strip()}")
        return result.stdout

    def start(self, name: str, options: Sequence[str], network: str = "host") -> None:
        # Podman's own limits can exceed the hard ones of this process.
        limits = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
        self.output(
            "run", "--detach", "--pull=never", f"--name={name}", f"--network={network}", *limits, *options, IMAGE
        )

    def log(self, name: str) -> str:
        result = self.podman("logs", name)
        return result.stdout + result.stderr

    def await_healthy(self, name: str) -> None:
        """Waits until the image's own health check passes."""
        deadline = time.monotonic() + TIMEOUT_SECS
        while self.podman("healthcheck", "run", name).returncode:
            if time.monotonic() > deadline or self.output("inspect", "--format={{.State.Running}}", name) != "true\n":
                raise MeasurementError(f"{name} has not become healthy:\n{self.log(name)}")
            time.sleep(0.2)

    def stop(self, name: str) -> int:
        """Sends the image's stop signal, and returns the exit status, which is 137 if that was not enough."""
        self.output("stop", "--time=60", name)
        return int(self.output("wait", name))

    @contextmanager
    def removing_containers(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.podman("rm", "--all", "--force", "--volumes", "--time=0")
