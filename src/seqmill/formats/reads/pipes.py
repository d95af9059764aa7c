"""A pipe has no name to tell its format, so its first bytes are read, and then given again to the right reader."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.formats import bgzf, storage
from seqmill.formats.reads.input import Input
from seqmill.formats.sam import lint

ENOUGH = 2**12
FASTX = re.compile(rb"(\xef\xbb\xbf)?\s*(>|@(?!(HD|SQ|RG|PG|CO)\t))|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd")


class _Replayed(io.RawIOBase):
    """Unbuffered: a thread that waits in a buffered read holds a lock that the interpreter needs in order to exit."""

    def __init__(self, path: str) -> None:
        self._file = io.FileIO(os.dup(sys.stdin.fileno()) if path == "-" else path)
        self.start = b""
        while len(self.start) < ENOUGH and (more := self._file.read(ENOUGH)):
            self.start += more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.start:
            return self._file.readinto(buffer)
        size = min(len(self.start), len(buffer))
        buffer[:size], self.start = self.start[:size], self.start[size:]
        return size

    def close(self) -> None:
        self._file.close()


def open_pipe(path: str, reference: StrPath | None, threads: int) -> Input:
    pipe = _Replayed(path)
    start = pipe.start
    if not start:
        raise InputError(path, "is empty; did the program that writes into it fail?")
    if start.startswith(b"PAR1"):
        raise InputError(path, "holds Parquet, which cannot be read from a pipe; give the dataset's name")
    if start.startswith(bgzf.MAGIC[:2]):
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, ENOUGH)
    if start.startswith((b"##fileformat=VCF", b"BCF\2")):
        raise InputError(path, "holds variants, not reads; to convert them from a pipe, add --kind variants")
    if FASTX.match(start):
        from seqmill.formats.reads.fastx_input import FastxInput

        return FastxInput(path, io.BufferedReader(pipe))
    from seqmill.formats.reads.alignments import HtslibInput

    return HtslibInput(path, reference, threads, _passed_on(path, pipe.start, pipe))


def open_sam(path: str, reference: StrPath | None, threads: int) -> Input:
    """Plain SAM is piped to htslib too, to be checked on its way."""
    from seqmill.formats.reads.alignments import HtslibInput

    file = storage.open_input(path)
    start = file.read_at(ENOUGH, 0)
    file.seek(0)
    return HtslibInput(path, reference, threads, _passed_on(path, start, file) if lint.is_text(start) else None)


def _passed_on(path: str, start: bytes, file: Any) -> Iterator[bytes]:
    blocks = iter(partial(file.read, 2**18), b"")
    with file:
        yield from lint.checked(path, blocks) if lint.is_text(start) else blocks
