"""FASTA records as text, a block at a time. They reach the search programs as written, but for their line ends."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from xopen import xopen

from seqmill.errors import InputError
from seqmill.files import StrPath, whole

STANDARD_STREAM = "-"
_BLOCK = 1 << 20
_NOT_RESIDUES = str.maketrans("", "", " \t\n0123456789")


class Record(NamedTuple):
    title: str  # the header line without its ">"
    lines: str  # the rest, without the last line end

    @property
    def name(self) -> str:
        return (self.title.split(maxsplit=1) or [""])[0]

    @property
    def description(self) -> str:
        return self.title.strip()[len(self.name) :].lstrip()

    @property
    def sequence(self) -> str:
        return self.lines.translate(_NOT_RESIDUES)

    def __bytes__(self) -> bytes:
        return encoded(f">{self.title}\n{self.lines}\n" if self.lines else f">{self.title}\n")


def encoded(text: str) -> bytes:
    """The bytes that `text` was read from, UTF-8 or not."""
    return text.encode(errors="surrogateescape")


def printable(text: str) -> str:
    return encoded(text).decode(errors="replace")


def shown(path: StrPath) -> StrPath:
    return "standard input" if path == STANDARD_STREAM else path


def place(number: int, record: Record) -> str:
    return f"record {number} ({printable(record.name)})" if record.name else f"record {number}"


def read(path: StrPath) -> Iterator[Record]:
    """The records of a plain or compressed file, or of standard input for `-`."""
    source = sys.stdin.buffer if path == STANDARD_STREAM else path
    try:
        with xopen(source, "rt", encoding="utf-8-sig", errors="surrogateescape", threads=0) as text:
            if _find_first_record(text, shown(path)):
                for entry in _entries(text):
                    title, _, lines = entry.partition("\n")
                    yield Record(title, lines.rstrip())
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(shown(path), getattr(error, "strerror", None) or f"cannot be unpacked: {error}") from error


def write(records: Iterable[Record], path: StrPath) -> None:
    with whole(path) as new, new.open("wb") as out:
        out.writelines(map(bytes, records))


def _find_first_record(text: TextIO, path: StrPath) -> bool:
    """Read past blank and comment lines and the first ">". False at the end of a file with no record."""
    number = 1
    while (start := text.read(1)) not in (">", ""):
        if start in "#;":
            start += text.readline()
        elif not start.isspace():
            found = printable(start + text.readline(30)).rstrip()
            raise InputError(path, f"this is not FASTA: a header starts with '>', not {found!r}", f"line {number}")
        number += start.endswith("\n")
    return bool(start)


def _entries(text: TextIO) -> Iterator[str]:
    unfinished: list[str] = []
    while block := text.read(_BLOCK):
        while block.endswith("\n") and (following := text.read(1)):  # never part "\n" from a ">"
            block += following
        first, *others = block.split("\n>")
        unfinished.append(first)
        for entry in others:
            yield "".join(unfinished)
            unfinished = [entry]
    yield "".join(unfinished)
