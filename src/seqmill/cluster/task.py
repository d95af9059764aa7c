"""What is asked of a scheduler, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Task:
    """A command, which runs with our environment in `directory`, and what it needs."""

    command: Sequence[str]
    label: str = "seqmill"
    directory: Path = field(default_factory=Path.cwd)
    threads: int = 1
    memory_mb: int = 1000
    minutes: int = 60
    queue: str | None = None
    account: str | None = None
    options: Sequence[str] = ()  # further arguments of qsub or sbatch
    parallel_environment: str = "smp"  # this and the next two are Grid Engine's alone
    memory_resource: str = "mem_free"
    memory_per_slot: bool = True

    @property
    def walltime(self) -> str:
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}:00"


@dataclass(frozen=True)
class Job:
    """A submitted task. `Job(name, folder)` finds it again from any process.

    Its name is unique, and is chosen before submitting: a job whose id was lost in an outage can still be found.
    """

    name: str
    folder: Path
    id: str = field(default="", compare=False)

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def exit_file(self) -> Path:
        return self.folder / f"{self.name}.exit"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    UNKNOWN = "unknown"  # the scheduler does not answer, or the job has only just left it: ask again
    DONE = "done"
    FAILED = "failed"


class Status(NamedTuple):
    state: State
    reason: str = ""
