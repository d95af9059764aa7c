"""What the report's rule asks of Snakemake."""

from typing import Any


def benchmarks(workflow: Any) -> dict[str, list[str]]:
    """The benchmark files of this run's jobs by rule, in the rules' order. Those of older configs lie beside them."""
    files: dict[str, list[str]] = {rule.name: [] for rule in workflow.rules}
    for job in workflow.dag.jobs:
        if job.benchmark and job.rule.name != "run_report":
            files[job.rule.name].append(str(job.benchmark))
    return files
