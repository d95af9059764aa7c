"""CRAM in splits, each decoded by an htslib of its own, so that on a cluster no read passes through the driver.

On one machine a single htslib with threads is better: each of several would load the reference.
"""

from collections.abc import Iterator
from functools import partial

from seqmill.files import StrPath
from seqmill.formats import bgzf, cram, storage
from seqmill.formats.reads.alignments import HtslibInput
from seqmill.formats.reads.chunk import Chunk
from seqmill.formats.reads.input import Piece
from seqmill.formats.reads.selection import Selection

BYTES_PER_BASE = 2  # as uncompressed BAM, with qualities, names and tags
READ_BYTES = 2**23


class SplitCramInput(HtslibInput):
    def __init__(self, path: str, reference: StrPath | None) -> None:
        super().__init__(path, reference, threads=1)
        self._reference = reference

    def pieces(self, split_bytes: int, batch_bytes: int, selection: Selection) -> Iterator[Piece]:
        with storage.open_input(self.path) as file, bgzf.blaming(self.path):
            if selection.regions or file.read_at(len(cram.MAGIC), 0) != cram.MAGIC:
                yield from super().pieces(split_bytes, batch_bytes, selection)
                return
            self._stream.close()
            header, *body, last = cram.containers(file)
        start, size = header.end, 0
        for container in body:
            size += BYTES_PER_BASE * container.bases + container.end - container.start
            if size >= split_bytes or container is body[-1]:
                stretches = [(0, header.end), (start, container.end), (last.start, last.end)]
                yield partial(_read_split, self.path, self._reference, stretches, batch_bytes)
                start, size = container.end, 0


def _read_split(
    path: str, reference: StrPath | None, stretches: list[tuple[int, int]], batch_bytes: int
) -> Iterator[Chunk]:
    for piece in HtslibInput(path, reference, 1, _contents(path, stretches)).pieces(0, batch_bytes, Selection()):
        yield from piece()


def _contents(path: str, stretches: list[tuple[int, int]]) -> Iterator[bytes]:
    with storage.open_input(path) as file:
        for start, end in stretches:
            for at in range(start, end, READ_BYTES):
                yield file.read_at(min(READ_BYTES, end - at), at)
