"""The search at each target: which single indel explains its reads best, and where they lie on that consensus.

Bases are BAM's 4-bit codes, reads are without their clips, and a score is a sum of the qualities at mismatches.
"""

from typing import NamedTuple

import numpy as np

from seqmill.jit import copy, inline, kernel
from seqmill.reads.preprocess.rows import hash_bytes

LEAST_IMPROVEMENT = 50  # a log odds of 5
OFF_THE_END = 99  # the score of a base that lies past the window
BAD_COLUMN = 0.15  # the share of a column's quality that mismatches
LEFT_OF_CLEANED_COLUMN = 0.25
NO_LIMIT = 2**60
NOT_ADOPTED = -1
IS_ACGT = np.isin(np.arange(16), (1, 2, 4, 8))


class Tried(NamedTuple):
    """Reads that mismatch when laid without gaps; read i is `bases[firsts[i]:][:lengths[i]]`."""

    bases: np.ndarray
    qualities: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray
    offsets: np.ndarray  # of its start in the target's window
    raw_scores: np.ndarray  # laid without gaps
    aligner_scores: np.ndarray  # under its own CIGAR
    counts: np.ndarray  # duplicates move, but have no say
    ungapped: np.ndarray


class Indels(NamedTuple):
    """At `offsets[i]` of its window, `changes[i]` bases from `bases[firsts[i]:]` are gained, or lost if negative."""

    offsets: np.ndarray
    changes: np.ndarray
    firsts: np.ndarray
    bases: np.ndarray


class Windows(NamedTuple):
    """Target t has the reference `bases[firsts[t]:][:sizes[t]]`, and the reads and indels `bounds[t:t + 2]`."""

    bases: np.ndarray
    firsts: np.ndarray
    sizes: np.ndarray
    read_bounds: np.ndarray
    indel_bounds: np.ndarray


class Placements(NamedTuple):
    """A read's new start in its window, its matches before the indel, and its part of the indel: 0 if it stays."""

    offsets: np.ndarray
    leads: np.ndarray
    changes: np.ndarray


class _Scratch(NamedTuple):
    consensus: np.ndarray
    seen: np.ndarray  # hashes of the consensuses tried
    trial: np.ndarray  # for each read, its offset on the consensus being tried
    best: np.ndarray  # and on the best so far
    mismatching: np.ndarray  # quality by column, before and after
    total: np.ndarray


def place(tried: Tried, indels: Indels, windows: Windows) -> Placements:
    reads, size = len(tried.lengths), int(windows.sizes.max(initial=0))
    consensus = np.empty(size + int(indels.changes.max(initial=0)), np.uint8)
    trial, best = np.empty((2, reads), np.int64)
    mismatching, total = np.empty((2, 2, size), np.int64)
    placements = Placements(*np.zeros((3, reads), np.int64))
    seen = np.empty(len(indels.changes), np.uint64)
    _place(tried, indels, windows, _Scratch(consensus, seen, trial, best, mismatching, total), placements)
    return placements


@inline
def ungapped_score(bases: np.ndarray, qualities: np.ndarray, target: np.ndarray, limit: int) -> int:
    """With the read at the start of `target`. Stops once past the limit."""
    score = OFF_THE_END * max(len(bases) - len(target), 0)
    for index in range(min(len(bases), len(target))):
        if bases[index] != target[index] and IS_ACGT[bases[index]] and IS_ACGT[target[index]]:
            score += qualities[index]
            if score > limit:
                break
    return score


@inline
def _build(reference: np.ndarray, indels: Indels, indel: int, consensus: np.ndarray) -> int:
    """Returns its length, or 0 if the indel does not fit in the window or inserts an unknown base."""
    offset, gained, lost = indels.offsets[indel], max(indels.changes[indel], 0), max(-indels.changes[indel], 0)
    if offset < 1 or offset + lost >= len(reference):
        return 0
    for index in range(gained):
        if not IS_ACGT[indels.bases[indels.firsts[indel] + index]]:
            return 0
    copy(consensus, 0, reference, 0, offset)
    copy(consensus, offset, indels.bases, indels.firsts[indel], gained)
    copy(consensus, offset + gained, reference, offset + lost, len(reference) - offset - lost)
    return len(reference) + gained - lost


@inline
def _slide(tried: Tried, read: int, consensus: np.ndarray) -> tuple[int, int]:
    """The read's score, and its offset if it adopts the consensus. Ties go to its own offset, then the leftmost."""
    first, length, own = tried.firsts[read], tried.lengths[read], tried.offsets[read]
    bases, qualities = tried.bases[first : first + length], tried.qualities[first : first + length]
    limit = min(tried.aligner_scores[read], tried.raw_scores[read] - 1)
    best_score, best_offset = tried.raw_scores[read], NOT_ADOPTED
    for step in range(-1, max(own, len(consensus) - length + 1)):
        offset = own if step < 0 else step
        score = ungapped_score(bases, qualities, consensus[offset:], limit)
        if score <= limit:
            best_score, best_offset, limit = score, offset, score - 1
            if score == 0:
                break
    return best_score, best_offset


