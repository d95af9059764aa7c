"""Snakemake's way to our schedulers: `--executor seqmill --seqmill-scheduler sge`, as the profiles say it."""

import hashlib
import shlex
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from seqmill.cluster import SCHEDULERS, Job, State, Task
from seqmill.errors import SeqmillError

LOGS = Path("logs/cluster")
_NOTES = Path(".snakemake/cluster")

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    pass_envvar_declarations_to_cmd=False,  # jobs inherit our environment
    auto_deploy_default_storage_provider=False,
)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    scheduler: str = field(default="sge", metadata={"help": "The kind of cluster.", "choices": list(SCHEDULERS)})


class Executor(RemoteExecutor):
    def __post_init__(self) -> None:
        latency = self.workflow.execution_settings.latency_wait
        self._scheduler = SCHEDULERS[self.executor_settings.scheduler](file_latency=latency)
        # Snakemake's own list is empty while their status is being checked, so Ctrl-C would then miss them.
        self._unfinished: set[Job] = set()
        self._last_complaint = ""

    def get_python_executable(self) -> str:
        return shlex.quote(sys.executable)

    def get_job_args(self, job: Any) -> str:
        return f"{super().get_job_args(job)} --cores {job.threads}"  # the slots granted, not the whole node

    def run_job(self, job: Any) -> None:
        try:
            queued = self._left_by_killed_run(job) or self._scheduler.submit(self._task(job), LOGS)
        except SeqmillError as error:
            raise WorkflowError(f"rule {job.name}: {error}") from None
        self._unfinished.add(queued)
        _NOTES.mkdir(exist_ok=True)
        _note(job).write_text(f"{queued.name} {_work(job)}")
        self.logger.info(f"Job {job.jobid} ({job.name}) is {queued.id} in the queue, named {queued.name}.")
        self.report_job_submission(SubmittedJobInfo(job, external_jobid=queued.name))

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        jobs = {Job(str(info.external_jobid), LOGS.resolve()): info for info in active_jobs}
        for job, (state, reason) in self._scheduler.status(jobs).items() if jobs else ():
            if state not in (State.DONE, State.FAILED):
                if reason and reason != self._last_complaint:
                    self._last_complaint = reason
                    self.logger.info(f"Waiting for the scheduler to answer ({reason}).")
                yield jobs[job]
                continue
            self._unfinished.discard(job)
            _note(jobs[job].job).unlink(missing_ok=True)
            job.exit_file.unlink(missing_ok=True)
            if state is State.DONE:
                job.log.unlink(missing_ok=True)  # the rule has a log of its own
                self.report_job_success(jobs[job])
            else:
                self.report_job_error(jobs[job], msg=f"The cluster job failed: {reason}. ", aux_logs=[str(job.log)])

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        jobs = self._unfinished.copy()
        try:
            self._scheduler.cancel(jobs)
        except SeqmillError as error:
            self.logger.error(f"Could not delete the jobs {' '.join(job.name for job in jobs)}: {error}")

    def _left_by_killed_run(self, job: Any) -> Job | None:
        """The same work, if an earlier run submitted it and it is still going. Outdated work is cancelled."""
        if not _note(job).exists():
            return None
        name, _, work = _note(job).read_text().partition(" ")
        if not (listed := self._scheduler.awaited_listing().get(name)):
            return None
        earlier = Job(name, LOGS.resolve(), listed.id)
        if work == _work(job):
            return earlier
        self._scheduler.cancel([earlier])
        return None

    def _task(self, job: Any) -> Task:
        given = dict(job.resources.items())
        return Task(
            ["/bin/sh", "-c", self.format_job_exec(job)],
            label=job.name,
            directory=Path(self.workflow.workdir_init),
            threads=job.threads,
            memory_mb=given.get("mem_mb", Task.memory_mb),
            minutes=given.get("runtime", Task.minutes),
            queue=given.get("queue"),
            account=str(given.get("account", "")),
            options=shlex.split(given.get("submit_options", "")),
            parallel_environment=given.get("parallel_environment", Task.parallel_environment),
            memory_resource=given.get("memory_resource", Task.memory_resource),
            memory_per_slot=bool(given.get("memory_per_slot", Task.memory_per_slot)),
        )


def _note(job: Any) -> Path:
    """Where the name of the cluster job that makes these outputs is kept while it lives."""
    return _NOTES / _digest(sorted(map(str, job.output)))


def _work(job: Any) -> str:
    times = [Path(path).stat().st_mtime_ns for path in job.input if Path(path).exists()]
    return _digest([getattr(job, "shellcmd", None), times])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
