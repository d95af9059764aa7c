"""BED, as genome browsers, bedtools and spreadsheets save it."""

import os
import re

import pyarrow as pa

from seqmill.engine.arrays import wrap
from seqmill.files import StrPath
from seqmill.formats.features.rows import Rows
from seqmill.formats.lines import Lines, TextFile

SKIPPED = r'^"?(#|(track|browser)(\s|$))|^[\s,;]*$'
HEADING = re.compile(rb"(?i)^\W*[a-z][\w .]*\W+[a-z_. ]*(start|begin|from)[\w ]*\W+[a-z_. ]*(end|stop|to)")
INTERVALS = pa.schema({"referenceName": pa.string(), "start": pa.int64(), "end": pa.int64(), "name": pa.string()})


def read_intervals(path: StrPath) -> pa.Table:
    """All of a file's intervals, in its order: `referenceName`, `start`, `end` (0-based, half-open) and `name`."""
    file, separator = open_bed(os.fspath(path))
    batches = []
    for lines in file.batches(2**22):
        rows, columns = intervals(lines, separator)
        batches.append(pa.RecordBatch.from_arrays([*columns, rows.texts(3)], schema=INTERVALS))
    return pa.Table.from_batches(batches, INTERVALS).combine_chunks()


def open_bed(path: str) -> tuple[TextFile, str | None]:
    """Also the separator, which the first interval shows."""
    file = TextFile(path, lambda line: bool(re.match(SKIPPED.encode(), line.strip()) or HEADING.match(line)))
    first = file.first_line.decode(errors="replace")
    return file, next(
        (mark for mark in "\t,;" if re.match(rf'\s*[^\s{mark}]+ *{mark} *"?\d[^{mark}]*{mark}', first)), None
    )


def intervals(lines: Lines, separator: str | None) -> tuple[Rows, list[pa.Array]]:
    rows = Rows(lines, separator, SKIPPED)
    rows.require(rows.widths >= 3, "expected a contig, a start and an end")
    starts, ends = rows.positions(1, "start"), rows.positions(2, "end")
    rows.require(starts <= ends, "the interval ends before it starts")
    return rows, [rows.names(0, "contig"), wrap(starts), wrap(ends)]
