"""Where to realign: indels, merged while a read that covers one reaches the next."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from seqmill.formats.bam import record
from seqmill.formats.bam.record import Records
from seqmill.jit import kernel

LONGEST_TARGET = 500

# All are places, and inclusive. `reach` is how far the reads that cover the event go.
EVENT = np.dtype([("first", "i8"), ("last", "i8"), ("stop", "i8"), ("reach", "i8")])


class Targets(NamedTuple):
    lasts: np.ndarray
    widths: np.ndarray  # from the first place to the last; narrow, as dbSNP makes millions of targets

    def first_overlapped(self, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        """Of each interval, or -1."""
        targets = np.searchsorted(self.lasts, firsts)
        begun = self.lasts.take(targets, mode="clip") - self.widths.take(targets, mode="clip") <= lasts
        return np.where((targets < len(self.lasts)) & begun, targets, -1)


class Window(NamedTuple):
    """The merged events of one stretch of the genome, and how far the reads that start in it go."""

    events: np.ndarray
    reach: int


def events(firsts: np.ndarray, lasts: np.ndarray, is_insertion: np.ndarray) -> np.ndarray:
    """An insertion lies at the base before it, and its target takes in the one after."""
    rows = np.empty(len(firsts), EVENT)
    rows["first"], rows["last"], rows["stop"], rows["reach"] = firsts, lasts, lasts + is_insertion, lasts
    return rows


def events_in(records: Records) -> np.ndarray:
    found = np.empty((3, _find_indels(records, np.empty((3, 0), np.int64))), np.int64)
    _find_indels(records, found)
    return events(*found)


def within_windows(rows: np.ndarray, window_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """An event that crosses into another window becomes its two ends, the first of which reaches the second."""
    crosses = window_of(rows["first"]) != window_of(rows["last"])
    heads, tails = rows[crosses], rows[crosses]
    heads["last"], tails["first"] = heads["first"], tails["last"]
    return np.concatenate([rows[~crosses], heads, tails])


def window(batches: Iterable[np.ndarray], spans: Iterable[np.ndarray]) -> Window:
    """From its events, and the first and last places of its reads. Neither need fit in memory at once."""
    distinct = np.empty(0, EVENT)
    for batch in batches:
        distinct = _merged(np.append(distinct, batch))
    order = np.argsort(distinct["last"])
    lasts, reaches = distinct["last"][order], np.zeros(len(distinct) + 1, np.int64)
    for rows in spans:
        np.maximum.at(reaches, np.searchsorted(lasts, rows["first"]), rows["end"] - 1)
    reaches = np.maximum.accumulate(reaches)
    distinct["reach"][order] = np.maximum(distinct["reach"][order], reaches[:-1])
    return Window(_merged(distinct), int(reaches[-1]))


def targets(windows: Iterable[Window]) -> Targets:
    """From the windows in order, one at a time."""
    lasts, widths, unfinished, carried = [], [], np.empty(0, EVENT), 0

    def keep(events: np.ndarray) -> None:
        width = events["stop"] - events["first"]
        lasts.append(events["stop"][width < LONGEST_TARGET])
        widths.append(width[width < LONGEST_TARGET].astype(np.int16))

    for events, reach in windows:
        events["reach"] = np.maximum(events["reach"], carried)
        merged, carried = _merged(np.append(unfinished, events)), max(carried, reach)
        keep(merged[:-1])
        unfinished = merged[-1:]
    keep(unfinished)
    return Targets(np.concatenate(lasts), np.concatenate(widths))


def _merged(events: np.ndarray) -> np.ndarray:
    if not len(events):
        return events
    events = events.take(np.argsort(events["first"], kind="stable"))
    starts = np.flatnonzero(np.append(True, events["first"][1:] > np.maximum.accumulate(events["reach"])[:-1]))
    merged = events.take(starts)
    for field in ("last", "stop", "reach"):
        merged[field] = np.maximum.reduceat(events[field], starts)
    return merged


@kernel
def _find_indels(records: Records, found: np.ndarray) -> int:
    """Fills first place, last place and whether an insertion, as far as there is room; returns the count."""
    data, count = records.data, 0
    for at in records.starts:
        parts = record.layout(data, at)
        start = here = (record.int32(data, at + record.CONTIG) << 32) + record.int32(data, at + record.START)
        for op in range(parts.cigar_ops):
            kind, length = record.cigar_op(data, parts, op)
            if length and (kind == record.DELETION or (kind == record.INSERTION and here > start)):
                if count < found.shape[1]:
                    inserts = kind == record.INSERTION
                    first, last = (here - 1, here - 1) if inserts else (here, here - 1 + length)
                    found[0, count], found[1, count], found[2, count] = first, last, inserts
                count += 1
            here += length * (record.REFERENCE_OPS >> kind & 1)
    return count
