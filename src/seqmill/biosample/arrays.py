"""A few operations on rows that are sorted by a group number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SEPARATOR = "|||"


def joined(groups: np.ndarray, texts: pa.Array, count: int, separator: str = SEPARATOR) -> pa.Array:
    """For each of `count` groups its texts in order, without the empty ones; NULL where none is left."""
    filled = flags(pc.greater(pc.binary_length(texts), 0))
    if not filled.all():
        groups, texts = groups[filled], texts.filter(filled)
    sizes = np.bincount(groups, minlength=count)
    offsets = pa.array(np.concatenate([[0], sizes.cumsum()]), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts, mask=pa.array(sizes == 0)), separator)


def ranks(groups: np.ndarray) -> np.ndarray:
    """Each row's place in its group, from 0."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def flags(condition: pa.Array) -> np.ndarray:
    """A condition as booleans, with NULL as false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def pick(values: pa.Array, at: np.ndarray) -> pa.Array:
    """`values` at these places, and NULL for -1."""
    return values.take(pa.array(at, mask=at < 0))


def column(table: pa.Table, name: str) -> pa.Array:
    return table[name].combine_chunks()
