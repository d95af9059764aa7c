"""The driver's side: stages as DataFrames, and what it keeps of them."""

import io
import os
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, cast

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark import StorageLevel, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import col, expr

from seqmill.engine.base import LARGEST_PARTITION, Channel, Engine, Exchange, Result, Settings, Together
from seqmill.engine.spark import session, worker
from seqmill.errors import SeqmillError

WAVE_BATCHES = 8  # the most that splits which carry their data, as from a pipe, may hold at once
STOP_SECONDS = 10  # to wait for the tasks of a failed stage


@dataclass
class _SparkChannel(Channel):
    name: str
    frames: list[DataFrame]  # of its stage, with the rows of the other channels
    schema: pa.Schema = None
    bytes_in: Counter[int] = field(default_factory=Counter)

    def sizes(self) -> Mapping[int, int]:
        return self.bytes_in


class SparkEngine(Engine):
    """`threads` and `memory` are those of one machine."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.exchanged_bytes = 0
        self._kept: dict[
            int, tuple[list[DataFrame], set[str]]
        ] = {}  # stages on disk, and their channels yet to be used

    @cached_property
    def session(self) -> SparkSession:
        """Started at the first stage, so that a mistake in the request is reported at once."""
        return session.session_for(self.settings, self.threads)

    def split_bytes(self, total: int) -> int:
        """Fewer and larger than on the local engine, as Spark takes a while to start a task."""
        is_here = not (self.settings.spark_master or self.settings.spark_conf or session.is_submitted())
        slots = self.threads if is_here else self.session.sparkContext.defaultParallelism
        return max(min(total // (4 * slots), LARGEST_PARTITION), self.batch_bytes // 2)

    def map(self, stage: str, task: Callable[[Any], Result], splits: Iterable[Any] | Together) -> Iterator[Result]:
        for frame, summaries in self._run(stage, partial(_yield_result, task), splits):
            yield from self._notes(stage, frame, summaries)
            self._free([frame])

    def exchange(self, stage: str, task: Callable[[Any], Iterable[Any]], splits: Iterable[Any] | Together) -> Exchange:
        frames: list[DataFrame] = []
        channels: dict[str, _SparkChannel] = {}

        def channel(name: str) -> _SparkChannel:
            return channels.setdefault(name, _SparkChannel(name, frames))

        notes = []
        for frame, summaries in self._run(stage, task, splits):
            frames.append(frame)
            notes += self._notes(stage, frame, summaries)
            for summary in summaries:
                for name, sizes in summary.sizes.items():
                    channel(name).schema = summary.schemas[name]
                    channel(name).bytes_in.update(sizes)
                    self.exchanged_bytes += sizes.total()
        self._kept[id(frames)] = frames, set(channels)
        return Exchange(channel, notes)

    def frames(
        self, run: Callable[..., Any], task: Callable[[Any], Any], splits: Iterable[Any], schema: Any
    ) -> Iterator[DataFrame]:
        """For each wave of splits, `run(job, rows)` as a lazy DataFrame with a task for each split."""
        for wave in _waves(splits, WAVE_BATCHES * self.batch_bytes):
            numbers = self.session.range(0, len(wave), numPartitions=len(wave))
            yield numbers.mapInArrow(partial(run, self._broadcast(task, splits=wave)), schema)

    def _broadcast(self, task: Callable[[Any], Any], **inputs: Any) -> Any:
        job = worker.Job(task, os.getcwd(), self.batch_bytes, self.memory // (2 * self.threads), **inputs)  # noqa: PTH109
        return self.session.sparkContext.broadcast(cloudpickle.dumps(job))

    def _run(
        self, stage: str, task: Any, splits: Iterable[Any] | Together
    ) -> Iterator[tuple[DataFrame, list[worker.Summary]]]:
        is_shuffle = isinstance(splits, Together)
        for frame in self._shuffled(task, splits) if is_shuffle else self.frames(worker.run, task, splits, worker.ROWS):
            self._kept[id(frame)] = [frame], set()
            with self._named(stage):
                rows = frame.persist(StorageLevel.DISK_ONLY).where(col("channel") == worker.SUMMARIES).collect()
            yield frame, [pickle.loads(row.data) for row in sorted(rows, key=lambda row: row.bucket)]
        if isinstance(splits, Together) and splits.last_use:
            for channel in cast(Sequence[_SparkChannel], splits.channels):
                _, unused = self._kept[id(channel.frames)]
                unused.discard(channel.name)
                self._free([] if unused else channel.frames)

    def _shuffled(self, task: Any, inputs: Together) -> Iterator[DataFrame]:
        channels = [channel for channel in cast(Sequence[_SparkChannel], inputs.channels) if channel.bytes_in]
        if not (firsts := [numbers[0] for numbers in self._plan(channels)]):
            return
        stages = {id(channel.frames): channel.frames for channel in channels}.values()
        rows = union(
            [
                frame.where(col("channel").isin([channel.name for channel in channels if channel.frames is frames]))
                for frames in stages
                for frame in frames
            ]
        )
        placed = rows.select(expr(_partition_of(firsts, 0, len(firsts))).alias("partition"), "*")
        job = self._broadcast(task, schemas={channel.name: channel.schema for channel in channels})
        yield placed.repartitionById(len(firsts), "partition").mapInArrow(partial(worker.run, job), worker.ROWS)

    def _notes(self, stage: str, frame: DataFrame, summaries: list[worker.Summary]) -> Iterator[Any]:
        large = None
        for summary in summaries:
            if (pickled := summary.notes) is None:
                with self._named(f"{stage}: results"):
                    large = large or frame.where(col("channel") == worker.LARGE_NOTES).toLocalIterator(True)
                    pickled = next(large).data
            yield from pickle.loads(pickled)

    @contextmanager
    def _named(self, stage: str) -> Iterator[None]:
        """Around a job: its name in the UI, and its failure as the exception that the task raised."""
        context, tag = self.session.sparkContext, uuid.uuid4().hex
        context.setJobDescription(stage)
        context.addJobTag(tag)
        try:
            yield
        except BaseException as error:
            with suppress(Py4JError, OSError):
                context.cancelJobsWithTag(tag)
                self._await_stop()
            if isinstance(error, Py4JError | PySparkException):
                failure = SeqmillError(f"Spark failed in {stage}: {session.reason(error)}")
                raise worker.original_failure(error) or failure from None
            raise
        finally:
            with suppress(Py4JError, OSError):
                context.removeJobTag(tag)
                context.setJobDescription(None)  # type: ignore[arg-type]

    def _await_stop(self) -> None:
        """A task that outlived its stage could write into a folder that is being removed."""
        tracker, deadline = self.session.sparkContext._jsc.sc().statusTracker(), time.monotonic() + STOP_SECONDS
        while time.monotonic() < deadline and any(found.numRunningTasks() for found in tracker.getExecutorInfos()):
            time.sleep(0.1)

    def _free(self, frames: Iterable[DataFrame]) -> None:
        for frame in frames:
            if self._kept.pop(id(frame), None):
                frame.unpersist()

    def __exit__(self, *_: object) -> None:
        with suppress(Py4JError, PySparkException, OSError):  # Spark may be what failed
            self._free([frame for frames, _ in self._kept.values() for frame in frames])


def union(frames: Sequence[DataFrame]) -> DataFrame:
    half = len(frames) // 2
    return union(frames[:half]).union(union(frames[half:])) if half else frames[0]


def _yield_result(task: Callable[[Any], Any], split: Any) -> Iterator[Any]:
    yield task(split)


def _waves(splits: Iterable[Any], limit: int) -> Iterator[list[Any]]:
    """All splits at once, unless they are large. What they share, such as a header, counts once."""
    wave: list[Any] = []
    for split in splits:
        if not wave:
            pickler = cloudpickle.Pickler(pickled := io.BytesIO())
        wave.append(split)
        pickler.dump(split)
        if pickled.tell() > limit:
            yield wave
            wave = []
    if wave:
        yield wave


def _partition_of(firsts: Sequence[int], low: int, high: int) -> str:
    """SQL for a binary search among the partitions' first buckets."""
    if high - low == 1:
        return str(low)
    middle = (low + high) // 2
    return f"if(bucket < {firsts[middle]}, {_partition_of(firsts, low, middle)}, {_partition_of(firsts, middle, high)})"
