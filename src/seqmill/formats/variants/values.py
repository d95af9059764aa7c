"""Spans of a VCF's text as typed columns.

`spans` holds a begin and an end for each cell; a begin of 0 means that the cell is absent. A dot is null.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.arrays import Texts, allocate, numbers, wrap
from seqmill.jit import as_int, copy, inline, kernel

COMMA, DOT, PLUS, MINUS, ZERO, NINE = b",.+-09"
FITS, TOO_BIG, NO_NUMBER = range(3)  # TOO_BIG: for its column, such as two values where one was declared
EXACT, MISSING, OTHER = range(3)
LARGEST_INTEGER, EXACT_DIGITS = 2**31 - 1, 15
POWERS = 10.0 ** np.arange(23)  # those that a double holds exactly
FLOAT = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


class Parsed(NamedTuple):
    column: pa.Array
    misfits: np.ndarray  # for each cell FITS, or why its column holds null


def parse(data: np.ndarray, spans: np.ndarray, kind: pa.DataType) -> Parsed:
    fits = np.zeros(len(spans), np.uint8)
    if kind == pa.bool_():
        return Parsed(wrap(spans[:, 0] > 0), fits)
    if kind == pa.string():
        return Parsed(texts(data, spans), fits)
    if kind == pa.list_(pa.string()):
        return Parsed(pc.split_pattern(texts(data, spans), ","), fits)
    return Parsed(_numbers(data, spans, kind, fits), fits)


def texts(data: np.ndarray, spans: np.ndarray) -> pa.Array:
    found, valid = Texts.empty(len(spans), _total_size(spans)), np.empty(len(spans), bool)
    _gather(data, spans, found, valid)
    return found.array(valid)


class _Numbers(NamedTuple):
    offsets: np.ndarray  # of each cell's values
    present: np.ndarray  # for each cell
    values: np.ndarray
    valid: np.ndarray  # for each value
    unusual: np.ndarray  # the values left to Arrow's parser: cell, index, begin and end


def _numbers(data: np.ndarray, spans: np.ndarray, kind: pa.DataType, fits: np.ndarray) -> pa.Array:
    is_list = pa.types.is_list(kind)
    is_float = pa.types.is_floating(kind.value_type if is_list else kind)
    most = len(spans) + (_total_size(spans) if is_list else 0)
    out = _Numbers(
        allocate(len(spans) + 1, np.int32),
        allocate(len(spans), bool),
        allocate(most, np.float64 if is_float else np.int32),
        allocate(most, bool),
        np.empty((most, 4), np.int32),  # hardly touched, so hardly any memory
    )
    count, unusual = _parse_numbers(data, spans, is_list, is_float, out, fits)
    if unusual:
        cells, indexes = out.unusual[:unusual, 0], out.unusual[:unusual, 1]
        spelled = texts(data, np.ascontiguousarray(out.unusual[:unusual, 2:]))
        is_number = numbers(pc.match_substring_regex(spelled, FLOAT))
        if is_float:
            out.values[indexes[is_number]] = numbers(spelled.filter(wrap(is_number)).cast(pa.float64()))
            out.valid[indexes[is_number]] = True
        else:
            fits[cells[is_number]] = TOO_BIG
        fits[cells[~is_number]] = NO_NUMBER
    values = wrap(out.values[:count], out.valid[:count])
    return pa.ListArray.from_arrays(wrap(out.offsets), values, mask=wrap(~out.present)) if is_list else values


@inline
def _is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


@inline
def _number(data: np.ndarray, at: int, end: int, is_float: bool) -> tuple[float, int, int]:
    """The value, how it was read, and where it ends."""
    first, negative = at, data[at] == MINUS
    at += negative
    mantissa = digits = decimals = 0
    while _is_digit(data[at]):
        mantissa, digits, at = 10 * mantissa + data[at] - ZERO, digits + 1, at + 1
    if is_float and data[at] == DOT:
        at += 1
        while _is_digit(data[at]):
            mantissa, decimals, at = 10 * mantissa + data[at] - ZERO, decimals + 1, at + 1
    ended = at == end or data[at] == COMMA
    if ended and 0 < digits + decimals <= EXACT_DIGITS and (is_float or mantissa <= LARGEST_INTEGER):
        value = mantissa / POWERS[decimals] if is_float else float(mantissa)
        return -value if negative else value, EXACT, at
    while at < end and data[at] != COMMA:
        at += 1
    return 0.0, MISSING if at == first or (at == first + 1 and data[first] == DOT) else OTHER, at


@kernel
def _parse_numbers(
    data: np.ndarray, spans: np.ndarray, is_list: bool, is_float: bool, out: _Numbers, fits: np.ndarray
) -> tuple[int, int]:
    count = unusual = 0
    for cell in range(len(spans)):
        at, end = as_int(spans[cell, 0]), as_int(spans[cell, 1])
        out.offsets[cell] = count
        out.present[cell] = at > 0 and not (end == at + 1 and data[at] == DOT)
        if not out.present[cell] and not is_list:
            out.values[count], out.valid[count] = 0, False
            count += 1
        while out.present[cell] and at <= end:
            value, how, stop = _number(data, at, end, is_float)
            if stop < end and not is_list:
                fits[cell], how, stop = TOO_BIG, MISSING, end
            elif how == OTHER and not is_float and data[at] == PLUS:
                value, how, stop = _number(data, at + 1, end, is_float)
            if how == OTHER:
                out.unusual[unusual, 0], out.unusual[unusual, 1] = cell, count
                out.unusual[unusual, 2], out.unusual[unusual, 3] = at, stop
                unusual += 1
            out.values[count], out.valid[count] = value, how == EXACT
            count, at = count + 1, stop + 1
    out.offsets[len(spans)] = count
    return count, unusual


@kernel
def _total_size(spans: np.ndarray) -> int:
    total = 0
    for cell in range(len(spans)):
        total += spans[cell, 1] - spans[cell, 0]
    return total


@kernel
def _gather(data: np.ndarray, spans: np.ndarray, found: Texts, valid: np.ndarray) -> None:
    filled = 0
    for cell in range(len(spans)):
        at, size = spans[cell, 0], spans[cell, 1] - spans[cell, 0]
        valid[cell] = at > 0 and not (size == 1 and data[at] == DOT)
        if valid[cell]:
            copy(found.data, filled, data, at, size)
            filled += size
        found.offsets[cell + 1] = filled
