# One HTML file about all the results.

from seqmill.project import programs
from seqmill.project.branches import report as report_branch

if plan.branch("report") is not None:

    # On the submitting host, since only there does Snakemake know all the jobs.
    rule run_report:
        """The report."""
        input:
            results=plan.targets,
            record="results/provenance/run.json",
        output:
            page=report("results/report.html", category="Report"),
        log:
            "logs/run_report/all.log",
        benchmark:
            "logs/run_report/all.benchmark.tsv"
        localrule: True
        threads: 1
        resources:
            **needs(mb=1500, seconds=5),
        params:
            **script("report", version=1, untracked={"benchmarks": lambda wildcards: report_branch.benchmarks(workflow)}),
        conda:
            "../../envs/python.yaml"
        shell:
            RUN_SCRIPT

    plan.result("Report", "results/report.html", try_next="seqmill serve" if programs.find("initdb") else None)
