"""Where a CRAM 3 file's containers lie. htslib can decode any run of them, given the file's first and last."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from seqmill.formats.bgzf import CorruptError

MAGIC = b"CRAM\3"
DEFINITION_BYTES = 26  # the magic, the version and a name
END_OF_FILE_START = int.from_bytes(b"EOF")  # the position that marks the last container
_USUAL_HEADER_BYTES, _LARGEST_HEADER_BYTES = 2**8, 2**20
_ITF8, _LTF8 = 4, 8  # the most bytes that follow a number's first


class Container(NamedTuple):
    start: int
    end: int
    bases: int
    is_end_of_file: bool


def containers(file: pa.NativeFile) -> Iterator[Container]:
    """From their headers alone. The first holds the SAM header."""
    at, size, container = DEFINITION_BYTES, file.size(), None
    while at < size:
        container = _parsed(file.read_at(_USUAL_HEADER_BYTES, at), at)
        container = container or _parsed(file.read_at(_LARGEST_HEADER_BYTES, at), at)
        if not container or container.end > size:
            raise CorruptError("no whole CRAM container starts here; the file is corrupt or cut off", f"byte {at}")
        yield container
        at = container.end
    if not (container and container.is_end_of_file):
        raise CorruptError("has no end-of-file container: it is truncated, or still being written")


def _parsed(header: bytes, start: int) -> Container | None:
    at = 4  # after the length of the container's blocks

    def number(most: int = _ITF8) -> int:
        """The leading ones of its first byte count the bytes that follow."""
        nonlocal at
        more = min(8 - (header[at] ^ 0xFF).bit_length(), most)
        value = int.from_bytes(header[at : at + 1 + more])
        at += 1 + more
        if more == most == _ITF8:  # only half of the first byte and of the last count
            return (value >> 8 << 4 | value & 0xF) % 2**32
        return value % 2 ** (7 * (1 + more) + (more == _LTF8))

    try:
        _contig, position, _span, records = (number() for _ in range(4))
        _first_record, bases, _blocks = number(_LTF8), number(_LTF8), number()
        for _slice in range(number()):
            number()
    except IndexError:
        return None
    if header[at : at + 4] != zlib.crc32(header[:at]).to_bytes(4, "little"):
        return None
    end = start + at + 4 + int.from_bytes(header[:4], "little")
    return Container(start, end, bases, position == END_OF_FILE_START and not records)
