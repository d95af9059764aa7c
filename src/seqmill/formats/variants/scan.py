"""Finds the fixed columns in lines of VCF, and the span of each site."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import Texts, allocate, view
from seqmill.formats.fastx.scan import find
from seqmill.formats.lines import Lines
from seqmill.jit import as_int, copy, inline, kernel, load

CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, SAMPLES = range(10)
TAB, NEWLINE, SPACE, SEMICOLON, COMMA, DOT, PLUS, MINUS, ZERO, NINE, LESS = b"\t\n ;,.+-09<"
END_KEY, SVLEN_KEY = (np.frombuffer(key, np.uint8) for key in (b"END=", b"SVLEN="))
DEL, DUP, INV, CNV = (int.from_bytes(allele, "little") for allele in (b"<DEL", b"<DUP", b"<INV", b"<CNV"))
TOO_FEW_COLUMNS, EMPTY_COLUMN, BAD_POS, BAD_END = range(1, 5)
PROBLEMS = {
    TOO_FEW_COLUMNS: "expected at least 8 columns, separated by tabs",
    EMPTY_COLUMN: "a column is empty; VCF writes a missing value as a dot",
    BAD_POS: "POS is not a whole number",
    BAD_END: "INFO's END is not a whole number",
}


class Sites(NamedTuple):
    columns: np.ndarray  # where a line's columns start, up to the first sample's: one past the end of that before
    line_ends: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def scan(lines: Lines) -> Sites:
    data = view(lines.data)
    most = int(np.count_nonzero(data == NEWLINE))
    columns = allocate(most * (SAMPLES + 1), np.int32).reshape(most, SAMPLES + 1)
    sites = Sites(columns, allocate(most, np.int32), allocate(most, np.int64), allocate(most, np.int64))
    rows, problem = _scan(data, sites)
    if problem:
        at = int(columns[rows, CHROM])
        shown = lines.data[at : at + 60].partition(b"\n")[0].decode(errors="ignore")
        raise lines.error_at(at, f"{PROBLEMS[problem]}: {shown!r}")
    return Sites(*(values[:rows] for values in sites))


def column_text(lines: Lines, sites: Sites, column: int, dot_is_null: bool = False) -> pa.Array:
    size = int((sites.columns[:, column + 1] - sites.columns[:, column]).sum())
    texts, valid = Texts.empty(len(sites.starts), size), np.empty(len(sites.starts), bool)
    _gather(view(lines.data), sites.columns, column, dot_is_null, texts, valid)
    return texts.array(valid)


def whole_lines(lines: Lines, sites: Sites) -> np.ndarray:
    text = allocate(int((sites.line_ends - sites.columns[:, CHROM] + 1).sum()))
    _copy_lines(view(lines.data), sites, text)
    return text


@inline
def _whole_number(data: np.ndarray, at: int, end: int) -> int:
    """-1 if it is none."""
    at += data[at] == PLUS
    value = 0
    for index in range(at, end):
        if not ZERO <= data[index] <= NINE:
            return -1
        value = 10 * value + data[index] - ZERO
    return value if 0 < end - at <= 18 else -1


@inline
def _next(data: np.ndarray, byte: int, at: int, end: int) -> int:
    while at < end and data[at] != byte:
        at += 1
    return at


@inline
def _info_value(data: np.ndarray, key: np.ndarray, first: int, end: int) -> tuple[int, int]:
    """Its span, which is empty if there is none."""
    for at in range(first, end - len(key)):
        if load(data, at, np.uint32) == load(key, 0, np.uint32) and (at == first or data[at - 1] == SEMICOLON):
            size = 0
            while size < len(key) and data[at + size] == key[size]:
                size += 1
            if size == len(key):
                return at + size, _next(data, SEMICOLON, at, end)
    return end, end


@inline
def _stated_end(data: np.ndarray, columns: np.ndarray) -> int:
    """0 if INFO has none, -1 if it is no number."""
    at, end = _info_value(data, END_KEY, as_int(columns[INFO]), columns[FORMAT] - 1)
    return 0 if at == end or (end == at + 1 and data[at] == DOT) else _whole_number(data, at, end)


@inline
def _allele_span(data: np.ndarray, columns: np.ndarray) -> int:
    """The length of REF; or, since VCF 4.4 needs no END, of a symbolic allele's SVLEN with the base before it."""
    span, allele, last = columns[ALT] - columns[REF] - 1, as_int(columns[ALT]), columns[QUAL] - 1
    if _next(data, LESS, allele, last) < last:
        at, end = _info_value(data, SVLEN_KEY, as_int(columns[INFO]), columns[FORMAT] - 1)
        while allele < last and at < end:
            kind, stop = load(data, allele, np.uint32), _next(data, COMMA, at, end)
            if (kind == DEL) | (kind == DUP) | (kind == INV) | (kind == CNV):
                span = max(span, 1 + _whole_number(data, at + (data[at] == MINUS), stop))
            allele, at = _next(data, COMMA, allele, last) + 1, stop + 1
    return span


@kernel
def _scan(data: np.ndarray, sites: Sites) -> tuple[int, int]:
    row, at = 0, 0
    while at < len(data):
        first = at
        while data[at] == SPACE or data[at] == TAB:
            at += 1
        if data[at] == NEWLINE:
            at += 1
            continue
        at, line_end = first, find(data, NEWLINE, at, len(data))
        sites.columns[row, CHROM] = at
        for column in range(FORMAT):
            end = find(data, TAB, at, line_end)
            if end == line_end and column < INFO:
                return row, TOO_FEW_COLUMNS
            if end == at:
                return row, EMPTY_COLUMN
            at = end + 1
            sites.columns[row, column + 1] = at
        start = _whole_number(data, sites.columns[row, POS], sites.columns[row, ID] - 1) - 1
        stated = _stated_end(data, sites.columns[row])
        if start < -1 or stated < 0:
            return row, BAD_POS if start < -1 else BAD_END
        sites.starts[row] = start
        # Like htslib, ignore an END that lies before POS.
        sites.ends[row] = stated if stated > max(start, 0) else start + _allele_span(data, sites.columns[row])
        sites.columns[row, SAMPLES] = max(at, find(data, TAB, at, line_end)) + 1
        end, at = line_end, line_end + 1
        while data[end - 1] == TAB:
            end -= 1
        if sites.columns[row, FORMAT] < end and data[sites.columns[row, FORMAT]] == TAB:
            return row, EMPTY_COLUMN
        sites.line_ends[row] = end
        row += 1
    return row, 0


@kernel
def _gather(
    data: np.ndarray, columns: np.ndarray, column: int, dot_is_null: bool, texts: Texts, valid: np.ndarray
) -> None:
    filled = 0
    for row in range(len(columns)):
        at = columns[row, column]
        size = columns[row, column + 1] - at - 1
        valid[row] = not (dot_is_null and size == 1 and data[at] == DOT)
        if valid[row]:
            copy(texts.data, filled, data, at, size)
            filled += size
        texts.offsets[row + 1] = filled


@kernel
def _copy_lines(data: np.ndarray, sites: Sites, text: np.ndarray) -> None:
    filled = 0
    for row in range(len(sites.starts)):
        size = sites.line_ends[row] - sites.columns[row, CHROM]
        copy(text, filled, data, sites.columns[row, CHROM], size)
        text[filled + size] = NEWLINE
        filled += size + 1
