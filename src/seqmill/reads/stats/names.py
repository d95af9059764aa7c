"""Bringing together the records that share a read name."""

import numpy as np
import pyarrow as pa

from seqmill.engine import Engine
from seqmill.engine.arrays import Texts
from seqmill.formats.reads.source import Split
from seqmill.jit import inline, kernel, load

MOST_BUCKETS = 4096
SPLIT_SHIFT = 32
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def name_hashes(names: pa.Array) -> np.ndarray:
    hashes = np.empty(len(names), np.uint64)
    _hash(Texts.of(names), hashes)
    return hashes


def bucket_count(size: int, engine: Engine) -> int:
    """For records of this many bytes in all, so that a bucket is about a batch and every thread has some."""
    return min(max(size // engine.batch_bytes, 4 * engine.threads), MOST_BUCKETS)


def name_buckets(names: pa.Array, buckets: int) -> np.ndarray:
    return ((name_hashes(names) >> 32) * buckets >> 32).astype(np.int64)


def file_order(split: Split, done: int, rows: int) -> np.ndarray:
    """Numbers that rise through the input, for the rows that follow `done` others in a split."""
    return (split.number << SPLIT_SHIFT) + np.arange(done, done + rows)


@inline
def _mixed(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * MULTIPLIER
    return state ^ state >> np.uint64(29)


@kernel
def _hash(names: Texts, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        first, end = np.int64(names.offsets[row]), np.int64(names.offsets[row + 1])
        state, tail = _mixed(MULTIPLIER, np.uint64(end - first)), np.uint64(0)
        for at in range(first, end - 7, 8):
            state = _mixed(_mixed(state, load(names.data, at, np.uint64)), tail)
        for at in range(end - (end - first & 7), end):
            tail = tail << np.uint64(8) | np.uint64(names.data[at])
        hashes[row] = _mixed(_mixed(state, tail), MULTIPLIER)
