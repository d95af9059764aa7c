"""The duplication metrics, in Picard's file format, which MultiQC reads."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from seqmill import __version__
from seqmill.reads.preprocess.duplicates.ends import Examined, Libraries

COLUMNS = (
    "LIBRARY",
    "UNPAIRED_READS_EXAMINED",
    "READ_PAIRS_EXAMINED",
    "SECONDARY_OR_SUPPLEMENTARY_RDS",
    "UNMAPPED_READS",
    "UNPAIRED_READ_DUPLICATES",
    "READ_PAIR_DUPLICATES",
    "READ_PAIR_OPTICAL_DUPLICATES",
    "PERCENT_DUPLICATION",
    "ESTIMATED_LIBRARY_SIZE",
)


@dataclass
class Found:
    """Counts of duplicates by library, and of sets of pairs by their size and how many of them are optical."""

    unpaired: np.ndarray
    paired: np.ndarray
    optical: np.ndarray
    sets: Counter[tuple[int, int]] = field(default_factory=Counter)

    @classmethod
    def none(cls, libraries: int) -> "Found":
        return cls(*np.zeros((3, libraries), np.int64))

    def __add__(self, other: "Found") -> "Found":
        return Found(
            self.unpaired + other.unpaired,
            self.paired + other.paired,
            self.optical + other.optical,
            self.sets + other.sets,
        )


def library_size(pairs: int, unique: int) -> int | None:
    """The X that solves unique / X = 1 - exp(-pairs / X), by Picard's bisection."""
    if pairs <= unique or not unique:
        return None

    def excess(size: float) -> float:
        return unique / size - 1 + math.exp(-pairs / size)

    low, high = 1.0, 100.0
    while excess(high * unique) > 0:
        high *= 10
    for _ in range(40):
        middle = (low + high) / 2
        if (value := excess(middle * unique)) == 0:
            break
        low, high = (middle, high) if value > 0 else (low, middle)
    return int(unique * (low + high) / 2)


def report(libraries: Libraries, examined: Examined, found: Found, inputs: Sequence[str]) -> str:
    # MultiQC takes the sample's name from INPUT on the line that names MarkDuplicates.
    title = f"# MarkDuplicates INPUT=[{', '.join(inputs)}] as computed by seqmill {__version__}"
    lines = ["## htsjdk.samtools.metrics.StringHeader", title, "", "## METRICS CLASS\tpicard.sam.DuplicationMetrics"]
    lines.append("\t".join(COLUMNS))
    yields: dict[float, float] = {}
    present = np.union1d(libraries.of_read_group[:-1], np.flatnonzero(np.sum(examined, axis=0)))
    for library in present:
        unpaired, paired, not_primary, unmapped = (int(counts[library]) for counts in examined)
        singles, optical = int(found.unpaired[library]), int(found.optical[library])
        pairs, copies = paired // 2, int(found.paired[library]) // 2
        share = (singles + 2 * copies) / max(unpaired + 2 * pairs, 1)
        size = library_size(pairs - optical, pairs - copies)
        counts = (unpaired, pairs, not_primary, unmapped, singles, copies, optical)
        lines.append("\t".join([libraries.names[library], *map(str, counts), _decimal(share), str(size or "")]))
        if size and len(present) == 1:
            yields = {times: size * (1 - math.exp(-times * pairs / size)) / (pairs - copies) for times in range(1, 101)}
    return "\n".join([*lines, "", *_histograms(yields, found.sets), "", ""])


def _histograms(yields: dict[float, float], sets: Counter[tuple[int, int]]) -> Iterator[str]:
    """The return on sequencing that many times more, and the sizes of the sets."""
    every, optical, other = Counter[float](), Counter[float](), Counter[float]()
    for (size, near), count in sets.items():
        every[size] += count
        other[size - near] += count
        if near:
            optical[near + 1] += count
    named: dict[str, Mapping[float, float]] = {
        "CoverageMult": yields,
        "all_sets": every,
        "optical_sets": optical,
        "non_optical_sets": other,
    }
    if columns := {name: column for name, column in named.items() if column}:
        yield "## HISTOGRAM\tjava.lang.Double"
        yield "\t".join(["BIN" if yields else "set_size", *columns])
        for key in sorted({key for column in columns.values() for key in column}):
            yield "\t".join([f"{key:.1f}", *(_decimal(column.get(key, 0)) for column in columns.values())])


def _decimal(value: float) -> str:
    return f"{value:.6f}".rstrip("0").removesuffix(".")
