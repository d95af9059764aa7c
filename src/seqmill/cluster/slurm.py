"""Slurm, for single tasks. The workflow reaches it through Snakemake's own plugin."""

import getpass

from seqmill.cluster.scheduler import Listed, Scheduler, ask
from seqmill.cluster.task import Job, State, Task

_NEVER_STARTS = {"launch failed requeued held", "BadConstraints", "PartitionTimeLimit", "PartitionConfig"}


class Slurm(Scheduler):
    cancel_program = "scancel"

    def submit_command(self, task: Task, job: Job) -> list[str]:
        return [
            *("sbatch", "--parsable", "--export=ALL", "--no-requeue", f"--job-name={job.name}"),
            *(f"--output={job.log.name}", f"--cpus-per-task={task.threads}"),
            *(f"--mem={task.memory_mb}M", f"--time={task.minutes}"),
            *([f"--partition={task.queue}"] if task.queue else []),
            *([f"--account={task.account}"] if task.account else []),
            *task.options,
        ]

    def listing(self) -> dict[str, Listed]:
        reply = ask(["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i|%T|%r|%j"])
        listing = {}
        for id, state, reason, name in (line.split("|", 3) for line in reply.splitlines()):
            if reason in _NEVER_STARTS:
                listing[name] = Listed(id, State.FAILED, f"it cannot start: {reason}")
            else:
                listing[name] = Listed(id, State.QUEUED if state == "PENDING" else State.RUNNING)
        return listing
