"""Rows of the variants table as lines of VCF."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.arrays import Texts, allocate, is_valid, numbers, strings, wrap
from seqmill.formats.variants.fields import Keys
from seqmill.formats.variants.schema import GENOTYPE_PREFIX, Layout
from seqmill.jit import as_int, copy, inline, kernel, load, store

TAB, NEWLINE, SEMICOLON, COLON, COMMA, EQUALS, DOT, MINUS, ZERO = b"\t\n;:,=.-0"
WORD = 8  # short values are copied as one word, so each buffer has so many bytes to spare
LONGEST_INTEGER = len(f"{-(2**31)},")


class _Fields(NamedTuple):
    """Cell c of field f is `data[offsets[f, c]:offsets[f, c + 1]]`; empty if it is missing."""

    offsets: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, columns: Sequence[Texts | None], cells: int) -> "_Fields":
        offsets, filled = np.zeros((len(columns), cells + 1), np.int32), 0
        present = [(field, column) for field, column in enumerate(columns) if column]
        data = Texts.empty(0, WORD + sum(int(column.offsets[-1]) for _, column in present)).data
        for field, column in present:
            np.add(column.offsets, filled, out=offsets[field])
            data[filled : offsets[field, -1]] = column.data[: column.offsets[-1]]
            filled = offsets[field, -1]
        return cls(offsets, data)


def columns_needed(layout: Layout) -> list[str]:
    unused = ("end", "alternateAlleles", "filtersApplied", "genotypes")
    return [
        *(name for name in layout.schema.names if name not in unused),
        *(GENOTYPE_PREFIX + f for f in layout.format),
    ]


def encode(batch: pa.RecordBatch, layout: Layout) -> np.ndarray:
    rows, samples = batch.num_rows, len(layout.samples)
    passed = strings(["", "PASS"]).take(wrap(numbers(batch["filtersPassed"]).view(np.uint8)))
    fixed = [
        batch["referenceName"],
        wrap(numbers(batch["start"]) + 1).cast(pa.string()),
        _joined(batch["names"], ";"),
        batch["referenceAllele"],
        batch["alternateAllele"],
        _as_text(batch["quality"]),
        pc.if_else(wrap(numbers(batch["filtersPassed"])), passed, _joined(batch["filtersFailed"], ";")),
        _either(batch["infoText"], _info(batch, layout)),
    ]
    if samples:
        fixed += [batch["format"], _either(batch["genotypesText"], _genotypes(batch, layout))]
    columns = _Fields.of([Texts.of(column) for column in fixed], rows)
    lines = allocate(len(columns.data) + 2 * len(fixed) * rows)
    return lines[: _join_columns(columns, lines)]


def _either(first: pa.Array, second: pa.Array) -> pa.Array:
    return second if first.null_count == len(first) else pc.coalesce(first, second)


def _joined(lists: pa.Array, separator: str) -> pa.Array:
    return pc.binary_join(lists, strings([separator])[0])


def _info(batch: pa.RecordBatch, layout: Layout) -> pa.Array:
    names, keys = Texts.of(strings(list(layout.info))), Keys.of(batch["infoOrder"], ";", list(layout.info))
    is_flag = np.array([kind == pa.bool_() for kind in layout.info.values()])
    columns = [
        None if flag else _spelled(column) for column, flag in zip(batch["info"].flatten(), is_flag, strict=True)
    ]
    values = _Fields.of(columns, batch.num_rows)
    size = len(values.data) + int(Texts.of(batch["infoOrder"]).offsets[-1]) + 3 * len(keys.numbers)
    joined = Texts.empty(batch.num_rows, size)
    _join_info(keys, names, is_flag, values, is_valid(batch["infoText"]), joined)
    return joined.array()


def _genotypes(batch: pa.RecordBatch, layout: Layout) -> pa.Array:
    cells, keys = batch["genotypes"].flatten(), Keys.of(batch["format"], ":", list(layout.format))
    values = _Fields.of([_spelled(cells.field(name)) for name in layout.format], len(cells))
    joined = Texts.empty(batch.num_rows, len(values.data) + 2 * len(keys.numbers) * len(layout.samples))
    _join_genotypes(keys, values, len(layout.samples), is_valid(batch["genotypesText"]), joined)
    return joined.array()


def _spelled(column: pa.Array) -> Texts | None:
    if column.null_count == len(column):
        return None
    if pa.types.is_dictionary(column.type):
        labels, codes = _Fields.of([Texts.of(column.dictionary)], len(column.dictionary)), numbers(column.indices)
        if not column.null_count and (longest := np.diff(labels.offsets).max()) <= WORD:
            spelled = Texts.empty(len(column), WORD + max(longest, 1) * len(column))
            _spell_labels(labels, codes, spelled)
            return spelled
    is_list = pa.types.is_list(column.type)
    if (column.type.value_type if is_list else column.type) != pa.int32():
        return Texts.of(_as_text(column))
    values = column.values if is_list else column
    offsets = numbers(column.offsets) if is_list else np.arange(len(column) + 1, dtype=np.int32)
    spelled = Texts.empty(len(column), LONGEST_INTEGER * len(values))
    _spell_integers(offsets, numbers(values), is_valid(values), spelled)
    return spelled


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        values = pc.coalesce(_as_text(column.values), strings(["."])[0])
        return _joined(pa.ListArray.from_arrays(wrap(numbers(column.offsets)), values), ",")
    if pa.types.is_floating(column.type):  # few are distinct, and finding the shortest exact digits is slow
        bits = column.view(pa.int64()).dictionary_encode()
        return bits.dictionary.view(pa.float64()).cast(pa.string()).take(bits.indices)
    return column.cast(pa.string())


@inline
def _put(values: _Fields, field: int, cell: int, out: np.ndarray, at: int) -> int:
    begin = as_int(values.offsets[np.uint64(field), np.uint64(cell)])
    size = values.offsets[np.uint64(field), np.uint64(cell + 1)] - begin
    if size > WORD:
        copy(out, at, values.data, begin, size)
    else:
        store(out, at, load(values.data, begin, np.uint64) if size else np.uint64(DOT))
    return at + max(size, 1)


@kernel
def _spell_labels(labels: _Fields, codes: np.ndarray, out: Texts) -> None:
    at = 0
    for cell in range(len(codes)):
        at = _put(labels, 0, codes[cell], out.data, at)
        out.offsets[cell + 1] = at


@kernel
def _spell_integers(offsets: np.ndarray, values: np.ndarray, valid: np.ndarray, out: Texts) -> None:
    at = 0
    for cell in range(len(offsets) - 1):
        for index in range(offsets[cell], offsets[cell + 1]):
            if index > offsets[cell]:
                out.data[at] = COMMA
                at += 1
            value = as_int(values[index])
            if not valid[index] or value < 0:
                out.data[at] = MINUS if valid[index] else DOT
                at += 1
            if valid[index]:
                rest, digits, limit = np.uint32(abs(value)), 1, 10
                while limit <= rest:
                    digits, limit = digits + 1, limit * 10
                for place in range(digits):
                    out.data[at + digits - 1 - place] = ZERO + rest % np.uint32(10)
                    rest = np.uint32(rest // np.uint32(10))
                at += digits
        out.offsets[cell + 1] = at


@kernel
def _join_info(keys: Keys, names: Texts, is_flag: np.ndarray, values: _Fields, skipped: np.ndarray, out: Texts) -> None:
    at = 0
    for row in range(len(skipped)):
        for key in range(keys.offsets[row], keys.offsets[row if skipped[row] else row + 1]):
            field = keys.numbers[key]
            if key > keys.offsets[row]:
                out.data[at] = SEMICOLON
                at += 1
            size = names.offsets[field + 1] - names.offsets[field]
            copy(out.data, at, names.data, names.offsets[field], size)
            at += size
            if not is_flag[field]:
                out.data[at] = EQUALS
                at = _put(values, field, row, out.data, at + 1)
        out.offsets[row + 1] = at


@kernel
def _join_genotypes(keys: Keys, values: _Fields, samples: int, skipped: np.ndarray, out: Texts) -> None:
    at = 0
    for row in range(len(skipped)):
        if not skipped[row]:
            own = keys.numbers[keys.offsets[row] : keys.offsets[row + 1]]
            for cell in range(row * samples, (row + 1) * samples):
                for field in own:
                    at = _put(values, field, cell, out.data, at) + 1
                    store(out.data, at - 1, np.uint8(COLON))
                store(out.data, at - 1, np.uint8(TAB))
            at -= 1
        out.offsets[row + 1] = at


@kernel
def _join_columns(columns: _Fields, out: np.ndarray) -> int:
    at = 0
    for row in range(columns.offsets.shape[1] - 1):
        for column in range(len(columns.offsets)):
            at = _put(columns, column, row, out, at) + 1
            out[at - 1] = TAB
        out[at - 1] = NEWLINE
    return at
