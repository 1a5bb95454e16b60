"""Holds the reasons that `bench tune` prints against fresh runs that change one setting each."""

import json
import random
import re
import subprocess
from pathlib import Path

from tests.support.checks import Finding, MeasurementError, progress
from tests.support.harness import bench_run, summaries

EVENTS = Path("events.jsonl")
# Each workload has the flags of the load, and the lists that the search chooses among.
WORKLOADS = {
    "keyed JSON": (
        f"--rate=3000 --payload-file={EVENTS} --keys=10k --partitions=12",
        "--batch-size=16k --linger-ms=100",
    ),
    "keyed JSON, zstd": (
        f"--rate=3000 --payload-file={EVENTS} --key-field=user --partitions=4 --compression=zstd",
        "--batch-size=16k,64k --linger-ms=20",
    ),
    "keyless small": ("--rate=20k --record-size=100 --partitions=8", "--batch-size=16k,64k --linger-ms=2"),
    "keyed small, lz4": (
        "--rate=50k --record-size=100 --compressibility=0.5 --keys=10k --partitions=16 --compression=lz4",
        "--batch-size=16k --linger-ms=5,20",
    ),
    "keyless large": ("--rate=1000 --record-size=20k --partitions=4", "--batch-size=64k --linger-ms=50"),
}
METHOD = "--durability=cache --arrivals=poisson --warmup=500ms --duration=2s"


def write_events() -> None:
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(300)]
    events = (
        {"user": generator.randrange(5000), "text": " ".join(generator.choices(words, k=108))} for _ in range(10_000)
    )
    EVENTS.write_text("".join(json.dumps(event) + "\n" for event in events))


def records_per_batch(binary: Path, load: str, settings: dict[str, str]) -> float:
    flags = f"--batch-size={settings['batch.size']} --linger-ms={settings['linger.ms']}"
    with bench_run(binary, f"{load} {METHOD} {flags} --repeats=1 --seed=7"):
        pass
    return float(summaries()[0]["records_per_batch"])


def check_workload(binary: Path, name: str, load: str, lists: str) -> list[Finding]:
    tune = [str(binary), "bench", "tune", "--p99=500ms", "--repeats=2", *f"{load} {METHOD} {lists}".split()]
    advice = subprocess.run(tune, capture_output=True, text=True, check=True).stdout
    progress(advice)
    chosen = dict(re.findall(r"^([\w.]+)=(.*)$", advice, re.MULTILINE))
    claims = re.findall(r"With ([\w.]+)=(\w+) and all else the same, batches averaged ([\d.,]+)", advice)
    causes = {cause: int(percent) for percent, cause in re.findall(r"(\d+)% (were full|had waited)", advice)}
    if len(claims) != 2 or not causes:
        raise MeasurementError(f"the advice lacks a reason:\n{advice}")
    as_chosen = records_per_batch(binary, load, chosen)
    findings = []
    gains = {}
    for setting, value, claimed in claims:
        measured = records_per_batch(binary, load, chosen | {setting: value})
        gains[setting] = measured / as_chosen
        ratio = measured / float(claimed.replace(",", ""))
        findings.append(Finding(f"{name}: records a batch with {setting}={value}, over the claim", ratio, 0.85, 1.15))
    # What set off most sends must be the setting that makes batches grow most.
    named, other = ("batch.size", "linger.ms") if causes.get("were full", 0) > 50 else ("linger.ms", "batch.size")
    findings.append(Finding(f"{name}: growth by {named}, over that by {other}", gains[named] / gains[other], 1, 100))
    return findings


def check_reasons(binary: Path) -> list[Finding]:
    write_events()
    return [finding for name, flags in WORKLOADS.items() for finding in check_workload(binary, name, *flags)]
