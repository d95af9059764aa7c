"""What a base's errors are counted by, beside its read group and quality: its context and its cycle."""

from typing import NamedTuple

import numpy as np

from seqmill.formats.bam import record
from seqmill.formats.sam import flags
from seqmill.jit import inline, load, store

LOWEST_QUALITY = 6  # any below is neither counted nor changed
QUALITIES = record.HIGHEST_QUALITY + 1
NOT_ACGT = 4
TWO_BITS = np.full(16, NOT_ACGT, np.uint8)
TWO_BITS[[1, 2, 4, 8]] = range(4)


class Covariates(NamedTuple):
    """Numbers the slots of a table's row: contexts, one for no context, cycles, and one for a cycle past the last."""

    context_size: int = 2
    low_quality_tail: int = 2
    last_cycle: int = 500

    @property
    def no_context(self) -> int:
        return 4**self.context_size

    @property
    def slots(self) -> int:
        return self.no_context + 2 * self.last_cycle + 3

    def names(self) -> dict[int, tuple[str, str]]:
        """The slots that GATK's report has, by its names for the covariate and the value."""
        places = range(2 * self.context_size - 2, -1, -2)
        contexts = {
            code: ("Context", "".join("ACGT"[code >> shift & 3] for shift in places)) for code in range(self.no_context)
        }
        middle, cycles = self.no_context + 1 + self.last_cycle, range(-self.last_cycle, self.last_cycle + 1)
        return contexts | {middle + cycle: ("Cycle", str(cycle)) for cycle in cycles if cycle}


class Stretch(NamedTuple):
    """The part of a read in use, in the order in which it was sequenced: `count` bases from `first` by `step`."""

    first: int
    step: int
    count: int
    second_of_pair: bool


@inline
def stretch(bits: int, first: int, end: int) -> Stretch:
    second = bits & (flags.PAIRED | flags.SECOND) == flags.PAIRED | flags.SECOND
    return Stretch(end - 1, -1, end - first, second) if bits & flags.REVERSE else Stretch(first, 1, end - first, second)


@inline
def cycle_slot(covariates: Covariates, used: Stretch, index: int) -> int:
    """Of the base that was sequenced after `index` others."""
    middle = (1 << 2 * covariates.context_size) + 1 + covariates.last_cycle
    if index >= covariates.last_cycle:
        return middle + covariates.last_cycle + 1
    return middle - 1 - index if used.second_of_pair else middle + 1 + index


@inline
def write_contexts(
    data: np.ndarray, parts: record.Layout, covariates: Covariates, used: Stretch, slots: np.ndarray
) -> None:
    """Each base's slot, as int32 in the order of sequencing. Tails of low quality count as unknown bases."""
    low, high, none = 0, used.count, 1 << 2 * covariates.context_size
    while low < high and data[parts.qualities + used.first + used.step * low] <= covariates.low_quality_tail:
        store(slots, 4 * low, np.int32(none))
        low += 1
    while low < high and data[parts.qualities + used.first + used.step * (high - 1)] <= covariates.low_quality_tail:
        high -= 1
        store(slots, 4 * high, np.int32(none))
    code, known, complement = 0, 0, 3 if used.step < 0 else 0
    for index in range(low, high):
        base = load(TWO_BITS, record.base(data, parts, used.first + used.step * index), np.uint8)
        code, known = (code << 2 | (base ^ complement) & 3) & none - 1, 0 if base == NOT_ACGT else known + 1
        store(slots, 4 * index, np.int32(code if known >= covariates.context_size else none))


@inline
def context_slot(slots: np.ndarray, index: int) -> int:
    return record.int32(slots, 4 * index)
