"""BED, as genome browsers, bedtools and spreadsheets save it."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import is_valid, strings, wrap
from seqmill.errors import InputError
from seqmill.formats.features import schema
from seqmill.formats.features.rows import Rows
from seqmill.formats.lines import Lines, TextFile

SKIPPED = r'^"?(#|(track|browser)(\s|$))|^[\s,;]*$'
HEADING = re.compile(
    rb"(?i)^(?!\S+?\W+\d+\W+\d)\W*[a-z][\w .]*\W+[a-z_. ]*(start|begin|from)[\w ]*\W+[a-z_. ]*(end|stop|to)"
)
TITLE = re.compile(rb"\D*$|(?!chr)[A-Za-z]+:? [A-Za-z]{2,} ?(?![\w ]*[\t,;]\W*\d)")  # of a sheet; it can be no interval
NAME, SCORE, STRAND = 3, 4, 5
LATER_COLUMNS = ["score", "strand", "thickStart", "thickEnd", "itemRgb", "blockCount", "blockSizes", "blockStarts"]


def interval_batches(path: str) -> Iterator[pa.RecordBatch]:
    """Only the places and names."""
    file, separator = open_bed(path)
    for lines in file.batches(2**22):
        rows, columns = _intervals(lines, separator)
        yield pa.RecordBatch.from_arrays([*columns, rows.texts(NAME)], schema=schema.INTERVALS)


def open_bed(path: str) -> tuple[TextFile, str | None]:
    """Also the separator, which the first interval shows."""
    file = TextFile(path, lambda line: _is_remark(line) or bool(TITLE.match(line)))
    if not file.first_line and (text := next((line for line in file.header if not _is_remark(line.encode())), None)):
        raise InputError(path, f"has no line with a contig, a start and an end: {text[:80]!r}")
    first = file.first_line.decode(errors="replace")
    return file, next(
        (mark for mark in "\t,;" if re.match(rf'\s*[^\s{mark}]+ *{mark} *"?\d[^{mark}]*{mark}', first)), None
    )


def _is_remark(line: bytes) -> bool:
    return bool(re.match(SKIPPED.encode(), line.strip()) or HEADING.match(line[:200]))


def features(lines: Lines, separator: str | None) -> schema.Features:
    """Columns past the strand become attributes, as do a fifth and sixth that are no score and strand."""
    rows, (contigs, starts, ends) = _intervals(lines, separator)
    score, strand = schema.scores(rows.decimals(SCORE)), schema.strands(rows.cells(STRAND))
    width = max(rows.widths.max(initial=0), STRAND + 1)
    later = pa.concat_arrays([rows.texts(column) for column in range(SCORE, width)])
    kept = is_valid(later).reshape(width - SCORE, len(rows))
    kept[:2] &= ~np.array([is_valid(score), is_valid(strand)])
    row, column = np.nonzero(kept.T)
    keys = strings([*LATER_COLUMNS, *(f"column{number + 1}" for number in range(SCORE + len(LATER_COLUMNS), width))])
    offsets = wrap(np.append(0, np.cumsum(kept.sum(axis=0))).astype(np.int32))
    attributes = pa.MapArray.from_arrays(offsets, keys.take(wrap(column)), later.take(wrap(column * len(rows) + row)))
    place = {"referenceName": contigs, "start": starts, "end": ends}
    return schema.Features.of(
        place | {"name": rows.texts(NAME), "score": score, "strand": strand, "attributes": attributes}
    )


def _intervals(lines: Lines, separator: str | None) -> tuple[Rows, list[pa.Array]]:
    rows = Rows(lines, separator, SKIPPED)
    rows.require(rows.widths >= 3, "expected a contig, a start and an end")
    starts, ends = rows.positions(1, "start"), rows.positions(2, "end")
    rows.require(starts <= ends, "the interval ends before it starts")
    return rows, [rows.names(0, "contig"), wrap(starts), wrap(ends)]