@inline
def _best_indel(tried: Tried, indels: Indels, windows: Windows, target: int, scratch: _Scratch) -> int:
    """-1 unless one improves enough. Leaves the reads' offsets on its consensus in `scratch.best`."""
    reference = windows.bases[windows.firsts[target] : windows.firsts[target] + windows.sizes[target]]
    first, end = windows.read_bounds[target], windows.read_bounds[target + 1]
    best, distinct, to_beat = -1, 0, 1 - LEAST_IMPROVEMENT
    for read in range(first, end):
        to_beat += tried.raw_scores[read] * tried.counts[read]
    for indel in range(windows.indel_bounds[target], windows.indel_bounds[target + 1]):
        size = _build(reference, indels, indel, scratch.consensus)
        scratch.seen[distinct], earlier = hash_bytes(scratch.consensus, 0, size, 0, 0), 0
        while scratch.seen[earlier] != scratch.seen[distinct]:
            earlier += 1
        if earlier < distinct or not size:
            continue
        distinct, total = distinct + 1, 0
        for read in range(first, end):
            score, scratch.trial[read] = _slide(tried, read, scratch.consensus[:size])
            total += score * tried.counts[read]
            if total >= to_beat:
                break
        if total < to_beat:
            best, to_beat = indel, total
            for read in range(first, end):
                scratch.best[read] = scratch.trial[read]
    return best


@inline
def _left_aligned(longer: np.ndarray, offset: int, length: int) -> int:
    """`longer` is whichever of reference and consensus holds the indel's bases."""
    while offset > 1 and longer[offset - 1] == longer[offset + length - 1]:
        offset -= 1
    return offset


@inline
def _placement(at: int, length: int, offset: int, change: int) -> tuple[int, int, int]:
    """Of a read at `at` on the consensus of the indel at `offset`. One that misses it, or lies within it, stays."""
    gained = max(change, 0)
    if at + length <= offset or at >= offset + gained or (at >= offset and at + length <= offset + gained):
        return 0, 0, 0
    inserted = min(at + length, offset + gained) - max(at, offset)
    return min(at, offset), max(offset - at, 0), inserted if gained else change


@inline
def _tally(
    tried: Tried, read: int, reference: np.ndarray, placement: tuple[int, int, int], side: int, scratch: _Scratch
) -> None:
    start, lead, change = placement
    for index in range(tried.lengths[read]):
        column = start + index - (change if index >= lead else 0)
        if column < len(reference) and not lead <= index < lead + change:
            base, quality = tried.bases[tried.firsts[read] + index], tried.qualities[tried.firsts[read] + index]
            scratch.total[side, column] += quality
            scratch.mismatching[side, column] += quality * (base != reference[column])


@inline
def _cleans_columns(
    tried: Tried, first: int, end: int, reference: np.ndarray, placements: Placements, scratch: _Scratch
) -> bool:
    """Whether fewer columns mismatch afterwards, and mismatches have not just moved. Only ungapped reads count."""
    for column in range(len(reference)):
        for side in range(2):
            scratch.mismatching[side, column] = scratch.total[side, column] = 0
    for read in range(first, end):
        for side in range(2 if tried.ungapped[read] else 0):
            moves = side == 1 and placements.changes[read] != 0
            new = placements.offsets[read], placements.leads[read], placements.changes[read]
            _tally(tried, read, reference, new if moves else (tried.offsets[read], 0, 0), side, scratch)
    bad_before = bad_after = 0
    for column in range(len(reference)):
        before, after = scratch.mismatching[0, column], scratch.mismatching[1, column]
        total_before, total_after = scratch.total[0, column], scratch.total[1, column]
        if before == after:
            continue
        if before > total_before * BAD_COLUMN:
            bad_before += 1
            bad_after += total_after > 0 and after / total_after > before / total_before * LEFT_OF_CLEANED_COLUMN
        else:
            bad_after += after > total_after * BAD_COLUMN
    return bad_before == 0 or bad_after < bad_before


@kernel
def _place(tried: Tried, indels: Indels, windows: Windows, scratch: _Scratch, placements: Placements) -> None:
    for target in range(len(windows.sizes)):
        indel = _best_indel(tried, indels, windows, target, scratch)
        if indel < 0:
            continue
        reference = windows.bases[windows.firsts[target] : windows.firsts[target] + windows.sizes[target]]
        size, change = _build(reference, indels, indel, scratch.consensus), indels.changes[indel]
        offset = _left_aligned(scratch.consensus if change > 0 else reference, indels.offsets[indel], abs(change))
        first, end = windows.read_bounds[target], windows.read_bounds[target + 1]
        for read in range(first, end):
            if 0 <= scratch.best[read] <= size - tried.lengths[read]:
                placement = _placement(scratch.best[read], tried.lengths[read], offset, change)
                placements.offsets[read], placements.leads[read], placements.changes[read] = placement
        if not _cleans_columns(tried, first, end, reference, placements, scratch):
            for read in range(first, end):
                placements.changes[read] = 0
