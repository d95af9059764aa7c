"""Reads from a dataset, a row group at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqmill.engine.arrays import wrap
from seqmill.formats import dataset
from seqmill.formats.reads import schema, tag_schema
from seqmill.formats.reads.chunk import ArrowChunk, Chunk
from seqmill.formats.reads.input import Input, Piece
from seqmill.formats.reads.selection import Selection
from seqmill.formats.region import UNPLACED, Region
from seqmill.formats.sam.header import Header

KIND = "reads"


class DatasetInput(Input):
    def __init__(self, path: str) -> None:
        self._dataset = dataset.open_dataset(path, KIND)
        self.path, self.header = path, Header(self._dataset.metadata["header"])
        self.estimated_bytes = self._dataset.metadata["bytes"]

    def pieces(self, split_bytes: int, batch_bytes: int, selection: Selection) -> Iterator[Piece]:
        for part in self._dataset.parts:
            yield partial(read_part, self.path, part.name, self.header, selection.regions)


def read_part(folder: str, name: str, header: Header, regions: Sequence[Region] = ()) -> Iterator[Chunk]:
    with dataset.open_part(folder, name, read_dictionary=schema.LABELS) as file:
        for index in range(file.num_row_groups):
            if not regions or _may_overlap(file.metadata.row_group(index), regions):
                yield RowGroupChunk(f"{folder}/{name}", file, index, header)


def _may_overlap(group: pq.RowGroupMetaData, regions: Sequence[Region]) -> bool:
    names, starts, ends = (
        group.column(list(schema.COLUMNS).index(name)).statistics for name in ("referenceName", "start", "end")
    )
    if not (names.has_min_max and starts.has_min_max):
        return any(region.contig == UNPLACED for region in regions)
    low, high, first, last = names.min_raw, names.max_raw, starts.min_raw, max(ends.max_raw, starts.max_raw + 1)
    return any(
        names.null_count if contig == UNPLACED else low <= contig.encode() <= high and first < end and last > start
        for contig, start, end in regions
    )


@dataclass
class RowGroupChunk(Chunk):
    path: str
    file: pq.ParquetFile
    index: int
    header: Header
    rows: np.ndarray | None = None  # those that filters have left

    def batch(self, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        names, tags = schema.projection(columns)
        if tags is not None and "tags" in names:
            stored = (field.name for field in self.file.schema_arrow.field("tags").type)
            names = [
                *(name for name in names if name != "tags"),
                *(f"tags.{name}" for name in stored if tag_schema.is_wanted(name, tags)),
            ]
        with dataset.blaming(self.path):
            table = self.file.read_row_group(self.index, names or ["flags"], use_threads=False)
        batch = table.combine_chunks().to_batches()[0]
        return ArrowChunk(batch if self.rows is None else batch.take(wrap(self.rows)), self.header).batch(columns)

    def filter(self, mask: np.ndarray) -> Chunk:
        return replace(self, rows=np.flatnonzero(mask) if self.rows is None else self.rows[mask])
