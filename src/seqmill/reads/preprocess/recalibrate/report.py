"""A table in GATK's report format."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xopen import xopen

from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.reads.preprocess.recalibrate import quantize
from seqmill.reads.preprocess.recalibrate.covariates import QUALITIES, Covariates
from seqmill.reads.preprocess.recalibrate.table import OBSERVATIONS, Group, Table, empirical_quality

STANDARD_COVARIATES = "ReadGroupCovariate,QualityScoreCovariate,ContextCovariate,CycleCovariate"
MISMATCHES = "M"
LARGEST = Covariates(context_size=6, low_quality_tail=QUALITIES, last_cycle=10_000)
ARGUMENT_NAMES = ("mismatches_context_size", "low_quality_tail", "maximum_cycle_value")  # of Covariates' fields
FIXED_ARGUMENTS = {
    "binary_tag_name": "null",
    "covariate": STANDARD_COVARIATES,
    "default_platform": "null",
    "deletions_default_quality": 45,
    "force_platform": "null",
    "indels_context_size": 3,
    "insertions_default_quality": 45,
    "mismatches_default_quality": -1,
    "no_standard_covs": "false",
    "quantizing_levels": quantize.LEVELS,
    "recalibration_report": "null",
    "run_without_dbsnp": "false",
    "solid_nocall_strategy": "THROW_EXCEPTION",
    "solid_recal_mode": "SET_Q_ZERO",
}


def report(table: Table) -> str:
    totals, by_quality, by_slot = [], [], []
    bases, names = np.zeros(QUALITIES, np.int64), table.covariates.names()
    for name, group in sorted(table.groups.items()):
        totals.append((name, MISMATCHES, empirical_quality(group.total, group.reported), group.reported, *group.total))
        for quality in np.flatnonzero(group.by_quality[:, OBSERVATIONS]).tolist():
            counts, cells = group.by_quality[quality], group.by_slot[quality]
            empirical, empiricals = empirical_quality(counts, quality), empirical_quality(cells, quality)
            bases[empirical] += counts[OBSERVATIONS]
            by_quality.append((name, quality, MISMATCHES, empirical, *counts))
            seen = sorted((value, kind, slot) for slot, (kind, value) in names.items() if cells[slot, OBSERVATIONS])
            by_slot += [
                (name, quality, value, kind, MISMATCHES, empiricals[slot], *cells[slot]) for value, kind, slot in seen
            ]
    arguments = sorted((FIXED_ARGUMENTS | dict(zip(ARGUMENT_NAMES, table.covariates, strict=True))).items())
    levels = zip(range(QUALITIES), bases, quantize.quantized(bases), strict=True)
    event, counted = "EventType%s EmpiricalQuality%.4f", "Observations%d Errors%.2f"
    sections = (
        _section(
            "Arguments:Recalibration argument collection values used in this run", "Argument%s Value%s", arguments
        ),
        _section("Quantized:Quality quantization map", "QualityScore%d Count%d QuantizedScore%d", levels),
        _section("RecalTable0:", f"ReadGroup%s {event} EstimatedQReported%.4f {counted}", totals),
        _section("RecalTable1:", f"ReadGroup%s QualityScore%d {event} {counted}", by_quality),
        _section(
            "RecalTable2:", f"ReadGroup%s QualityScore%d CovariateValue%s CovariateName%s {event} {counted}", by_slot
        ),
    )
    return f"#:GATKReport.v1.1:{len(sections)}\n" + "".join(sections)


def _section(title: str, columns: str, rows: Iterable[Sequence[Any]]) -> str:
    """`columns` gives each name with its format. GATK finds a cell by where its heading starts."""
    names, formats = zip(*re.findall(r"(\w+)(%\S+)", columns), strict=True)
    cells = [[form % value for form, value in zip(formats, row, strict=True)] for row in rows]
    widths = [max(map(len, column)) for column in zip(names, *cells, strict=True)]
    layout = "  ".join(f"%{-width if form == '%s' else width}s" for form, width in zip(formats, widths, strict=True))
    shape, heading = f"{len(names)}:{len(cells)}:{':'.join(formats)}:;", "  ".join(map(str.ljust, names, widths))
    lines = [f"#:GATKTable:{shape}", f"#:GATKTable:{title}", heading, *(layout % tuple(row) for row in cells)]
    return "\n".join(lines) + "\n\n"


def read_report(path: StrPath) -> Table:
    reader, number = _Reader(), 0
    try:
        with xopen(path, encoding="utf-8-sig", errors="replace", threads=0) as file:
            if not file.readline(100).startswith("#:GATKReport.v1"):
                raise InputError(path, "is not a GATK recalibration table")
            for number, line in enumerate(file, 2):  # noqa: B007 (it is for the error)
                reader.read(line.rstrip())
    except (ValueError, KeyError, IndexError, EOFError) as error:
        raise InputError(path, f"this does not fit a recalibration table: {error}", f"line {number}") from None
    if reader.rows_left or "RecalTable2" not in reader.sections:
        raise InputError(path, "the table is cut off")
    return Table(reader.covariates, reader.groups)


class _Reader:
    def __init__(self) -> None:
        self.covariates, self.rows_left = Covariates(), 0
        self.groups: dict[str, Group] = {}
        self.sections: list[str] = []
        self._columns: list[str] = []
        self._slots: dict[tuple[str, str], int] = {}

    def read(self, line: str) -> None:
        if line.startswith("#:GATKTable:") and line.endswith(";"):
            if self.rows_left:
                raise ValueError(f"{self.rows_left} rows are missing above")
            self.rows_left, self._columns = int(line.split(":")[3]), []
        elif line.startswith("#:GATKTable:"):
            self.sections.append(line.split(":")[2])
        elif line and not self._columns:
            self._columns = line.split()
        elif line:
            self.rows_left -= 1
            # Only an argument's value and a read group's name, which is the first cell, can hold a space.
            is_argument = self.sections[-1] == "Arguments"
            cells = line.split(maxsplit=1) if is_argument else line.rsplit(maxsplit=len(self._columns) - 1)
            row = dict(zip(self._columns, cells, strict=True))
            if is_argument:
                self._argument(row["Argument"], row["Value"])
            elif row.get("EventType") == MISMATCHES:
                self._counts(row)

    def _argument(self, name: str, value: str) -> None:
        if name == "covariate" and value != STANDARD_COVARIATES:
            raise ValueError("only the four standard covariates are supported")
        if name in ARGUMENT_NAMES and not self.groups:
            field = Covariates._fields[ARGUMENT_NAMES.index(name)]
            if not 0 <= int(value) <= getattr(LARGEST, field):
                raise ValueError(f"{name} may be at most {getattr(LARGEST, field)}")
            self.covariates = self.covariates._replace(**{field: int(value)})

    def _counts(self, row: dict[str, str]) -> None:
        counts = np.array([float(row["Observations"]), float(row["Errors"])])
        if not (0 <= counts[1] <= counts[0] < 2**63):
            raise ValueError("its counts are impossible")
        if "EstimatedQReported" in row:
            by_quality, by_slot = np.zeros((QUALITIES, 2)), np.zeros((QUALITIES, self.covariates.slots, 2))
            self.groups[row["ReadGroup"]] = Group(float(row["EstimatedQReported"]), counts, by_quality, by_slot)
            self._slots = self._slots or {name: slot for slot, name in self.covariates.names().items()}
            return
        if row["ReadGroup"] not in self.groups:
            raise ValueError(f"read group {row['ReadGroup']} has no row in RecalTable0")
        group, quality = self.groups[row["ReadGroup"]], range(QUALITIES).index(int(row["QualityScore"]))
        if "CovariateName" in row:
            group.by_slot[quality, self._slots[row["CovariateName"], row["CovariateValue"]]] = counts
        else:
            group.by_quality[quality] = counts
