"""What is learnt of the k-mers as a whole while they pass."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from seqmill.kmers.spelling import spelled
from seqmill.kmers.tally import Counted

DENSE = 4096  # nearly all counts are below this, and are binned without sorting


@dataclass
class Summary:
    """`histogram`, `distinct` and `total` are of all k-mers, also those below the least count. Q-mers round down."""

    most_listed: int = 0
    written: int = 0
    histogram: Counter[int] = field(default_factory=Counter)  # how many k-mers have each count
    top: list[tuple[str, float]] = field(default_factory=list)  # the most frequent written; ties alphabetically

    @property
    def distinct(self) -> int:
        return self.histogram.total()

    @property
    def total(self) -> int:
        return sum(count * kmers for count, kmers in self.histogram.items())

    def add_counts(self, counts: np.ndarray) -> None:
        counts = counts.astype(np.int64, copy=False)
        if counts.max(initial=0) >= DENSE:
            self.histogram.update(counts[counts >= DENSE].tolist())
            counts = counts[counts < DENSE]
        bins = np.bincount(counts)
        self.histogram.update(dict(zip(np.flatnonzero(bins).tolist(), bins[bins > 0].tolist(), strict=True)))

    def add_written(self, batch: Counted, k: int) -> None:
        """Batches come in alphabetical order, so a tie never displaces a k-mer that is listed."""
        self.written += len(batch.keys)
        if self.most_listed:
            rows = np.flatnonzero(batch.counts > (self.top[-1][1] if len(self.top) == self.most_listed else -1))
            if len(rows) > self.most_listed:
                rows = rows[
                    batch.counts[rows] >= np.partition(batch.counts[rows], -self.most_listed)[-self.most_listed]
                ]
            rows = rows[np.argsort(-batch.counts[rows], kind="stable")[: self.most_listed]]
            if len(rows):
                kmers = spelled(batch.keys[rows], k).to_pylist()
                self._list(list(zip(kmers, batch.counts[rows].tolist(), strict=True)))

    def merge(self, other: "Summary") -> None:
        self.written += other.written
        self.histogram.update(other.histogram)
        self._list(other.top)

    def _list(self, candidates: list[tuple[str, float]]) -> None:
        self.top = sorted([*self.top, *candidates], key=lambda pair: (-pair[1], pair[0]))[: self.most_listed]

    def histogram_text(self) -> str:
        return "".join(f"{count}\t{kmers}\n" for count, kmers in sorted(self.histogram.items()))

    def top_text(self) -> str:
        return "".join(f"{kmer}\t{count}\n" for kmer, count in self.top)
