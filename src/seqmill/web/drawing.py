"""The geometry of the pictures in templates/parts.html."""

import zlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqmill.web.store import Row

_MOST_CELLS = 400_000  # of an alignment on a page; the download has all
_MOST_ROWS = 200
_GAP = ord("-")
_KINDS = ("same", "gap", "other")


def colour(name: str) -> str:
    """The same for a domain wherever it is drawn."""
    return f"oklch(0.55 0.14 {360 * zlib.crc32(name.encode()) >> 32})"  # white text reads on any hue


def lanes(domains: list[Row]) -> list[list[Row]]:
    """Overlapping domains go on separate lines, the strongest on the first."""
    placed: list[list[Row]] = []
    for domain in sorted(domains, key=lambda domain: domain["i_evalue"]):
        first, last = domain["query_start"], domain["query_end"]
        free = (lane for lane in placed if all(o["query_end"] < first or last < o["query_start"] for o in lane))
        if (lane := next(free, None)) is None:
            placed.append(lane := [])
        lane.append(domain)
    return placed


def ticks(length: int) -> range:
    """Round positions along a sequence, clear of its end."""
    step = next(step for power in range(12) for digit in (1, 2, 5) if (step := digit * 10**power) * 10 >= length)
    return range(step, length - step // 2, step)


class Run(NamedTuple):
    kind: str  # whether these letters are their columns' commonest
    start: int
    letters: str


class Alignment(NamedTuple):
    rows: list[tuple[str, list[Run]]]  # as much as a page can hold
    shown_columns: int
    columns: int
    identical: float  # the share of columns where all have the same letter


def alignment(rows: list[Row]) -> Alignment:
    text = "".join(row["aligned"] for row in rows).encode("ascii", errors="replace").upper()
    grid = np.frombuffer(text, np.uint8).reshape(len(rows), -1 if text else 0)
    identical = float((grid == grid[0]).all(axis=0).mean()) if text else 0
    part = grid[:, : _MOST_CELLS // min(len(rows), _MOST_ROWS)]
    letters = np.setdiff1d(np.flatnonzero(np.bincount(part.ravel())), [_GAP]).tolist() or [_GAP]
    counts = np.array([(part == letter).sum(axis=0) for letter in letters])
    is_tie = (counts == counts.max(axis=0)).sum(axis=0) > 1
    commonest = np.where(is_tie, _GAP, np.array(letters)[counts.argmax(axis=0)])
    drawn = []
    for row, codes in zip(rows[:_MOST_ROWS], part, strict=False):
        kinds = np.where(codes == _GAP, 1, 2 * (codes != commonest))
        edges = np.flatnonzero(np.diff(kinds, prepend=-1, append=-1)).tolist()
        runs = [Run(_KINDS[kinds[a]], a, row["aligned"][a:b]) for a, b in pairwise(edges)]
        drawn.append((row["query_id"], runs))
    return Alignment(drawn, part.shape[1], grid.shape[1], identical)
