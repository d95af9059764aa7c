"""Which reads a command is to see."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqmill.engine.arrays import numbers
from seqmill.formats import where
from seqmill.formats.reads import schema
from seqmill.formats.reads.chunk import Chunk
from seqmill.formats.region import UNPLACED, Region
from seqmill.formats.sam.flags import UNMAPPED

TAG = re.compile(r'\btags"?\."?(\w+)', re.IGNORECASE)


@dataclass(frozen=True)
class Selection:
    """Reads that meet the condition, overlap any of the regions, and have none of the excluded flags."""

    where: str | None = None
    regions: Sequence[Region] = ()
    excluded_flags: int = 0

    def apply(self, chunk: Chunk) -> Chunk | None:
        """None if nothing is left; then no other column has been read."""
        tests = ((self.excluded_flags, self._by_flags), (self.regions, self._by_region), (self.where, self._by_where))
        for wanted, test in tests:
            if wanted and not (mask := test(chunk)).all():
                if not mask.any():
                    return None
                chunk = chunk.filter(mask)
        return chunk

    def _by_flags(self, chunk: Chunk) -> np.ndarray:
        return numbers(chunk.batch(["flags"])[0]) & self.excluded_flags == 0

    def _by_region(self, chunk: Chunk) -> np.ndarray:
        batch = chunk.batch(["referenceName", "start", "end", "flags"])
        ids, starts = chunk.header.contig_ids, numbers(batch["start"], -1)
        contigs = schema.label_ids(batch["referenceName"], ids, unknown=-2)
        ends = np.maximum(np.where(numbers(batch["flags"]) & UNMAPPED, 0, numbers(batch["end"])), starts + 1)
        mask = np.zeros(batch.num_rows, bool)
        for contig, start, end in self.regions:
            mask |= contigs == -1 if contig == UNPLACED else (contigs == ids[contig]) & (starts < end) & (ends > start)
        return mask

    def _by_where(self, chunk: Chunk) -> np.ndarray:
        assert self.where
        columns = where.columns_named(TAG.sub("", self.where), schema.COLUMNS)
        tags = [f"tags.{name}" for name in TAG.findall(self.where)]
        return where.matches(self.where, chunk.batch([*columns, *tags] or ["flags"]))
