"""Counting one tile."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.engine import Bucket, Packet, Partition
from seqmill.engine.arrays import Texts, allocate, numbers
from seqmill.errors import InputError, SeqmillError
from seqmill.files import scratch
from seqmill.formats.bam import record
from seqmill.formats.places import Intervals, contig_of, position_of, spread
from seqmill.formats.reference import Reference, Stretches
from seqmill.jit import inline, kernel, load
from seqmill.reads.stats.alignments import PHRED_OFFSET, Alignments, among, operation
from seqmill.reads.stats.names import name_buckets
from seqmill.reads.stats.pileup.overlaps import LOOKAHEAD, adjusted
from seqmill.reads.stats.pileup.routing import CHANNEL, joined

COUNTS = ("A", "C", "G", "T", "N", "Deleted", "Skipped", "Insertions", "Deletions", "Mismatches")
OTHER, DELETED, SKIPPED, INSERTIONS, DELETIONS, MISMATCHES = range(4, 10)
WIDTH = len(COUNTS)
AS_REFERENCE = MISMATCHES  # where bases written as = wait until the reference is known
COUNT_OF = np.full(256, OTHER, np.uint8)  # by letter
COUNT_OF[list(b"ACGTacgt=")] = [*range(4), *range(4), AS_REFERENCE]
NO_READ = np.iinfo(np.int64).max
MOST_CELLS = 2**22  # positions times samples; only reads that reach far past a contig's end come near it
MOST_GROUPS = 256


class Piles(NamedTuple):
    places: np.ndarray
    letters: np.ndarray  # of the reference
    counts: np.ndarray  # by position, lane and COUNTS


class _Group(NamedTuple):
    """Reads of a tile, with their mates."""

    batch: pa.RecordBatch
    reads: Alignments

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> "_Group":
        return cls(batch, Alignments.of(numbers(batch["start"]), batch["cigar"]))


class _Evidence(NamedTuple):
    origins: np.ndarray  # a place of read i is at row `place + origins[i]`
    lanes: np.ndarray
    order: np.ndarray
    later: np.ndarray
    bases: Texts
    qualities: Texts
    stored_qualities: Texts


class _Tile(NamedTuple):
    start: int
    end: int
    lanes: int
    min_quality: int
    first_reads: np.ndarray  # by row and sample: the `order` of the first read that starts there
    counts: np.ndarray  # flat


@dataclass(frozen=True)
class Counter:
    tiles: Intervals
    wanted: Intervals | None
    samples: int
    min_base_quality: int
    reference: Reference | None
    room: int  # bytes of reads to hold at once
    large: dict[int, int]  # the sizes of the buckets that pass it
    tmp_dir: Path | None

    def count(self, partition: Partition) -> Iterator[Piles]:
        for bucket in partition.buckets:
            tile = self.tiles.take(slice(bucket.number, bucket.number + 1))
            if len((shown := tile if self.wanted is None else self.wanted & tile).starts):
                with self._groups(bucket) as groups:
                    piles = self._count(groups, int(tile.starts[0]), int(tile.ends[0]), shown)
                if len(piles.places):
                    yield piles

    @contextmanager
    def _groups(self, bucket: Bucket) -> Iterator[Callable[[], Iterable[_Group]]]:
        """To go through several times. A tile too deep for memory is parted on disk, mates together."""
        if bucket.number not in self.large:
            group = _Group.of(bucket.whole(CHANNEL))
            yield lambda: [group]
            return
        count = min(self.large[bucket.number] // self.room + 1, MOST_GROUPS)
        with scratch(self.tmp_dir) as folder:
            paths, turns = [f"{folder}/{part}" for part in range(count)], itertools.cycle(range(count))
            writers: list[pa.RecordBatchStreamWriter] = []
            with ExitStack() as stack:
                for batch in joined(bucket.batches(CHANNEL), self.room):
                    writers = writers or [stack.enter_context(pa.ipc.new_stream(path, batch.schema)) for path in paths]
                    if "readName" in batch.schema.names:
                        packet = Packet.scattered(CHANNEL, name_buckets(batch["readName"], count), batch)
                    else:
                        packet = Packet.to(CHANNEL, next(turns), batch)
                    for part, rows in packet.slices():
                        writers[part].write_batch(rows)
            yield lambda: (_Group.of(batch) for path in paths for batch in _read_whole(path))

    def _count(self, groups: Callable[[], Iterable[_Group]], start: int, end: int, shown: Intervals) -> Piles:
        def spans(group: _Group) -> Intervals:
            return Intervals(np.maximum(group.reads.starts, start), np.minimum(group.reads.ends, end + LOOKAHEAD))

        cover = Intervals(*np.concatenate([spans(group).merged() for group in groups()], axis=1)).merged()
        sizes = cover.ends - cover.starts
        rows, origins = int(sizes.sum()), np.cumsum(sizes) - cover.ends
        if rows * self.samples > MOST_CELLS + 4 * LOOKAHEAD * self.samples:
            raise SeqmillError("reads reach far past the end of their contig; is the header's length wrong?")

        def origins_of(group: _Group) -> np.ndarray:
            return origins[np.searchsorted(cover.ends, group.reads.starts, side="right")]

        first_reads, counts = allocate(rows * self.samples, np.int64), allocate(rows * self.samples * 2 * WIDTH, "i4")
        first_reads[:], counts[:] = NO_READ, 0
        for group in groups():
            here, (batch, reads) = group.reads.starts >= start, group
            cells = (reads.starts + origins_of(group)) * self.samples + numbers(batch["lane"]) // 2
            np.minimum.at(first_reads, cells[here], numbers(batch["order"])[here])
        tile = _Tile(start, end, 2 * self.samples, self.min_base_quality + PHRED_OFFSET, first_reads, counts)
        for group in groups():
            batch, reads = group
            bases, stored = Texts.of(batch["sequence"]), Texts.of(batch["qualities"])
            qualities, later = adjusted(batch, reads, bases, stored)
            lanes, order = numbers(batch["lane"]), numbers(batch["order"])
            _add_reads(reads, _Evidence(origins_of(group), lanes, order, later, bases, qualities, stored), tile)
        shown &= cover
        return self._piles(shown, origins[cover.meeting(shown)[0]], counts.reshape(rows, tile.lanes, WIDTH))

    def _piles(self, shown: Intervals, origins: np.ndarray, counts: np.ndarray) -> Piles:
        sizes, letters = shown.ends - shown.starts, np.full((shown.ends - shown.starts).sum(), ord("N"), np.uint8)
        counts = _parts(counts, shown.starts + origins, sizes)
        if self.reference and len(letters):
            starts = position_of(shown.starts)
            stretches = Stretches.covering(contig_of(shown.starts), starts, starts + sizes)
            try:
                letters = _parts(self.reference.fetch(stretches), starts + stretches.origins, sizes).copy()
            except KeyError as error:
                raise InputError(self.reference.path, f"{error.args[0]}, though reads lie on it") from None
        seen = _compare(letters, counts)
        return Piles(spread(shown.starts, sizes), letters, counts.astype(np.uint8 if seen < 256 else np.int32))


def _parts(values: np.ndarray, firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """End to end; without a copy if they lie so already."""
    if len(firsts) and firsts[-1] + sizes[-1] - firsts[0] == sizes.sum():
        return values[firsts[0] : firsts[-1] + sizes[-1]]
    return values.take(spread(firsts, sizes), axis=0)


def _read_whole(path: str) -> list[pa.RecordBatch]:
    with pa.OSFile(path) as file:
        return pa.ipc.open_stream(file).read_all().combine_chunks().to_batches()


@kernel
def _compare(letters: np.ndarray, counts: np.ndarray) -> int:
    """Fill in the mismatches. Returns a number as wide as the largest count."""
    seen = 0
    for row, letter in enumerate(letters):
        expected = np.uint64(min(COUNT_OF[letter], OTHER))
        for lane in range(counts.shape[1]):
            pile, bases = counts[row, lane], 0
            for index in range(DELETED):
                bases += pile[index]
            seen |= bases + pile[AS_REFERENCE] | pile[DELETED] | pile[SKIPPED] | pile[INSERTIONS] | pile[DELETIONS]
            matches = pile[expected]
            pile[expected], pile[MISMATCHES] = matches + pile[AS_REFERENCE], bases - matches
    return seen


@inline
def _gap_passes(reads: Alignments, evidence: _Evidence, tile: _Tile, row: int, place: int, base: int) -> bool:
    """A deletion or skip has the quality of the base after it, as htslib has that when it shows this place."""
    if base >= reads.lengths[row]:
        return tile.min_quality <= PHRED_OFFSET
    qualities, mate = evidence.qualities, evidence.later[row]
    if mate >= 0 and place < reads.starts[mate]:
        has_been_read = reads.starts[mate] - place <= LOOKAHEAD
        for between in range(place + 1, reads.starts[mate] + 1 if has_been_read else place):
            first = tile.first_reads[((between + evidence.origins[row]) * tile.lanes + evidence.lanes[row]) // 2]
            has_been_read &= first == (evidence.order[mate] if between == reads.starts[mate] else NO_READ)
        qualities = qualities if has_been_read else evidence.stored_qualities
    return qualities.data[qualities.offsets[row] + base] >= tile.min_quality


@inline
def _indel_after(reads: Alignments, row: int, index: int) -> tuple[bool, bool]:
    """Whether an insertion, and whether a deletion, follows this operation."""
    inserts, padded = False, False
    for following in range(index + 1, reads.offsets[row + 1]):
        kind = operation(reads, following)[0]
        if kind not in (record.INSERTION, record.PADDING):
            continues = operation(reads, index)[0] == record.DELETION
            return inserts, kind == record.DELETION and (inserts or not (padded or continues))
        inserts, padded = inserts or kind == record.INSERTION, True
    return inserts, False


@kernel
def _add_reads(reads: Alignments, evidence: _Evidence, tile: _Tile) -> None:
    counts, stride = tile.counts, tile.lanes * WIDTH
    for row in range(len(reads.starts)):
        place, base = reads.starts[row], 0
        for index in range(reads.offsets[row], reads.offsets[row + 1]):
            kind, size = operation(reads, index)
            first, end = max(place, tile.start), min(place + size, tile.end)
            if first < end and among(kind, record.REFERENCE_OPS):
                cell, passes = (first + evidence.origins[row]) * stride + evidence.lanes[row] * WIDTH, False
                if among(kind, record.ALIGNED_OPS):
                    letter = evidence.bases.offsets[row] + base + first - place
                    quality = evidence.qualities.offsets[row] + base + first - place
                    for step in range(end - first):
                        passes = load(evidence.qualities.data, quality + step, np.uint8) >= tile.min_quality
                        count = COUNT_OF[load(evidence.bases.data, letter + step, np.uint8)]
                        counts[np.uint64(cell + step * stride + count)] += passes
                else:
                    for step in range(end - first):
                        passes = _gap_passes(reads, evidence, tile, row, first + step, base)
                        counts[cell + step * stride + (DELETED if kind == record.DELETION else SKIPPED)] += passes
                if passes and end == place + size:
                    inserts, deletes = _indel_after(reads, row, index)
                    counts[cell + (end - first - 1) * stride + INSERTIONS] += inserts
                    counts[cell + (end - first - 1) * stride + DELETIONS] += deletes
            place += size * among(kind, record.REFERENCE_OPS)
            base += size * among(kind, record.READ_OPS)
