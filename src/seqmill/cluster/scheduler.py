"""What all schedulers have in common.

A job writes its own exit status to a file, and the scheduler is asked only which jobs are alive. That takes one
query for any number of jobs, and works where accounting or job history is switched off.
"""

import math
import re
import secrets
import shlex
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seqmill.cluster.task import Job, State, Status, Task
from seqmill.errors import SeqmillError

_REPLY_SECONDS = 120
_CANCEL_PATIENCE_SECONDS = 60  # somebody is waiting at the terminal
_LONGEST_PAUSE_SECONDS = 30
# How Grid Engine, OpenPBS, Torque and Slurm say that a user or a queue has all the jobs that it may have.
_NO_ROOM = re.compile(r"jobs are allowed per|would exceed .*limit|maximum number of jobs|MaxSubmitJob", re.IGNORECASE)


class NoAnswerError(SeqmillError):
    """A scheduler's command failed or timed out."""


class Listed(NamedTuple):
    """A job that the scheduler still holds. FAILED is for one that is stuck and will never start."""

    id: str
    state: State
    reason: str = ""


class Scheduler(ABC):
    cancel_program = "qdel"

    def __init__(self, *, file_latency: float = 60, patience: float = 3600) -> None:
        """Both in seconds: how late a node's file may show here, and how long `submit` waits out an outage."""
        self._file_latency = file_latency
        self._patience = patience
        self._missing_since: dict[Job, float] = {}

    @abstractmethod
    def submit_command(self, task: Task, job: Job) -> list[str]:
        """Run in the job's folder, this reads a script and prints the job's id."""

    @abstractmethod
    def listing(self) -> dict[str, Listed]:
        """The user's unfinished jobs, by name."""

    def submit(self, task: Task, folder: Path) -> Job:
        """Queue `task`, exactly once, waiting for room if need be. Its log and exit status go to `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        job = Job(_unique_name(task.label), folder.resolve())
        try:
            return Job(job.name, job.folder, self._submitted_id(task, job))
        except (KeyboardInterrupt, SystemExit):
            self.cancel([job])
            raise

    def status(self, jobs: Collection[Job]) -> dict[Job, Status]:
        """How each job stands. One that is stuck in an error state is cancelled, and has failed."""
        try:
            listing = self.listing()  # before the exit files, or a job that ends between the two would seem lost
        except NoAnswerError as error:
            return {job: _exit_status(job) or Status(State.UNKNOWN, str(error)) for job in jobs}
        return {job: _exit_status(job) or self._live_status(job, listing.get(job.name)) for job in jobs}

    def cancel(self, jobs: Collection[Job]) -> None:
        """Delete those of `jobs` that are still queued or running."""
        pauses = _pauses(min(self._patience, _CANCEL_PATIENCE_SECONDS))
        while jobs:
            try:
                listing = self.listing()
                if ids := [listing[job.name].id for job in jobs if job.name in listing]:
                    ask([self.cancel_program, *ids])
                return
            except NoAnswerError:  # also for a job that has just ended, which the next listing will lack
                if not next(pauses, False):
                    raise

    def awaited_listing(self) -> dict[str, Listed]:
        """The listing, once an outage is over."""
        pauses = _pauses(self._patience)
        while True:
            try:
                return self.listing()
            except NoAnswerError:
                if not next(pauses, False):
                    raise

    def _submitted_id(self, task: Task, job: Job) -> str:
        refused_before, pauses = False, _pauses(math.inf)
        while True:
            try:
                reply = ask(self.submit_command(task, job), script=_script(task, job), folder=job.folder)
                return reply.strip().rpartition("\n")[2]
            except NoAnswerError as error:
                listing = self.awaited_listing()
                if job.name in listing:  # it got through, and only the reply was lost
                    return listing[job.name].id
                if job.exit_file.exists():
                    return job.name
                if listing and _NO_ROOM.search(str(error)):  # there will be, when one of those ends
                    next(pauses)
                elif refused_before:  # twice, by a scheduler that answers queries: the fault is in the request
                    raise SeqmillError(f"the scheduler refused the job: {error}") from None
                else:
                    refused_before = True

    def _live_status(self, job: Job, listed: Listed | None) -> Status:
        if listed is None:
            since = self._missing_since.setdefault(job, time.monotonic())
            if time.monotonic() - since < self._file_latency:
                return Status(State.UNKNOWN)
            return Status(State.FAILED, "it was deleted, or killed for its time or memory, or its node was lost")
        self._missing_since.pop(job, None)
        if listed.state is State.FAILED:
            try:
                ask([self.cancel_program, listed.id])
            except NoAnswerError as error:
                return Status(State.UNKNOWN, str(error))
        return Status(listed.state, listed.reason)


def ask(
    command: Sequence[str], *, script: str = "", folder: Path | None = None, accepted: Container[int] = (0,)
) -> str:
    """The output of one of the scheduler's commands."""
    try:
        done = subprocess.run(
            command,
            input=script,
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_REPLY_SECONDS,
            start_new_session=True,  # out of reach of Ctrl-C, which must not cut a cancellation short
        )
    except FileNotFoundError:
        raise SeqmillError(f"{command[0]} is not on the PATH: is this a submitting host of the cluster?") from None
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"{command[0]} gave no answer in {_REPLY_SECONDS} s") from None
    if done.returncode not in accepted:
        raise NoAnswerError(f"{command[0]}: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def _pauses(seconds: float) -> Iterator[bool]:
    """Each step sleeps longer than the one before, until about so many seconds have passed."""
    deadline, pause = time.monotonic() + seconds, 0.25
    while time.monotonic() + pause < deadline:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        yield True


def _unique_name(label: str) -> str:
    """At most 15 characters, a letter first: what the strictest scheduler takes."""
    return (re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9]", "", label)[:6] or "job") + "_" + secrets.token_hex(4)


def _script(task: Task, job: Job) -> str:
    exit_file = shlex.quote(str(job.exit_file))
    return (
        "#!/bin/sh\n"
        f"cd {shlex.quote(str(task.directory))} && {shlex.join(task.command)}\n"
        "status=$?\n"
        f"echo $status > {exit_file}.new && mv {exit_file}.new {exit_file}\n"
        "[ $status = 0 ]\n"  # never 99 or 100, which ask Grid Engine to requeue or hold the job
    )


def _exit_status(job: Job) -> Status | None:
    if not job.exit_file.exists():
        return None
    code = int(job.exit_file.read_text())
    return Status(State.FAILED, f"it exited with status {code}") if code else Status(State.DONE)
