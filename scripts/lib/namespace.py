"""A network namespace, for checks that must reach nothing outside or that change routes."""

import os
import subprocess
import sys

IN_NAMESPACE = "LOGWHEEL_IN_NAMESPACE"


def restart_with_only_loopback() -> None:
    """Runs the script again from its start, in a new namespace, where this returns. Fetch what it needs first."""
    if IN_NAMESPACE not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", *as_root, "--net", sys.executable, *sys.argv]
        os.execvpe("unshare", command, os.environ | {IN_NAMESPACE: ""})
    subprocess.check_call(["ip", "link", "set", "lo", "up"])
