"""Finds the records in FASTQ or FASTA text. It looks only at names and line ends, since it runs in one thread."""

from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqmill.jit import inline, kernel

# Places in the text. The bases of FASTA include its line ends. `mate` is 1, 2, or 0 for neither.
FIELDS = ("start", "name_end", "comment", "comment_end", "bases", "bases_end", "qualities", "end", "mate")
RECORD = np.dtype([(name, np.int32) for name in FIELDS])
NUL, TAB, NEWLINE, RETURN, SPACE, AT, PLUS, GREATER, SLASH, ONE, TWO = b"\0\t\n\r @+>/12"


class Fault(IntEnum):
    NONE = 0
    NO_NAME = 1
    CONTROL = 2
    NO_PLUS = 3
    LENGTHS = 4


CAUSES = {
    Fault.NO_NAME: "a read should start here, with @ and its name",
    Fault.CONTROL: "the name line holds a NUL or a carriage return; lines must end in LF or CRLF",
    Fault.NO_PLUS: "this line should start with +; each read takes four lines, with its bases on one",
    Fault.LENGTHS: "the qualities and the bases differ in length; the file may be cut off",
}


@intrinsic
def find(_: Any, data: Any, byte: Any, start: Any, end: Any) -> Any:
    """The first place of `byte` from `start` on, or `end`. The C library's memchr is many times faster than a loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, (wanted, first, stop) = context.make_array(data)(context, builder, arguments[0]), arguments[1:]
        first = builder.select(builder.icmp_signed("<", first, stop), first, stop)
        if context.enable_boundscheck:
            for place in (first, stop):
                cgutils.do_boundscheck(context, builder, place, builder.add(array.nitems, stop.type(1)))
        kind = ir.FunctionType(array.data.type, [array.data.type, wanted.type, stop.type])
        memchr = cgutils.get_or_insert_function(builder.module, kind, "memchr")
        found = builder.call(memchr, [builder.gep(array.data, [first]), wanted, builder.sub(stop, first)])
        place = builder.sub(builder.ptrtoint(found, stop.type), builder.ptrtoint(array.data, stop.type))
        return builder.select(cgutils.is_null(builder, found), stop, place)

    return types.intp(data, types.int32, types.intp, types.intp), generate


@inline
def trimmed(data: np.ndarray, start: int, end: int) -> int:
    """Where a line ends without its trailing white space."""
    while end > start and (data[end - 1] == RETURN or data[end - 1] == SPACE or data[end - 1] == TAB):
        end -= 1
    return end


@inline
def _skip_blank(data: np.ndarray, at: int) -> int:
    while at < len(data) and (data[at] == NEWLINE or trimmed(data, at, at + 1) == at):
        at += 1
    return at


@inline
def _read_name(data: np.ndarray, start: int, line_end: int, record: Any) -> bool:
    """A name that ends in /1 or /2 is a mate's, as in htslib."""
    end = trimmed(data, start, line_end)
    name_end = find(data, TAB, start, find(data, SPACE, start, end))
    record.start, record.comment_end = start, end
    record.comment = name_end + (name_end < end and data[name_end] == SPACE)
    numbered = name_end - start > 3 and data[name_end - 2] == SLASH and ONE <= data[name_end - 1] <= TWO
    record.mate = data[name_end - 1] - ONE + 1 if numbered else 0
    record.name_end = name_end - 2 * numbered
    return find(data, RETURN, start, end) == end and find(data, NUL, start, end) == end


@kernel
def scan_fastq(data: np.ndarray, records: np.ndarray) -> tuple[int, int, Fault]:
    """Fill in the whole records. Returns how many, and where the rest of the text or a fault starts."""
    at, size = _skip_blank(data, 0), len(data)
    for count in range(len(records)):
        if at == size:
            return count, at, Fault.NONE
        if data[at] != AT:
            return count, at, Fault.NO_NAME
        bases = find(data, NEWLINE, at, size) + 1
        plus = find(data, NEWLINE, bases, size) + 1
        qualities = find(data, NEWLINE, plus, size) + 1
        end, record = find(data, NEWLINE, qualities, size), records[count]
        if bases <= size and not _read_name(data, at, bases - 1, record):
            return count, at, Fault.CONTROL
        if end == size:
            return count, at, Fault.NONE
        if data[plus] != PLUS:
            return count, plus, Fault.NO_PLUS
        record.bases, record.bases_end = bases, trimmed(data, bases, plus - 1)
        record.qualities, record.end = qualities, end + 1
        if trimmed(data, qualities, end) - qualities != record.bases_end - bases:
            return count, qualities, Fault.LENGTHS
        at = _skip_blank(data, end + 1)
    return len(records), at, Fault.NONE


@kernel
def scan_fasta(data: np.ndarray, records: np.ndarray) -> tuple[int, int, Fault]:
    """Likewise. Nothing marks a record's end, so one that reaches the end of the text may not be whole."""
    at, size = _skip_blank(data, 0), len(data)
    for count in range(len(records)):
        bases, record = find(data, NEWLINE, at, size) + 1, records[count]
        if bases > size:
            return count, at, Fault.NONE
        if not _read_name(data, at, bases - 1, record):
            return count, at, Fault.CONTROL
        at = find(data, GREATER, bases, size)
        while at < size and data[at - 1] != NEWLINE:
            at = find(data, GREATER, at + 1, size)
        record.bases = bases
        record.bases_end = record.qualities = record.end = at
    return len(records), at, Fault.NONE


@inline
def _same_name(data: np.ndarray, record: Any, other_data: np.ndarray, other: Any) -> bool:
    size = record.name_end - record.start
    if other.name_end - other.start != size:
        return False
    while size > 1 and data[record.start + size - 1] == other_data[other.start + size - 1]:  # names differ at the end
        size -= 1
    return size == 1


@kernel
def pair_neighbours(data: np.ndarray, records: np.ndarray) -> None:
    """Two reads in a row with one name are mates."""
    for index in range(len(records) - 1):
        first, second = records[index], records[index + 1]
        if first.mate == 0 and second.mate == 0 and _same_name(data, first, data, second):
            first.mate, second.mate = 1, 2


@kernel
def pair_files(data: np.ndarray, records: np.ndarray, other_data: np.ndarray, others: np.ndarray) -> int:
    """Returns how many pairs have one name before any has two."""
    for index in range(len(records)):
        if not _same_name(data, records[index], other_data, others[index]):
            return index
        records[index].mate, others[index].mate = 1, 2
    return len(records)


@kernel
def count_lines(data: np.ndarray) -> int:
    lines = np.int32(0)
    for at in range(len(data)):
        lines = np.int32(lines + (data[at] == NEWLINE))
    return lines  # type: ignore[return-value]
