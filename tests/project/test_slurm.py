import asyncio
from types import SimpleNamespace

from snakemake_executor_plugin_slurm import Executor

from seqmill.project.slurm import outlast_outages


def test_jobs_that_the_plugin_forgets_are_asked_about_again(monkeypatch):
    async def check(self, active):
        self.report_job_success(active[0])
        yield active[1]

    async def still_active():
        return [info.job async for info in executor.check_active_jobs(active)]

    monkeypatch.setattr(Executor, "check_active_jobs", check)
    finished, executor = [], object.__new__(Executor)
    scheduler = SimpleNamespace(_executor=executor, finish_callback=finished.append)
    executor.run_uuid, executor.workflow = "run", SimpleNamespace(scheduler=scheduler)
    active = [SimpleNamespace(job=name, external_jobid=name) for name in ("done", "running", "forgotten")]
    outlast_outages(scheduler)
    assert asyncio.run(still_active()) == ["running", "forgotten"]
    assert finished == ["done"]
