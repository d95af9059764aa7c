"""Finds each INFO and FORMAT value in lines of VCF, as spans for each declared field."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.arrays import Texts, numbers, strings, view
from seqmill.formats.lines import Lines
from seqmill.formats.variants.scan import FORMAT, INFO, Sites
from seqmill.jit import as_int, copy, inline, kernel

TAB, NEWLINE, SEMICOLON, COLON, EQUALS, DOT = b"\t\n;:=."
HASH_START, HASH_FACTOR = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)  # FNV-1a
TOO_FEW_SAMPLES, TOO_MANY_SAMPLES, TOO_MANY_VALUES = range(1, 4)


class Keys(NamedTuple):
    """Lists of keys, such as `GT:DP`: row i has the fields `numbers[offsets[i]:offsets[i + 1]]`; -1 is unknown."""

    offsets: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, lists: pa.Array, separator: str, names: Sequence[str]) -> "Keys":
        keys = pc.split_pattern(lists, separator)
        return cls(numbers(keys.offsets), numbers(pc.index_in(keys.values, strings(names)), -1).astype(np.int32))


class Found(NamedTuple):
    spans: np.ndarray  # by field and cell
    irregular: np.ndarray  # for each row, whether it holds something that the fields cannot


class _Table(NamedTuple):
    """INFO's fields in the order of their names' hashes."""

    hashes: np.ndarray
    fields: np.ndarray
    is_flag: np.ndarray  # by field


def find_info(lines: Lines, sites: Sites, types: dict[str, pa.DataType]) -> tuple[Found, pa.Array]:
    """Also each row's keys, in its order."""
    rows, hashes = len(sites.starts), np.empty(len(types), np.uint64)
    _hash_all(Texts.of(strings(list(types))), hashes)
    table = _Table(np.sort(hashes), np.argsort(hashes), np.array([kind == pa.bool_() for kind in types.values()]))
    found = Found(np.zeros((len(types), rows, 2), np.int32), np.zeros(rows, bool))
    order = Texts.empty(rows, int((sites.columns[:, FORMAT] - sites.columns[:, INFO]).sum()))
    _find_info(view(lines.data), sites.columns, table, found, order)
    return found, order.array(np.diff(order.offsets) > 0)


def find_genotypes(lines: Lines, tails: np.ndarray, keys: Keys, fields: int, samples: int) -> Found:
    """`tails` spans each line's columns after FORMAT."""
    found = Found(np.zeros((fields, len(tails) * samples, 2), np.int32), np.zeros(len(tails), bool))
    at, problem = _find_genotypes(view(lines.data), tails, keys, samples, found)
    if problem == TOO_MANY_VALUES:
        raise lines.error_at(at, "a sample has more values than FORMAT names")
    if problem:
        word = "fewer" if problem == TOO_FEW_SAMPLES else "more"
        raise lines.error_at(at, f"there are {word} samples than the {samples} in the header")
    return found


@inline
def _hash(data: np.ndarray, begin: int, end: int) -> np.uint64:
    value = HASH_START
    for at in range(begin, end):
        value = (value ^ np.uint64(data[at])) * HASH_FACTOR
    return value


@kernel
def _hash_all(names: Texts, hashes: np.ndarray) -> None:
    for index in range(len(hashes)):
        hashes[index] = _hash(names.data, names.offsets[index], names.offsets[index + 1])


@inline
def _look_up(table: _Table, value: np.uint64) -> int:
    low, size = 0, len(table.hashes)
    while size > 1:
        half = size // 2
        low, size = low + half * (table.hashes[low + half] <= value), size - half
    return table.fields[low] if table.hashes[low] == value else -1


@kernel
def _find_info(data: np.ndarray, columns: np.ndarray, table: _Table, found: Found, order: Texts) -> None:
    filled = 0
    for row in range(len(columns)):
        at, end = as_int(columns[row, INFO]), columns[row, FORMAT] - 1
        if end == at + 1 and data[at] == DOT:
            at = end + 1
        while at <= end:
            key = at
            while at < end and data[at] != EQUALS and data[at] != SEMICOLON:
                at += 1
            key_end, field = at, _look_up(table, _hash(data, key, at))
            copy(order.data, filled, data, key, at - key)
            filled += at - key
            while at < end and data[at] != SEMICOLON:
                at += 1
            if at < end:
                order.data[filled] = SEMICOLON
                filled += 1
            if field < 0 or found.spans[field, row, 0]:
                found.irregular[row] = True
            elif table.is_flag[field]:
                found.spans[field, row, 0] = found.spans[field, row, 1] = key_end
                found.irregular[row] |= at > key_end
            elif at > key_end + 1:
                found.spans[field, row, 0], found.spans[field, row, 1] = key_end + 1, at
            else:
                found.irregular[row] = True
            at += 1
        order.offsets[row + 1] = filled


@kernel
def _find_genotypes(data: np.ndarray, tails: np.ndarray, keys: Keys, samples: int, found: Found) -> tuple[int, int]:
    for row in range(len(tails)):
        at, end = as_int(tails[row, 0]), tails[row, 1]
        first_key, end_key = keys.offsets[row], keys.offsets[row + 1]
        for cell in range(row * samples, (row + 1) * samples):
            if at >= end:
                return end, TOO_FEW_SAMPLES
            key = first_key
            while True:
                begin = at
                while data[at] != COLON and data[at] != TAB and data[at] != NEWLINE:
                    at += 1
                field = keys.numbers[key]
                if field < 0 or at == begin or found.spans[field, cell, 0]:
                    found.irregular[row] = True
                else:
                    found.spans[field, cell, 0], found.spans[field, cell, 1] = begin, at
                at, key = at + 1, key + 1
                if data[at - 1] != COLON:
                    break
                if key == end_key:
                    return end, TOO_MANY_VALUES
        if at < end:
            return end, TOO_MANY_SAMPLES
        for key in range(first_key, end_key):
            found.irregular[row] |= keys.numbers[key] < 0
    return 0, 0
