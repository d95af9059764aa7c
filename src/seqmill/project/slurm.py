"""What Snakemake's Slurm plugin lacks of our own executor's care. With any other executor, this does nothing."""

from collections.abc import AsyncIterator
from typing import Any

from seqmill.cluster.scheduler import ask
from seqmill.cluster.slurm import Slurm


def outlast_outages(scheduler: Any) -> None:
    if not _run_name(scheduler):
        return
    from snakemake_executor_plugin_slurm import Executor

    ended: set[str] = set()

    class Patient(Executor):
        def run_jobs(self, jobs: Any) -> None:
            """The plugin counts each failed sbatch as one of the job's attempts."""
            Slurm().awaited_listing()
            super().run_jobs(jobs)

        async def check_active_jobs(self, active: list[Any]) -> AsyncIterator[Any]:
            """After a query that failed, the plugin forgets all of its jobs, and Snakemake waits for ever."""
            async for _ in super().check_active_jobs(active):
                pass
            for info in active:
                if info.external_jobid not in ended:
                    yield info

        def report_job_success(self, info: Any) -> None:
            ended.add(info.external_jobid)
            super().report_job_success(info)

        def report_job_error(self, info: Any, msg: str | None = None, **details: Any) -> None:
            ended.add(info.external_jobid)
            super().report_job_error(info, msg, **details)

    scheduler._executor.__class__ = Patient


def cancel_leftovers(workflow: Any) -> None:
    """The plugin misses the jobs that it is submitting or checking as Ctrl-C comes."""
    name = _run_name(workflow.scheduler)
    if name and workflow.scheduler.running and not workflow.remote_execution_settings.immediate_submit:
        ask(["scancel", f"--name={name}"])


def _run_name(scheduler: Any) -> str | None:
    """The plugin gives all of a run's jobs this name."""
    return getattr(getattr(scheduler, "_executor", None), "run_uuid", None)
