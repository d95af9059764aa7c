"""Where a job runs when there is a cluster: a short one on the submitting host, the others in the queue."""

import shlex
from functools import cache
from typing import Any

from snakemake.jobs import Job

from seqmill.errors import InputError
from seqmill.project import CONFIG

_CORES_HERE = "cores_here"


def add_site_resources(cluster: dict[str, Any], workflow: Any) -> None:
    """Make the config's `cluster` section every rule's resources, by our executor's names and the Slurm plugin's."""
    options = " ".join(shlex.quote(word) for option in cluster["options"] for word in _words(option))
    resources = {
        "queue": cluster.get("queue"),
        "slurm_partition": cluster.get("queue"),
        "account": cluster.get("account"),
        "slurm_account": cluster.get("account"),
        "submit_options": options,
        "slurm_extra": options,
        "parallel_environment": cluster.get("parallel_environment"),
        "memory_resource": cluster.get("memory_resource"),
        "memory_per_slot": None if cluster["memory_per_slot"] else 0,
    }
    for rule in workflow.rules:
        for name, value in resources.items():
            if value not in (None, "") and name not in rule.resources:  # --set-resources comes first
                rule.resources[name] = value


def _words(option: str) -> list[str]:
    """`-P genomics` as one item means what it would on the command line; a value by itself may hold spaces."""
    return shlex.split(option) if option.startswith("-") else [option]


def check_rule_names(cluster: dict[str, Any], workflow: Any) -> None:
    names = [rule.name for rule in workflow.rules]
    for name, place in cluster["place"].items():
        if name not in names:
            raise InputError(CONFIG, f"this project has no rule {name!r}; it has {', '.join(names)}", "cluster.place")
        if place == "queue" and name in workflow._localrules:
            raise InputError(CONFIG, f"rule {name} can run only on the submitting host", "cluster.place")


def keep_short_jobs_here(cluster: dict[str, Any]) -> None:
    """Make Snakemake decide for each job what it otherwise decides for each rule.

    Nothing about the job changes, so neither does what counts as finished work, and it holds for any executor.
    """
    always_here = Job.is_local.fget

    @cache
    def is_short(job: Any, inputs_ready: bool) -> bool:
        resources = job.rule.expand_resources(job.wildcards_dict, job.input, 1, skip_evaluation={"tmpdir"})
        seconds = resources.get("work_seconds")
        return isinstance(seconds, int) and seconds < cluster["short_seconds"]

    def is_local(job: Any) -> bool:
        if always_here(job):
            return True
        if job.rule.group is not None:
            return False
        if place := cluster["place"].get(job.rule.name):
            return place == "here"
        # A retry is queued, since submitting hosts kill what takes too much.
        return job.attempt == 1 and is_short(job, job._params_and_resources_resetted)

    Job.is_local = property(is_local)


def limit_cores_here(workflow: Any) -> None:
    """Hold the submitting host's jobs to --local-cores, which Snakemake takes and then ignores."""
    scheduler, cores = workflow.scheduler, workflow.resource_settings.local_cores
    if workflow.local_exec or not cores:
        return
    wanted, needs = Job.threads.fget, Job.scheduler_resources.fget
    Job.threads = property(lambda job: min(wanted(job), cores) if job.is_local else wanted(job))
    Job.scheduler_resources = property(lambda job: needs(job) | {_CORES_HERE: job.threads * job.is_local})
    scheduler.global_resources[_CORES_HERE] = scheduler.resources[_CORES_HERE] = cores
