"""`--where`: an SQL condition, evaluated by DuckDB on one batch at a time."""

import re
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import numbers
from seqmill.errors import SeqmillError

_own = threading.local()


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


def connection() -> Any:
    """This thread's own."""
    import duckdb

    if not hasattr(_own, "connection"):
        _own.connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return _own.connection


def matches(condition: str, batch: pa.RecordBatch) -> np.ndarray:
    import duckdb

    try:
        kept = connection().from_arrow(_Stream(batch)).project(f"({condition}\n)::BOOLEAN")
        column = pa.RecordBatchReader.from_stream(kept).read_all().column(0).combine_chunks()
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise SeqmillError(f"--where {condition}: {str(error).splitlines()[0]}") from None
    if len(column) != batch.num_rows:
        raise SeqmillError(f"--where {condition}: this is not a condition on single rows")
    return numbers(column)
