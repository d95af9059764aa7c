"""Mate fields put right: in pairs of which a read has moved, and in those whose mate positions were wrong already."""

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import pack, unpack, wrap
from seqmill.formats.bam import record
from seqmill.formats.bam.decode import cigars, reference_spans
from seqmill.formats.bam.edit import edited
from seqmill.formats.bam.record import Records
from seqmill.formats.bam.tags import has_tag
from seqmill.formats.sam import flags
from seqmill.formats.sam.header import Header
from seqmill.reads.preprocess.held import Reads
from seqmill.reads.preprocess.rows import first_equal, name_keys, read_group_numbers

PLACE_FIELDS = {
    "contig": record.CONTIG,
    "start": record.START,
    "mate_contig": record.MATE_CONTIG,
    "mate_start": record.MATE_START,
}
MATE = np.dtype(
    [
        ("name", "u8", 2),
        ("ordinal", "i8"),
        *((name, "i4") for name in PLACE_FIELDS),
        ("end", "i4"),
        ("flags", "u2"),
        ("mapq", "u2"),
    ]
)
FIX = np.dtype(
    [
        ("ordinal", "i8"),
        ("start", "i4"),
        ("mate_start", "i4"),
        ("insert_size", "i4"),
        ("mate_mapq", "i2"),
        ("has_size", "i2"),
    ]
)


def of_pairs(reads: Reads) -> Reads:
    bits = reads.records.field(record.FLAGS, np.uint16)
    return reads.take((bits & flags.PAIRED != 0) & ((bits & flags.FIRST != 0) != (bits & flags.SECOND != 0)))


def describe(reads: Reads, header: Header) -> np.ndarray:
    records, rows = reads.records, np.empty(reads.records.rows, MATE)
    rows["name"], rows["ordinal"] = name_keys(records, read_group_numbers(records, header)), reads.ordinals
    for name, offset in PLACE_FIELDS.items():
        rows[name] = records.field(offset, np.int32)
    rows["end"] = rows["start"] + reference_spans(records)
    rows["flags"], rows["mapq"] = records.field(record.FLAGS, np.uint16), records.field(record.MAPQ, np.uint8)
    return rows


def with_cigars(rows: np.ndarray, records: Records) -> pa.RecordBatch:
    """For reads that have moved."""
    return pack(rows).append_column("cigar", cigars(records))


def fixes(before: np.ndarray, moves: pa.RecordBatch | None) -> pa.RecordBatch:
    """FIX rows, with the mate's CIGAR where that is new, from all the records of some names."""
    moved = unpack(moves, MATE)
    move_of = first_equal(np.append(moved["ordinal"], before["ordinal"]))[len(moved) :]
    has_moved, reads = move_of < len(moved), before.copy()
    reads[has_moved] = moved[move_of[has_moved]]
    names, bits = first_equal(*reads["name"].T), reads["flags"]
    side, is_primary = (bits & flags.SECOND != 0).astype(np.int64), bits & flags.NOT_PRIMARY == 0
    is_mapped, primaries = bits & flags.UNMAPPED == 0, np.full((len(reads), 2), -1)
    by_ordinal = np.flatnonzero(is_primary)[np.argsort(reads["ordinal"][is_primary], kind="stable")]
    primaries[names[by_ordinal], side[by_ordinal]] = by_ordinal
    mate = primaries[names, 1 - side]
    meets = (mate >= 0) & (reads["mate_contig"] == reads["contig"][mate])
    shares_contig = reads["contig"] == reads["contig"][mate]
    is_wrong = meets & is_mapped & is_mapped[mate] & (reads["mate_start"] != reads["start"][mate])
    stale = np.zeros(len(reads), bool)
    stale[names[is_primary & (has_moved | is_wrong)]] = True

    has_size = is_primary & is_mapped & is_mapped[mate] & shares_contig
    follows = meets & ~is_mapped & has_moved[mate] & shares_contig  # as it is placed by its mate
    starts = np.where(follows, reads["start"][mate], reads["start"])
    rows = np.flatnonzero(meets & stale[names])
    mate, five_primes = mate[rows], np.where(bits & flags.REVERSE, reads["end"] - 1, reads["start"])
    distances = five_primes[mate] - five_primes[rows]
    fixed = np.empty(len(rows), FIX)
    fixed["ordinal"], fixed["start"], fixed["mate_start"] = reads["ordinal"][rows], starts[rows], starts[mate]
    fixed["insert_size"] = distances + np.where(distances == 0, 1 - 2 * side[rows], np.sign(distances))
    fixed["has_size"] = has_size[rows]
    fixed["mate_mapq"] = np.where(is_mapped[mate], reads["mapq"][mate].astype(np.int16), -1)
    new_cigars = pa.nulls(1, pa.string()) if moves is None else moves["cigar"]
    return pack(fixed).append_column("cigar", new_cigars.take(wrap(move_of[mate], has_moved[mate])))


def fixed(records: Records, fixes: pa.RecordBatch) -> Records:
    """MC is renewed where a record has it; MQ is always set, as GATK does."""
    rows, records = unpack(fixes, FIX), edited(records)
    sizes = np.where(rows["has_size"], rows["insert_size"], records.field(record.INSERT_SIZE, np.int32))
    records.set_field(record.START, rows["start"])
    records.set_field(record.MATE_START, rows["mate_start"])
    records.set_field(record.INSERT_SIZE, sizes)
    mate_cigars = fixes["cigar"].take(wrap(np.arange(len(rows)), has_tag(records, "MC")))
    return edited(records, {"MC": mate_cigars, "MQ": wrap(rows["mate_mapq"], rows["mate_mapq"] >= 0)})
