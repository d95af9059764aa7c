"""`--where`: an SQL condition, evaluated by DuckDB on one batch at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import numbers
from seqmill.errors import SeqmillError
from seqmill.formats import duck

_ADVICE = {
    "Referenced column": "Text goes in 'single quotes', and columns are named like referenceName or mappingQuality.",
    'near "end"': '(A word of SQL; write the column in double quotes, as "end".)',
}

# Not one for each thread: a forked child frees what other threads own, and DuckDB crashes on that.
_idle: list[Any] = []


def columns_named(condition: str, columns: Iterable[str]) -> list[str]:
    """Those that the condition may use. One too many, as for a word in a string, only costs time."""
    words = set(re.findall(r"\w+", condition.lower()))
    return [column for column in columns if column.lower() in words]


class _Stream:
    """Given a pyarrow object itself, DuckDB would import pyarrow's dataset module and pandas."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._table = pa.Table.from_batches([batch])

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)


@contextmanager
def connection() -> Iterator[Any]:
    """One that no other thread is using."""
    try:
        borrowed = _idle.pop()
    except IndexError:
        borrowed = duck.connect(threads=1)
    yield borrowed
    _idle.append(borrowed)


def matches(condition: str, batch: pa.RecordBatch) -> np.ndarray:
    import duckdb

    try:
        with connection() as database:
            kept = database.from_arrow(_Stream(batch)).project(f"({condition}\n)::BOOLEAN")
            column = pa.RecordBatchReader.from_stream(kept).read_all().column(0).combine_chunks()
            del kept  # before another thread has the connection
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        advice = "".join(f" {text}" for sign, text in _ADVICE.items() if sign in cause)
        raise SeqmillError(f"--where {condition}: {cause}{advice}") from None
    if len(column) != batch.num_rows:
        raise SeqmillError(f"--where {condition}: this is not a condition on single rows")
    return numbers(column)
