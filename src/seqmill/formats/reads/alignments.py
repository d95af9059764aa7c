"""BAM files, read in splits; and SAM, CRAM and pipes, which htslib turns into a stream of BAM for the same decoder."""

import itertools
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.formats import bgzf, htslib, storage
from seqmill.formats.bam import reader
from seqmill.formats.bgzf import CorruptError, Position
from seqmill.formats.reads.chunk import Chunk, PackedChunk
from seqmill.formats.reads.input import UNKNOWN_SIZE, Input, Piece
from seqmill.formats.reads.selection import Selection
from seqmill.formats.sam.header import Header

SAMPLED_BLOCKS = 8


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except CorruptError as error:
        raise InputError(path, error.cause, error.place) from None


class BamInput(Input):
    def __init__(self, path: str) -> None:
        self.path = path
        with storage.open_input(path) as file, _blaming(path):
            if file.read_at(len(bgzf.MAGIC), 0) != bgzf.MAGIC:
                raise InputError(path, "is not a BAM file" if file.size() else "is empty")
            self._end = Position(max(file.size() - len(bgzf.END_OF_FILE), 0), 0)
            if file.read_at(len(bgzf.END_OF_FILE), self._end.block) != bgzf.END_OF_FILE:
                raise InputError(path, "has no end-of-file block: it is truncated, or still being written")
            file.seek(0)
            blocks = bgzf.blocks(file)
            self.header, self._start, _ = reader.read_header(blocks)
            sample = list(itertools.islice(blocks, SAMPLED_BLOCKS))
        inflated = sum(len(block.data) for block in sample[:-1])
        self._ratio = max(inflated / (sample[-1].offset - sample[0].offset), 1) if inflated else 4
        self.estimated_bytes = int(self._end.block * self._ratio)

    def pieces(self, split_bytes: int, batch_bytes: int, selection: Selection) -> Iterator[Piece]:
        with storage.open_input(self.path) as file, _blaming(self.path):
            spacing = max(int(split_bytes / self._ratio), 1)
            cuts = reader.cut_points(file, self._start, self._end, spacing, len(self.header.contigs))
        for start, end in itertools.pairwise(cuts):
            yield partial(_read_split, self.path, self.header, start, end, batch_bytes)


def _read_split(path: str, header: Header, start: Position, end: Position, batch_bytes: int) -> Iterator[Chunk]:
    with storage.open_input(path) as file, _blaming(path):
        for records in reader.record_batches(bgzf.between(file, start, end), len(header.contigs), batch_bytes):
            yield PackedChunk(records, header)


class HtslibInput(Input):
    def __init__(self, path: str, reference: StrPath | None, threads: int) -> None:
        self.path = path
        growth = 8 if storage.has_extension(path, ".cram") else 4 if storage.has_extension(path, ".gz") else 1
        self.estimated_bytes = UNKNOWN_SIZE if storage.is_pipe(path) else storage.info(path).size * growth
        self._stream = self._read(reference, threads)
        self.header = next(self._stream)

    def _read(self, reference: StrPath | None, threads: int) -> Iterator[Any]:
        """Yields the header; then, sent the size of a batch, the records."""
        command = ["samtools", "view", "--no-PG", "-u", "-o", htslib.STDOUT, *(["-T", reference] if reference else [])]
        # With threads htslib decodes CRAM faster, but does not say on which line of SAM it failed.
        command += ["-@", str(threads - 1)] if storage.has_extension(self.path, ".cram") else []
        cause = None
        with htslib.running([*command, "--", self.path], self.path, stdout=subprocess.PIPE) as process:
            try:
                blocks = bgzf.blocks(cast(BinaryIO, process.stdout))
                header, _, rest = reader.read_header(blocks)
                batch_bytes = yield header
                yield
                yield from reader.record_batches(itertools.chain([rest], blocks), len(header.contigs), batch_bytes)
            except CorruptError as error:
                cause = error.cause
                if process.stdout and process.stdout.read(1):  # otherwise htslib has ended, and may know better
                    raise InputError(self.path, cause) from None
        if cause:
            raise InputError(self.path, cause)

    def pieces(self, split_bytes: int, batch_bytes: int, selection: Selection) -> Iterator[Piece]:
        self._stream.send(batch_bytes)  # type: ignore[attr-defined]
        for records in self._stream:
            yield partial(iter, [PackedChunk(records, self.header)])
