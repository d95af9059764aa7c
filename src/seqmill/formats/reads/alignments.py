"""BAM files, read in splits; and SAM, CRAM and pipes, which htslib turns into a stream of BAM for the same decoder."""

import itertools
import subprocess
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np

from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.formats import bgzf, htslib, storage
from seqmill.formats.bam import index, reader, record
from seqmill.formats.bgzf import CorruptError, Position
from seqmill.formats.places import Intervals
from seqmill.formats.reads.chunk import Chunk, PackedChunk
from seqmill.formats.reads.input import UNKNOWN_SIZE, Input, Piece
from seqmill.formats.reads.selection import Selection
from seqmill.formats.reference import cram_options
from seqmill.formats.region import UNPLACED
from seqmill.formats.sam.header import Header

SAMPLED_BLOCKS = 8
LEAST_SPLITS = 16
INDEX_LEAD_NS = 10**9
CRAM_END = 2**31 - 1  # htslib passes over a region that ends later
CRAM_FIELDS = {  # htslib's bits for the costly fields, by the columns that need them
    0x1: ("readName",),
    0x200: ("sequence", "qualityScores"),
    0x400: ("qualityScores",),
    0x1E00: ("tags", "tagOrder", "readGroupId"),  # MD and NM may have to be worked out from the bases
}
CHEAP_CRAM_FIELDS, ALL_CRAM_FIELDS = 0x1FE, 0x1FFF

Stretch = tuple[Position, Position]


