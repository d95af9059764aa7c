"""Each stage's time, memory and versions, from Snakemake's benchmark files and the run's record."""

import csv
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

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


def section(benchmarks: Mapping[str, Sequence[str]], record: Mapping[str, Any]) -> Section:
    """A job that was up to date counts with the run that made its files."""
    jobs = {
        rule: rows for rule, paths in benchmarks.items() if (rows := [row for path in paths for row in _rows(path)])
    }

    def measured(column: str) -> dict[str, list[float]]:
        return {rule: [row[column] for row in rows if row.get(column)] for rule, rows in jobs.items()}

    seconds, versions = measured("s"), {"seqmill": record["seqmill"], **record["programs"], **record["packages"]}
    columns = [
        Column("Jobs", {rule: len(rows) for rule, rows in jobs.items()}),
        barred(
            "Time", {rule: sum(each) for rule, each in seconds.items()}, text.duration, "Wall time, summed over jobs"
        ),
        Column("Longest job", {rule: max(each, default=None) for rule, each in seconds.items()}, text.duration),
        barred(
            "Peak memory",
            {rule: max(each) * 2**20 if each else None for rule, each in measured("max_rss").items()},
            text.size,
            "The largest resident size that Snakemake sampled; it can miss a short job's peak",
        ),
        Column("Versions", {rule: _versions(rule, versions) for rule in jobs}, None),
    ]
    total = text.duration(sum(map(sum, seconds.values())))
    return Section("Stages", tables=[Table("Stage", columns)] if jobs else [], headlines={"in all jobs": total})


def _rows(path: str) -> list[dict[str, float]]:
    """Those cells that are numbers; a short job's memory may be NA."""
    rows = csv.DictReader(Path(path).read_text().splitlines(), delimiter="\t") if Path(path).exists() else ()
    return [
        {key: float(cell) for key, cell in row.items() if (cell or "").replace(".", "", 1).isdecimal()} for row in rows
    ]


def _versions(rule: str, versions: Mapping[str, str | None]) -> str:
    tools = ("seqmill", *next(tools for pattern, tools in _TOOLS.items() if fnmatch(rule, pattern)))
    used = [name for name, version in versions.items() if version and any(fnmatch(name, tool) for tool in tools)]
    return ", ".join(f"{_SPELLED.get(name, name)} {versions[name]}" for name in used)
