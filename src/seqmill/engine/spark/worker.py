"""What runs in an executor's Python worker: a task, between rows of Spark and the engine's Packets and Buckets."""

import base64
import contextlib
import functools
import itertools
import mmap
import os
import pickle
import re
import tempfile
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seqmill.engine.arrays import Texts, numbers, strings, wrap
from seqmill.engine.base import Bucket, Partition
from seqmill.engine.packet import Packet

ROWS = "channel string, bucket long, data binary"
SUMMARIES, LARGE_NOTES = " summaries", " notes"  # channels of our own, with a bucket for each task
INLINE_NOTE_BYTES = 2**18
FAILURE = re.compile(r"seqmill-failure<([\w+/=]+)>")


@dataclass
class Summary:
    """What the driver learns of a task."""

    sizes: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    schemas: dict[str, pa.Schema] = field(default_factory=dict)
    notes: bytes | None = None  # pickled; large ones wait in their own channel until they are wanted


@dataclass(frozen=True)
class Job:
    """Broadcast once for all of a stage's tasks. It has splits, or else the schemas of the channels that it reads."""

    task: Callable[[Any], Iterable[Any]]
    folder: str  # the driver's, so that relative paths mean the same
    batch_bytes: int
    memory: int
    splits: list[Any] | None = None
    schemas: dict[str, pa.Schema] = field(default_factory=dict)


@functools.lru_cache(1)
def _load(job: Any) -> Job:
    return pickle.loads(job.value)


@contextlib.contextmanager
def loaded(broadcast: Any) -> Iterator[Job]:
    """Spark passes on only the text of an exception, so the exception itself goes along in that text."""
    try:
        job = _load(broadcast)
        with contextlib.chdir(job.folder if Path(job.folder).is_dir() else "."):
            yield job
    except Exception as error:
        error.add_note(f"In a Spark task:\n{traceback.format_exc()}")
        raise RuntimeError(f"{error} seqmill-failure<{base64.b64encode(pickle.dumps(error)).decode()}>") from None


def original_failure(error: Exception) -> BaseException | None:
    found = FAILURE.search(str(error))
    return pickle.loads(base64.b64decode(found[1])) if found else None


def run(broadcast: Any, rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The first column of `rows` is the number of the split or partition."""
    if (first := next(rows, None)) is None:
        return
    number = first[0][0].as_py()
    with loaded(broadcast) as job:
        if job.splits is None:
            split = Partition(number, _buckets(itertools.chain([first], rows), job))
        else:
            split = job.splits[number]
        yield from _send(number, job.task(split), job.batch_bytes)


def _send(number: int, items: Iterable[Any], batch_bytes: int) -> Iterator[pa.RecordBatch]:
    summary, notes, held = Summary(), [], 0
    waiting: dict[tuple[str, int], list[pa.RecordBatch]] = defaultdict(list)

    def flush() -> Iterator[pa.RecordBatch]:
        """Spark's cost is by the row, so a bucket's slices are joined first."""
        cells, size = {}, 0
        for channel, bucket in sorted(waiting):
            slices = waiting.pop((channel, bucket))
            cells[channel, bucket] = data = (pa.concat_batches(slices) if len(slices) > 1 else slices[0]).serialize()
            summary.sizes[channel][bucket] += len(data)
            if (size := size + len(data)) > batch_bytes // 4 or not waiting:
                yield _rows(cells)
                cells, size = {}, 0

    for item in items:
        if not isinstance(item, Packet):
            notes.append(item)
            continue
        summary.schemas[item.channel] = item.batch.schema
        for bucket, batch in item.slices():
            waiting[item.channel, bucket].append(batch)
        if (held := held + item.batch.get_total_buffer_size()) > 2 * batch_bytes:
            yield from flush()
            held = 0
    yield from flush()
    if len(pickled := pickle.dumps(notes, pickle.HIGHEST_PROTOCOL)) > INLINE_NOTE_BYTES:
        yield _rows({(LARGE_NOTES, number): pickled})
    else:
        summary.notes = pickled
    yield _rows({(SUMMARIES, number): pickle.dumps(summary)})


def _rows(cells: dict[tuple[str, int], Any]) -> pa.RecordBatch:
    offsets = np.cumsum([0, *map(len, cells.values())], dtype=np.int32)
    data = Texts.empty(0, int(offsets[-1])).data
    np.concatenate([np.frombuffer(cell, np.uint8) for cell in cells.values()], out=data)
    channels, buckets = zip(*cells, strict=True)
    columns = [strings(channels), wrap(np.array(buckets, np.int64)), Texts(offsets, data).array(kind=pa.binary())]
    return pa.RecordBatch.from_arrays(columns, ["channel", "bucket", "data"])


@dataclass
class _ReceivedBucket(Bucket):
    number: int
    schemas: dict[str, pa.Schema]
    cells: dict[str, list[pa.Buffer]]

    def batches(self, channel: str) -> Iterator[pa.RecordBatch]:
        return (pa.ipc.read_record_batch(cell, self.schemas[channel]) for cell in self.cells[channel])


def _buckets(rows: Iterable[pa.RecordBatch], job: Job) -> Iterator[Bucket]:
    """Rows arrive in any order, so all are taken in first: into memory, and past the budget into a mapped file."""
    received: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    room = job.memory
    with tempfile.TemporaryFile(dir=_spill_folder(), prefix="seqmill-") as spill:
        for batch in rows:
            room -= batch.nbytes
            cells = zip(numbers(batch["bucket"]).tolist(), batch["channel"].to_pylist(), batch["data"], strict=True)
            for bucket, channel, cell in cells:
                data = cell.as_buffer()
                received[bucket][channel].append(data if room > 0 else (spill.tell(), spill.write(data)))
        spill.flush()
        spilled = pa.py_buffer(mmap.mmap(spill.fileno(), 0, mmap.MAP_PRIVATE) if spill.tell() else b"")
    for number in sorted(received):
        channels = received.pop(number)
        for found in channels.values():
            found[:] = [spilled.slice(*cell) if isinstance(cell, tuple) else cell for cell in found]
        yield _ReceivedBucket(number, job.schemas, channels)


def _spill_folder() -> str | None:
    return os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
