"""Whole-process time and peak memory of our command and its peer's, in the same run."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

SEQMILL = shlex.quote(str(Path(sys.executable).with_name("seqmill")))
PYTHON = shlex.quote(sys.executable)
CORPUS = Path(os.environ.get("SEQMILL_CORPUS", Path(__file__).parents[2] / "shared" / "data")).resolve()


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
        started = time.perf_counter()
        child = psutil.Popen(
            ["bash", "-euo", "pipefail", "-c", command], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )
        peak, sampled = 0, started
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            if time.perf_counter() - sampled > 0.25:
                peak, sampled = max(peak, _resident(child)), time.perf_counter()
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        if ended[1]:
            errors.seek(0)
            sys.exit(f"{command}\nfailed:\n{errors.read()[-2000:]}")
    return Timing(seconds, max(peak, ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)))


def _resident(root: psutil.Process) -> int:
    try:
        return sum(process.memory_info().rss for process in [root, *root.children(recursive=True)])
    except psutil.Error:  # one has just ended
        return 0
