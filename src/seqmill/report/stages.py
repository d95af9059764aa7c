"""Each stage's time, memory and versions, from its jobs' benchmark files and logs, and the run's record."""

import csv
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from seqmill.project.job import PEAK_MEMORY
from seqmill.report import text
from seqmill.report.parts import Column, Section, Table, barred

# What does each rule's work beside seqmill, by the first pattern that fits. Only those that the record has are shown.
_TOOLS = {
    "search_chunk": ("*blast*", "diamond", "pyhmmer"),
    "search_split": ("*blast*", "diamond", "pyhmmer"),
    "search_alignments": ("mafft",),
    "search_*": ("duckdb", "pyarrow"),
    "biosample_load": ("initdb", "psycopg"),
    "biosample_*": ("lxml", "pyarrow"),
    "checksums": (),
    "provenance": (),
    "download": (),
    "*": ("numba", "pyarrow", "pysam"),
}
_SPELLED = {"initdb": "PostgreSQL"}


class Used(NamedTuple):
    seconds: float
    memory: float  # bytes; 0 if unknown


def section(benchmarks: Mapping[str, Sequence[str]], record: Mapping[str, Any]) -> Section:
    """A job that was up to date counts with the run that made its files."""
    found = {rule: [used for path in paths for used in _used(Path(path))] for rule, paths in benchmarks.items()}
    seconds = {rule: [job.seconds for job in jobs] for rule, jobs in found.items() if jobs}
    memory = {rule: max(job.memory for job in found[rule]) or None for rule in seconds}
    times = {rule: sum(each) for rule, each in seconds.items()}
    versions = {"seqmill": record["seqmill"], **record["programs"], **record["packages"]}
    columns = [
        Column("Jobs", {rule: len(each) for rule, each in seconds.items()}),
        barred("Time", times, text.duration, "Wall time, summed over jobs"),
        Column("Longest job", {rule: max(each) for rule, each in seconds.items()}, text.duration),
        barred("Peak memory", memory, text.size, "Of the job that took most"),
        Column("Versions", {rule: _versions(rule, versions) for rule in seconds}, None),
    ]
    headlines = {"in all jobs": text.duration(sum(times.values()))}
    return Section("Stages", tables=[Table("Stage", columns)] if seconds else [], headlines=headlines)


def _used(benchmark: Path) -> list[Used]:
    """Snakemake samples the sum over a job's processes, and misses peaks. The log has the largest one's true peak."""
    log = benchmark.with_name(benchmark.name.removesuffix("benchmark.tsv") + "log")
    logged = max(map(int, re.findall(rf"{PEAK_MEMORY} (\d+)$", _text(log))), default=0)
    rows = csv.DictReader(_text(benchmark).splitlines(), delimiter="\t")
    return [Used(_number(row.get("s")), max(logged, _number(row.get("max_rss")) * 2**20)) for row in rows]


def _text(path: Path) -> str:
    """People clear logs/ out."""
    return path.read_text(errors="replace") if path.exists() else ""


def _number(cell: str | None) -> float:
    """A short job's memory may be NA."""
    return float(cell) if cell and cell[0].isdecimal() else 0


def _versions(rule: str, versions: Mapping[str, str | None]) -> str:
    tools = ("seqmill", *next(tools for pattern, tools in _TOOLS.items() if fnmatch(rule, pattern)))
    used = [name for name, version in versions.items() if version and any(fnmatch(name, tool) for tool in tools)]
    return ", ".join(f"{_SPELLED.get(name, name)} {versions[name]}" for name in used)
