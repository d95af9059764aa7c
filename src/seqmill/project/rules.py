"""What every rule is built from: the call of its script, and resources that follow from its input."""

import json
import math
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from seqmill.project import BUNDLE

# The files go in on standard input, because a gathering job's list can be longer than an argument may be.
RUN_SCRIPT = (
    "exec {params.script} $PPID {threads} {resources.mem_mb} {params.settings:q} <<< {params.files:q} > {log:q} 2>&1"
)

_SPARE_TIME = 4  # a scheduler's time limit, as a multiple of the estimate
_LEAST_MINUTES = 15

Estimate = float | Callable[[Any, Any], float]  # a number, or a function of a job's wildcards and input


def script(name: str, *, version: int, untracked: Mapping[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
    """The params with which `RUN_SCRIPT` runs scripts/NAME.py. A value may be a function of the wildcards.

    A change of `version` or `settings` reruns the rule. A change of `untracked`, or of where seqmill is
    installed, does not: Snakemake leaves out of its comparison the params whose function takes `input`.
    """
    command = shlex.join([sys.executable, "-P", str(BUNDLE / "scripts" / f"{name}.py")])

    def files(wildcards: Any, input: Any, output: Any) -> str:
        named = {"input": input, "output": output, "wildcards": wildcards}
        given = {kind: dict(items.items()) for kind, items in named.items()}
        return json.dumps(given | {"untracked": _evaluated(untracked or {}, wildcards)}, default=str)

    return {
        "script": lambda wildcards, input: command,
        "files": files,
        "settings": lambda wildcards: json.dumps(_evaluated(settings, wildcards), sort_keys=True, default=str),
        "version": version,
    }


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that only these meet."""
    return "|".join(map(re.escape, sorted(names))) or "(?!)"


def threads_for(*, mb_per_thread: float, most: int) -> Callable[..., int]:
    """A thread for each `mb_per_thread` of input. Snakemake lowers that to the cores that it has."""
    return lambda wildcards, input: max(1, min(most, math.ceil(gigabytes(input) * 1000 / mb_per_thread)))


def needs(
    *,
    mb: Estimate = 500,
    mb_per_gb: float = 0,
    most_mb: float = math.inf,
    seconds: Estimate = 1,
    seconds_per_gb: float = 0,
) -> dict[str, Callable[..., int]]:
    """A rule's resources, from its memory and its time on one core: so much, and so much more per GB of input.

    Memory and the time limit double with each retry. `work_seconds` decides whether a job is worth queueing.
    """

    def mem_mb(wildcards: Any, input: Any, attempt: int) -> int:
        estimate = _estimated(mb, wildcards, input) + mb_per_gb * gigabytes(input)
        return math.ceil(min(estimate, most_mb)) * 2 ** (attempt - 1)

    def work_seconds(wildcards: Any, input: Any) -> int:
        return math.ceil(_estimated(seconds, wildcards, input) + seconds_per_gb * gigabytes(input))

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return (_LEAST_MINUTES + _SPARE_TIME * work_seconds(wildcards, input) // 60) * 2 ** (attempt - 1)

    return {"mem_mb": mem_mb, "runtime": runtime, "work_seconds": work_seconds}


def gigabytes(paths: Iterable[str]) -> float:
    """The size of files and folders. What is not there yet counts as empty: Snakemake asks again before a job."""
    files = (file for path in map(Path, paths) for file in (path.rglob("*") if path.is_dir() else [path]))
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e9


def _estimated(estimate: Estimate, wildcards: Any, input: Any) -> float:
    return estimate(wildcards, input) if callable(estimate) else estimate


def _evaluated(values: Mapping[str, Any], wildcards: Any) -> dict[str, Any]:
    return {name: value(wildcards) if callable(value) else value for name, value in values.items()}
