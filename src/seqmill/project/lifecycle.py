"""What happens on the submitting host around a run's jobs."""

import sys
from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from seqmill.errors import InputError
from seqmill.machine import kernel_folder
from seqmill.project import BRANCHES, CONFIG, locks, placement, provenance, slurm
from seqmill.project.plan import Plan, Result

_LINES_SHOWN = 10
_SILENT = "the job was killed, as for its memory or time, or never started"
_DEFAULT_RATE_LIMIT = (100, 1)  # jobs, in so many seconds


def begin(workflow: Any, plan: Plan) -> None:
    """Call this when all rules have been read."""
    if not workflow.is_main_process:
        return
    plan.check(_require_a_branch, plan)
    placement.add_site_resources(plan.config["cluster"], workflow)
    placement.keep_short_jobs_here(plan.config["cluster"])
    plan.at_end(partial(slurm.cancel_leftovers, workflow))
    if workflow.modifier.is_main_snakefile():  # else names, paths and locks are the other workflow's business
        plan.check(placement.check_rule_names, plan.config["cluster"], workflow)
        workflow.onstart(lambda log: _start(workflow))
        plan.at_end(locks.clear_after_killed_run(Path.cwd()))
        plan.at_end(partial(_end, workflow, plan, Path.cwd()))


def closing_message(results: list[Result], project: Path) -> str:
    made = [result for result in results if all((project / file).exists() for file in result.files)]
    if not made:
        return ""
    width = max(len(result.title) for result in made)
    lines = ["", f"Results, in {project}:", *(f"  {result.title:{width}}  {result.shown_as}" for result in made)]
    if commands := [f"  {result.try_next}" for result in made if result.try_next]:
        lines += ["", "To try next, in that folder:", *commands]
    return "\n".join(lines) + "\n"


def _start(workflow: Any) -> None:
    if not any(kernel_folder().glob("seqmill.*")):  # the jobs say so too, but only in their logs
        print("seqmill: the first run compiles for this machine; later runs start at once", file=sys.stderr)
    _drop_default_rate_limit(workflow.scheduler)
    placement.limit_cores_here(workflow)
    slurm.outlast_outages(workflow.scheduler)


def _drop_default_rate_limit(scheduler: Any) -> None:
    """Under any limit, each finished job leaves Snakemake one more timer, which goes through all jobs every second."""
    limit = scheduler.job_rate_limiter
    if limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE_LIMIT:
        scheduler.job_rate_limiter = None


def _end(workflow: Any, plan: Plan, project: Path) -> None:
    if workflow.scheduler is None or workflow.dryrun:  # as for --lint, --report, or a refusal before any job
        return
    succeeded = not any(workflow.dag.needrun_jobs())
    if finished := sorted({job.rule.name for job in workflow.dag.finished_jobs}):
        provenance.log_run(project, provenance.sources(plan), rules=finished, succeeded=succeeded)
    if succeeded:
        print(closing_message(plan.results, project), end="")
    else:
        print(_failures(workflow.scheduler.failed, project), end="", file=sys.stderr)


def _failures(jobs: Iterable[Any], project: Path) -> str:
    """Each failed job's own last words, which would otherwise be left in its log."""
    text = ""
    for log in sorted(log for job in jobs for log in job.log if (project / log).is_file()):
        with (project / log).open(errors="replace") as lines:
            end = "".join(f"  {line}" for line in deque(lines, _LINES_SHOWN))
        text += f"\nFailed; the end of {log}:\n{end}" if end else f"\nFailed, with nothing in {log}: {_SILENT}\n"
    return text


def _require_a_branch(plan: Plan) -> None:
    if not plan.branches.keys() & BRANCHES:
        raise InputError(CONFIG, f"nothing is to be done: add a section for any of {', '.join(BRANCHES)}")
