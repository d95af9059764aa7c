"""A pipe has no name to tell its format, so its first bytes are read, and then given again to the right reader."""

import io
import os
import re
import shutil
import sys
import tempfile
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.formats import bgzf
from seqmill.formats.reads.input import Input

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


@dataclass(frozen=True)
class _Relay:
    """A second pipe, which goes by the name of the first in messages."""

    path: str
    name: str

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.name

    def feed(self, source: _Replayed) -> None:
        with source, suppress(BrokenPipeError, FileNotFoundError), Path(self.path).open("wb") as relay:
            shutil.copyfileobj(source, relay)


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
    if FASTX.match(start):
        from seqmill.formats.reads.fastx_input import FastxInput

        return FastxInput(path, io.BufferedReader(pipe))
    from seqmill.formats.reads.alignments import HtslibInput

    with tempfile.TemporaryDirectory(prefix="seqmill-") as folder:  # needed only until htslib has opened it
        relay = _Relay(f"{folder}/pipe", path)
        os.mkfifo(relay)
        threading.Thread(target=relay.feed, args=[pipe], daemon=True).start()
        alignments = HtslibInput(cast(str, relay), reference, threads)
    alignments.path = path
    return alignments
