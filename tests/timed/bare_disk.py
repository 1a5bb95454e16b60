"""Holds the bare figures of `bench disk` against those of fio, in interleaved runs."""

import json
import shutil
import subprocess
from pathlib import Path
from statistics import median

from tests.support.brokers import first_and_last_cpu
from tests.support.checks import Finding, MeasurementError, progress
from tests.support.harness import REPORT

ROUNDS = 5
# Each case has a write size, a number of files and the writes in flight.
CASES = [("4k", 1, 1), ("64k", 1, 16), ("1m", 1, 1), ("64k", 100, 16)]


def with_logwheel(binary: Path, size: str, files: int, in_flight: int) -> float:
    flags = f"--durability=disk --write-size={size} --partitions={files} --in-flight={in_flight} --out={REPORT}"
    subprocess.run([binary, "bench", "disk", *flags.split()], capture_output=True, check=True)
    bare, _ = json.loads(REPORT.read_bytes())["disk_points"]
    return float(bare["summary"]["mib_per_sec"])


def with_fio(size: str, files: int, in_flight: int) -> float:
    """The options are those that docs/benchmarking.md gives."""
    cpu, _ = first_and_last_cpu()
    Path("fio").mkdir()
    job = f"--name=bare --directory=fio --ioengine=io_uring --rw=write --bs={size} --nrfiles={files}"
    # By default fio submits one write at a time, which keeps the kernel from merging them, and spends CPU on changing
    # its buffers. On a fast disk that costs it a fifth of the rate.
    job += f" --iodepth={in_flight} --iodepth_batch_submit={in_flight} --iodepth_batch_complete_max={in_flight}"
    job += " --scramble_buffers=0"
    job += " --size=128m --direct=1 --sync=dsync --overwrite=1 --time_based --ramp_time=250ms --runtime=1s"
    output = subprocess.check_output(["fio", *job.split(), f"--cpus_allowed={cpu}", "--output-format=json"])
    shutil.rmtree("fio")
    return float(json.loads(output)["jobs"][0]["write"]["bw_bytes"]) / 2**20


def check_disk(binary: Path) -> list[Finding]:
    if not shutil.which("fio"):
        raise MeasurementError("fio is missing; Debian's package has the same name")
    findings = []
    for case in CASES:
        rounds = [(with_logwheel(binary, *case), with_fio(*case)) for _ in range(ROUNDS)]
        ours, theirs = (median(side) for side in zip(*rounds, strict=True))
        name = "{} to {} files, {} in flight".format(*case)
        progress(f"  {name}: {ours:.1f} MiB/s, and {theirs:.1f} with fio")
        findings.append(Finding(f"{name}, over fio", ours / theirs, 0.85, 1.15))
    return findings
