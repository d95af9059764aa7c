"""A result that is computed as it is taken, as a table or as text: what the commands that ask questions return."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqmill.engine.arrays import Texts, numbers, strings, wrap
from seqmill.errors import InputError, SeqmillError
from seqmill.files import StrPath, whole
from seqmill.formats import storage

Text = bytes | memoryview
ESCAPES = {"\t": "\\t", "\n": "\\n", "\r": "\\r"}
OTHER_FORMATS = (".bam", ".cram", ".bcf", ".csv", ".csv.gz", ".json", ".xlsx")


@dataclass(frozen=True)
class Report:
    """The work is done as the result is taken. Take it once, in one of its forms, while the engine is open."""

    schema: pa.Schema
    batches: Callable[[], Iterable[pa.RecordBatch]]
    blocks: Callable[[], Iterable[Text]]  # of text; each may be overwritten by the next
    inputs: Sequence[StrPath]

    @classmethod
    def of_table(
        cls, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]], inputs: Sequence[StrPath]
    ) -> "Report":
        """Whose text is its columns."""
        return cls(schema, batches, lambda: map(tab_separated, batches()), inputs)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def text(self) -> str:
        return b"".join(map(bytes, self.blocks())).decode()

    def titled(self, titles: Sequence[str]) -> "Report":
        """With a first line of text, held back until the input has been found sound."""

        def blocks() -> Iterator[Text]:
            rest = iter(self.blocks())
            first = next(rest, b"")
            yield from (("\t".join(titles) + "\n").encode(), first)
            yield from rest

        return replace(self, blocks=blocks) if titles else self

    def write(self, path: StrPath = "-") -> None:
        """As Parquet if the name says so, else as text. `-` is the standard output."""
        if os.fspath(path) == "-":
            sys.stdout.buffer.writelines(self.blocks())
            sys.stdout.buffer.flush()
            return
        if storage.has_extension(path, *OTHER_FORMATS):
            raise InputError(path, "this result is text or a table, so name it .txt, .tsv, .tsv.gz or .parquet")
        with whole(path, inputs=self.inputs) as draft:
            if storage.has_extension(path, ".parquet"):
                with pq.ParquetWriter(draft, self.schema, compression="zstd", store_schema=False) as writer:
                    for batch in self.batches():
                        writer.write_batch(batch)
            elif storage.has_extension(path, ".gz"):
                from seqmill.formats import bgzf

                with draft.open("wb") as file:
                    file.writelines(block for text in self.blocks() for block in bgzf.compress(text, level=1))
                    file.write(bgzf.END_OF_FILE)
            else:
                with draft.open("wb") as file:
                    file.writelines(self.blocks())


def as_text(column: pa.Array) -> pa.Array:
    """A list's items are joined by commas."""
    import pyarrow.compute as pc

    if pa.types.is_list(column.type):
        items = pc.coalesce(as_text(column.values), strings(["."])[0])
        lists = pa.ListArray.from_arrays(wrap(numbers(column.offsets)), items, mask=column.is_null())
        return pc.binary_join(lists, strings([","])[0])
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        raise SeqmillError(f"text cannot hold a column of type {str(column.type)[:60]}; write .parquet") from None


def tab_separated(batch: pa.RecordBatch) -> Text:
    """Any columns as lines of text; a null is a dot, and a tab or newline in a value is escaped."""
    import pyarrow.compute as pc

    if not batch.num_rows:
        return b""
    tab, newline, nothing = strings(["\t", "\n", ""])

    def joined(columns: Iterable[pa.Array]) -> np.ndarray:
        fields = pc.binary_join_element_wise(*columns, tab, null_handling="replace", null_replacement=".")
        lines = Texts.of(pc.binary_join_element_wise(fields, nothing, newline))
        return lines.data[: lines.offsets[-1]]

    text = joined(columns := [as_text(column) for column in batch.columns])
    if np.count_nonzero(text <= ord("\r")) > batch.num_rows * batch.num_columns:
        for character, escape in ESCAPES.items():
            columns = [pc.replace_substring(column, character, escape) for column in columns]
        text = joined(columns)
    return text.data
