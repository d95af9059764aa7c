"""Whole-process time and peak memory of our command and its peer's, in the same run."""

import os
import select
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

SEQMILL = shlex.quote(str(Path(sys.executable).with_name("seqmill")))
PYTHON = shlex.quote(sys.executable)
CORPUS = Path(os.environ.get("SEQMILL_CORPUS", Path(__file__).parents[2] / "shared" / "data")).resolve()
# A small process of its own, since a child's peak memory counts that of the process that started it.
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(["bash", "-euo", "pipefail", "-c", sys.argv[1]], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Case:
    """One row of the table. Commands are bash, run in the inputs' folder; of several peers the fastest counts."""

    job: str
    ours: str
    peer_name: str = ""
    peers: tuple[str, ...] = ()
    floor: float | None = None  # the least that the peer's time over ours should be
    prepare: str = ""  # run untimed before each timing of ours
    size_of: tuple[str, str] | None = None  # an output of ours, and the file to compare its size with


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int


def shell(command: str, folder: Path) -> None:
    subprocess.run(["bash", "-euo", "pipefail", "-c", command], cwd=folder, check=True)


def measure(command: str, folder: Path) -> Timing:
    """Peak memory is the greater of the largest process's own peak and the sampled sum over all of them."""
    with tempfile.TemporaryFile("w+") as errors:
        stopwatch = psutil.Popen(
            [sys.executable, "-S", "-c", STOPWATCH, command], cwd=folder, stdout=subprocess.PIPE, stderr=errors
        )
        peak = 0
        while not select.select([stopwatch.stdout], [], [], 0.25)[0]:
            peak = max(peak, _resident(stopwatch))
        figures, _ = stopwatch.communicate()
        if stopwatch.returncode:
            errors.seek(0)
            sys.exit(f"{command}\nfailed:\n{errors.read()[-2000:]}")
    seconds, largest = figures.split()
    return Timing(float(seconds), max(peak, int(largest) * (1 if sys.platform == "darwin" else 1024)))


def _resident(root: psutil.Process) -> int:
    try:
        return sum(process.memory_info().rss for process in root.children(recursive=True))
    except psutil.Error:  # one has just ended
        return 0
