"""Which tags the reads have, and which values some of those take. Reads that failed vendor QC are left out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine import Engine, Packet, Partition, together
from seqmill.engine.arrays import numbers, strings, wrap
from seqmill.errors import SeqmillError
from seqmill.formats.reads.source import Source, Split
from seqmill.formats.report import Report, as_text
from seqmill.formats.sam.flags import QC_FAILED

SCHEMA = pa.schema({"tag": pa.string(), "type": pa.string(), "value": pa.string(), "count": pa.int64()})
TAG = re.compile(r"[A-Za-z0-9]{2}")
TOTAL, OTHERS = "total", "(others)"
TOP = 1000
BY_COUNT = [("count", "descending"), ("value", "ascending")]


def tags(source: Source, engine: Engine, values: Sequence[str] = (), *, top: int = TOP) -> Report:
    """`tag`, `type`, `value` and `count`: a row for each tag and type, with no value; then for each tag in `values`
    its `top` commonest values and the sum of the others; and last the total of reads."""
    if wrong := [tag for tag in values if not TAG.fullmatch(tag)]:
        raise SeqmillError(f"{wrong[0]!r} is not a tag, which has two letters or digits, like NM")
    reads, values = source.open(engine), list(dict.fromkeys(values))

    def batches() -> Iterator[pa.RecordBatch]:
        count = partial(_count, values, reads.estimated_bytes // (8 * engine.batch_bytes) + 1)
        sent = engine.exchange("count tags", count, reads.splits(excluded_flags=QC_FAILED))
        counts = sum(sent.notes, Counter[str]())
        total, kinds = counts.pop(TOTAL, 0), sorted(counts)
        yield _rows([kind[:2] for kind in kinds], [kind[3:] for kind in kinds], None, [counts[kind] for kind in kinds])
        for tag in values:
            best, everything = _tallied(strings([]), np.empty(0, np.int64)), 0
            for found, subtotal in engine.map(
                f"rank {tag}", partial(_rank, tag, top), together(sent[tag], last_use=True)
            ):
                best, everything = _commonest([best, found], top), everything + subtotal
            yield _rows([tag] * best.num_rows, None, best["value"], numbers(best["count"]))
            if others := everything - numbers(best["count"]).sum():
                yield _rows([tag], None, strings([OTHERS]), [others])
        yield _rows([TOTAL], None, None, [total])

    return Report.of_table(SCHEMA, batches, reads.files)


def _rows(names: list[str], kinds: list[str] | None, values: pa.Array | None, counts: Any) -> pa.RecordBatch:
    nothing = pa.nulls(len(names), pa.string())
    columns = [strings(names), nothing if kinds is None else strings(kinds), nothing if values is None else values]
    return pa.RecordBatch.from_arrays([*columns, wrap(np.asarray(counts, np.int64))], schema=SCHEMA)


def _count(wanted: list[str], buckets: int, split: Split) -> Iterator[Packet | Counter[str]]:
    """A tag such as a cell's barcode can have as many values as there are reads, so values go through the exchange."""
    counts = Counter[str]()
    for batch in split.batches(["tagOrder", "tags"] if wanted else ["tagOrder"]):
        orders = batch["tagOrder"]
        reads = np.bincount(numbers(orders.indices, len(orders.dictionary)), minlength=len(orders.dictionary))
        for order, count in zip(orders.dictionary.to_pylist(), reads.tolist(), strict=False):
            counts.update(dict.fromkeys(order.split(), count))
        counts[TOTAL] += batch.num_rows
        for field in batch["tags"].type if wanted else ():
            if field.name[:2] in wanted:
                from seqmill.reads.stats.names import MOST_BUCKETS, name_buckets

                texts = as_text(batch["tags"].field(field.name).drop_null())
                tally = _tallied(texts, np.ones(len(texts), np.int64))
                yield Packet.scattered(field.name[:2], name_buckets(tally["value"], min(buckets, MOST_BUCKETS)), tally)
    yield counts


def _tallied(values: pa.Array, counts: np.ndarray) -> pa.RecordBatch:
    distinct = values.dictionary_encode()
    sums = np.bincount(numbers(distinct.indices), counts, len(distinct.dictionary)).astype(np.int64)
    return pa.record_batch({"value": distinct.dictionary, "count": wrap(sums)})


def _commonest(tallies: Iterable[pa.RecordBatch], top: int) -> pa.RecordBatch:
    """Of tallies that share no value."""
    tally = pa.concat_batches(list(tallies))
    return tally.take(pc.select_k_unstable(tally, top, BY_COUNT)) if tally.num_rows else tally


def _rank(tag: str, top: int, partition: Partition) -> tuple[pa.RecordBatch, int]:
    best, total = _tallied(strings([]), np.empty(0, np.int64)), 0
    for bucket in partition.buckets:
        batch = bucket.whole(tag)
        assert batch is not None
        best = _commonest([best, _tallied(batch["value"], numbers(batch["count"]))], top)
        total += int(numbers(batch["count"]).sum())
    return best, total