class BamInput(Input):
    def __init__(self, path: str) -> None:
        self.path = path
        with storage.open_input(path) as file, bgzf.blaming(path):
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
        with storage.open_input(self.path) as file, bgzf.blaming(self.path):
            stretches = self._indexed(file, selection) if selection.regions else None
            if stretches is None:
                stretches = [(self._start, self._end)]
            else:  # a small region is shared among the threads too
                size = sum(end.block - start.block for start, end in stretches) * self._ratio
                split_bytes = min(split_bytes, max(int(size / LEAST_SPLITS), batch_bytes // 2))
            spacing = max(int(split_bytes / self._ratio), 1)
            cuts = [reader.cut_points(file, *stretch, spacing, len(self.header.contigs)) for stretch in stretches]
        share, size = [], 0
        for start, end in itertools.chain.from_iterable(map(itertools.pairwise, cuts)):
            share.append((start, end))
            if (size := size + end.block - start.block + 1) > spacing // 2:
                yield partial(_read_split, self.path, self.header, share, batch_bytes)
                share, size = [], 0
        if share:
            yield partial(_read_split, self.path, self.header, share, batch_bytes)

    def _indexed(self, file: BinaryIO, selection: Selection) -> list[Stretch] | None:
        """The parts of the file that the regions' reads lie in, in order. None without an index to trust."""
        if not (name := index.find_index(self.path, ".csi", ".bai")):
            return None
        try:
            contigs = index.read_index(name)
            unplaced = max([self._start, *(_position(contig.last) for contig in contigs if contig)])
            if len(contigs) > len(self.header.contigs) or not self._only_unplaced_from(file, unplaced):
                raise CorruptError("the index is of another file")
        except CorruptError:
            print(f"seqmill: {name} does not fit {self.path}, so all of that is read; index it again", file=sys.stderr)
            return None
        wanted = [(unplaced, self._end)] if selection.wants_unplaced else []
        for contig, start, end in selection.regions:
            number = self.header.contig_ids.get(contig, len(contigs))
            if number < len(contigs) and (entry := contigs[number]):
                low, high = map(_position, entry.stretch(start, end))
                wanted.append((max(low, self._start), min(high, self._end)))
        stretches: list[Stretch] = []
        for low, high in sorted(stretch for stretch in wanted if stretch[0] < stretch[1]):
            if stretches and low.block <= stretches[-1][1].block:
                stretches[-1] = stretches[-1][0], max(high, stretches[-1][1])
            else:
                stretches.append((low, high))
        return stretches

    def _only_unplaced_from(self, file: BinaryIO, start: Position) -> bool:
        """Whether placed reads end just here, as the index says. File times would not survive a copy."""
        if start >= self._end:
            return start in (self._end, Position(self._end.block + len(bgzf.END_OF_FILE), 0))
        blocks = bgzf.between(file, start, self._end)
        records = next(reader.record_batches(blocks, len(self.header.contigs), bgzf.LARGEST_BLOCK), None)
        return records is None or bool((records.field(record.CONTIG, np.int32) < 0).all())


def _position(virtual_offset: int) -> Position:
    return Position(*divmod(virtual_offset, bgzf.LARGEST_BLOCK))


def _read_split(path: str, header: Header, stretches: list[Stretch], batch_bytes: int) -> Iterator[Chunk]:
    with storage.open_input(path) as file, bgzf.blaming(path):
        blocks = itertools.chain.from_iterable(bgzf.between(file, start, end) for start, end in stretches)
        for records in reader.record_batches(blocks, len(header.contigs), batch_bytes):
            yield PackedChunk(records, header)


class HtslibInput(Input):
    def __init__(self, path: str, reference: StrPath | None, threads: int, data: Iterable[bytes] | None = None) -> None:
        """`data` is the contents, where they pass through our hands."""
        self.path, self._data = path, data
        growth = 8 if storage.has_extension(path, ".cram") else 4 if storage.has_extension(path, ".gz") else 1
        self.estimated_bytes = UNKNOWN_SIZE if storage.is_pipe(path) else storage.info(path).size * growth
        self._read = partial(self._decode, reference, threads)
        self._stream = self._read((), ALL_CRAM_FIELDS)
        self.header = next(self._stream)

    @contextmanager
    def _opened(self) -> Iterator[tuple[str, int | None]]:
        if self._data is None:
            with storage.for_program(self.path) as opened:
                yield opened
        else:
            with storage.fed(self._data) as pipe:
                yield "-", pipe

    def _decode(
        self, reference: StrPath | None, threads: int, regions: Sequence[str], fields: int
    ) -> Generator[Any, Any, None]:
        """Yields the header; then, sent the size of a batch, the records."""
        command = ["samtools", "view", "--no-PG", "-u", "-o", htslib.STDOUT, *cram_options(reference)]
        if storage.has_extension(self.path, ".cram"):
            command += ["-@", str(threads)]  # with threads, htslib would not say on which line of SAM it failed
            # Reads stored without names are named after the file, which htslib may see only as a pipe.
            command += ["--input-fmt-option", f"name_prefix={self.path.partition('?')[0].rpartition('/')[2]}"]
            command += ["--input-fmt-option", f"required_fields={fields}"] if fields != ALL_CRAM_FIELDS else []
        command += ["--use-index"] if regions else []
        cause = None
        with (
            self._opened() as (name, stdin),
            htslib.running([*command, "--", name, *regions], self.path, stdin=stdin, stdout=subprocess.PIPE) as process,
        ):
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
        if self._is_cram_file:  # it can be opened again, for no more than is wanted
            regions = self._regions(selection) if selection.regions and self._has_fresh_index() else None
            fields = CHEAP_CRAM_FIELDS
            for bits, columns in CRAM_FIELDS.items():
                fields |= bits * selection.needs(*columns)
            if regions is not None or fields != ALL_CRAM_FIELDS:
                self._stream.close()
                if regions == []:
                    return
                self._stream = self._read(regions or (), fields)
                next(self._stream)
        self._stream.send(batch_bytes)
        for records in self._stream:
            yield partial(iter, [PackedChunk(records, self.header)])

    @property
    def _is_cram_file(self) -> bool:
        is_stream = self._data is not None or storage.is_pipe(self.path) or storage.is_url(self.path)
        return storage.has_extension(self.path, ".cram") and not is_stream

    def _regions(self, selection: Selection) -> list[str]:
        merged = Intervals.of_regions(selection.regions, self.header).regions(self.header)
        regions = [f"{contig}:{start + 1}-{min(end, CRAM_END)}" for contig, start, end in merged if start < CRAM_END]
        return regions + [UNPLACED] * selection.wants_unplaced

    def _has_fresh_index(self) -> bool:
        """htslib writes a CRAM's index while it writes the file, so that may be a moment older."""
        if not (name := index.find_index(self.path, ".crai")):
            return False
        if (storage.info(self.path).mtime_ns or 0) - (storage.info(name).mtime_ns or 0) < INDEX_LEAD_NS:
            return True
        print(f"seqmill: {name} is older than {self.path}, so all of that is read; index it again", file=sys.stderr)
        return False
