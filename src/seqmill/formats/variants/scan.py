"""Finds the fixed columns in lines of VCF, and the span of each site."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import Texts, allocate, view
from seqmill.formats.lines import Lines
from seqmill.jit import copy, inline, kernel, load

CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, SAMPLES = range(10)
TAB, NEWLINE, SPACE, SEMICOLON, DOT, PLUS, ZERO, NINE = b"\t\n ;.+09"
END_KEY = int.from_bytes(b"END=", "little")
ONES, HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
TOO_FEW_COLUMNS, EMPTY_COLUMN, BAD_POS, BAD_END = range(1, 5)
PROBLEMS = {
    TOO_FEW_COLUMNS: "expected at least 8 columns, separated by tabs",
    EMPTY_COLUMN: "a column is empty; VCF writes a missing value as a dot",
    BAD_POS: "POS is not a whole number",
    BAD_END: "INFO's END is not a whole number",
}


class Sites(NamedTuple):
    columns: (
        np.ndarray
    )  # where each of a line's columns up to the first sample's starts: one past the end of that before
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
def _find_separator(data: np.ndarray, at: int, lowest: int) -> int:
    """The next tab or newline, or only newline if that is the `lowest`. Eight bytes are tried at a time."""
    while True:
        while at + 8 <= len(data):
            word = load(data, at, np.uint64)
            if (word - ONES * np.uint64(NEWLINE + 1)) & ~word & HIGH_BITS:
                break
            at += 8
        while data[at] > NEWLINE:
            at += 1
        if data[at] >= lowest:
            return at
        at += 1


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
def _stated_end(data: np.ndarray, first: int, end: int) -> int:
    """0 if INFO has none, -1 if it is no number."""
    for at in range(first, end - 4):
        if load(data, at, np.uint32) == END_KEY and (at == first or data[at - 1] == SEMICOLON):
            stop = at + 4
            while stop < end and data[stop] != SEMICOLON:
                stop += 1
            return 0 if stop == at + 5 and data[at + 4] == DOT else _whole_number(data, at + 4, stop)
    return 0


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
        at = first
        sites.columns[row, CHROM] = at
        for column in range(FORMAT):
            end = _find_separator(data, at, TAB)
            if data[end] == NEWLINE and column < INFO:
                return row, TOO_FEW_COLUMNS
            if end == at:
                return row, EMPTY_COLUMN
            at = end + 1
            sites.columns[row, column + 1] = at
        start = _whole_number(data, sites.columns[row, POS], sites.columns[row, ID] - 1) - 1
        stated = _stated_end(data, sites.columns[row, INFO], at - 1)
        if start < -1 or stated < 0:
            return row, BAD_POS if start < -1 else BAD_END
        sites.starts[row] = start
        # Like htslib, ignore an END that lies before POS.
        sites.ends[row] = (
            stated if stated > max(start, 0) else start + sites.columns[row, ALT] - sites.columns[row, REF] - 1
        )
        sites.columns[row, SAMPLES] = (at if data[at - 1] == NEWLINE else _find_separator(data, at, TAB)) + 1
        end = _find_separator(data, at - 1, NEWLINE)
        at = end + 1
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
