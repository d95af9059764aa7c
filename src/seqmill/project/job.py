"""The script's side of a rule: the files, settings and resources that `rules.script` handed over."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

from seqmill.errors import reported


@dataclass(frozen=True)
class Job:
    input: SimpleNamespace  # by name: a path, or a list of paths
    output: SimpleNamespace
    wildcards: SimpleNamespace
    params: SimpleNamespace
    threads: int
    memory: int  # bytes granted to the whole process


@contextmanager
def current_job() -> Iterator[Job]:
    """Wrap a rule's script, so that bad input ends it with a short message."""
    with reported():
        threads, megabytes, settings = sys.argv[1:]
        given = json.load(sys.stdin)
        yield Job(
            input=SimpleNamespace(**given["input"]),
            output=SimpleNamespace(**given["output"]),
            wildcards=SimpleNamespace(**given["wildcards"]),
            params=SimpleNamespace(**json.loads(settings), **given["untracked"]),
            threads=int(threads),
            memory=int(megabytes) * 1_000_000,
        )
