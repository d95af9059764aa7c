"""One or more files of reads, in any format, as a header and splits for an engine."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seqmill.engine import Engine
from seqmill.errors import InputError, SeqmillError
from seqmill.files import StrPath
from seqmill.formats import storage
from seqmill.formats.reads.chunk import Chunk
from seqmill.formats.reads.dataset_input import DatasetInput
from seqmill.formats.reads.input import Input, Piece
from seqmill.formats.reads.selection import Selection
from seqmill.formats.region import parse_region
from seqmill.formats.sam.header import Header
from seqmill.formats.sam.merge import Renames, merge_headers


@dataclass(frozen=True)
class Split:
    """One task's share of the reads. Splits are numbered in the order of the input."""

    number: int
    path: str
    piece: Piece
    header: Header
    renames: Renames
    selection: Selection

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self.piece():
            if chunk.header != self.header:
                from seqmill.formats.reads.translate import translated

                chunk = translated(chunk, self.header, self.renames)
            if (selected := self.selection.apply(chunk)) is not None:
                yield selected

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return (chunk.batch(columns) for chunk in self.chunks())


@dataclass(frozen=True)
class Source:
    """What to read. Nothing is opened until `open`."""

    paths: Sequence[StrPath]
    where: str | None = None
    regions: Sequence[str] = ()
    reference: StrPath | None = None  # to decode CRAM, and for the stages that compare reads with it

    def open(self, engine: Engine) -> "OpenReads":
        return OpenReads(self, engine)


class OpenReads:
    def __init__(self, source: Source, engine: Engine) -> None:
        if not source.paths:
            raise SeqmillError("no input was given")
        self.source, self._engine = source, engine
        self.paths = [os.fspath(path) for path in source.paths]
        self._inputs = [_open(path, source.reference, engine.threads) for path in self.paths]
        self.header, self._renames = merge_headers([file.header for file in self._inputs], self.paths)
        self.regions = [parse_region(region, self.header.contig_ids) for region in source.regions]
        self.estimated_bytes = sum(file.estimated_bytes for file in self._inputs)

    def splits(self, excluded_flags: int = 0, overlap: int | None = None) -> Iterator[Split]:
        """To go through once: the input may be a pipe."""
        selection = Selection(self.source.where, self.regions, excluded_flags)
        sizes = self._engine.split_bytes(self.estimated_bytes), self._engine.batch_bytes
        files = zip(self._inputs, self._renames, strict=True)
        pieces = ((file.path, piece, renames) for file, renames in files for piece in file.pieces(*sizes, selection))
        for number, (path, piece, renames) in enumerate(pieces):
            yield Split(number, path, piece, self.header, renames, selection)


def _open(path: str, reference: StrPath | None, threads: int) -> Input:
    is_pipe = storage.is_pipe(path)
    if not is_pipe and (not storage.info(path).is_file or storage.has_extension(path, ".parquet")):
        return DatasetInput(path)
    from seqmill.formats.reads.alignments import BamInput, HtslibInput

    if is_pipe or storage.has_extension(path, ".sam", ".sam.gz", ".cram"):
        return HtslibInput(path, reference, threads)
    if storage.has_extension(path, ".bam", ".ubam"):
        return BamInput(path)
    raise InputError(path, "is not named like a file of reads: .bam, .sam, .sam.gz, .cram or .parquet")
