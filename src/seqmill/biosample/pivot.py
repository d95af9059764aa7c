"""The wide table: a row for every sample, and a column for every harmonized name."""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.biosample.arrays import column, joined, pick
from seqmill.biosample.tables import METADATA, SCHEMAS

_NAME_BYTES = 63  # PostgreSQL's limit


def column_name(harmonized_name: str) -> str:
    """The name itself, unless it could not be a column of attributes_plus. None of NCBI's is changed."""
    name, encoded = harmonized_name, harmonized_name.encode()
    if len(encoded) > _NAME_BYTES:
        return f"{encoded[: _NAME_BYTES - 9].decode(errors='ignore')}_{zlib.crc32(encoded):08x}"
    return f"{name}_attribute" if name in SCHEMAS[METADATA].names else name


def column_names(harmonized_names: Iterable[str | None]) -> list[str]:
    return sorted({column_name(name) for name in harmonized_names if name})


def pivot(raw_ids: pa.Array, long: pa.Table, columns: list[str]) -> pa.Table:
    """A cell is the value and any unit; repeats are joined by `|||` in document order."""
    count, empty = len(raw_ids), pa.nulls(len(raw_ids), pa.string())
    names, place = column(long, "harmonized_name").dictionary_encode(), {name: at for at, name in enumerate(columns)}
    places = pa.array([place[column_name(name)] if name else -1 for name in names.dictionary.to_pylist()], pa.int64())
    cell = places.take(names.indices).fill_null(-1).to_numpy() * count
    cell += pc.index_in(column(long, "raw_id"), raw_ids).to_numpy()
    order = np.argsort(cell, kind="stable")[np.count_nonzero(cell < 0) :]
    values, units = column(long, "value"), column(long, "unit")
    if units.null_count < len(units):
        values = pc.coalesce(
            pc.binary_join_element_wise(values, pc.if_else(pc.equal(units, ""), None, units), " "), values
        )
    is_first = np.diff(cell[order], prepend=-1) > 0
    cells = cell[order][is_first]
    texts = joined(is_first.cumsum() - 1, values.take(order), len(cells))
    wide, bounds = {"raw_id": raw_ids.cast(pa.int32())}, np.searchsorted(cells, np.arange(len(columns) + 1) * count)
    for name, start, end in zip(columns, bounds[:-1], bounds[1:], strict=True):
        slots = np.full(count, -1)
        slots[cells[start:end] % count] = np.arange(start, end)
        wide[name] = pick(texts, slots) if end > start else empty
    return pa.table(wide)
