"""Counting on an engine, over the buckets of the sort by coordinate. Each is sent the known sites under its reads."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from seqmill.engine import Channel, Engine, Packet, Partition, together
from seqmill.engine.arrays import pack, unpack
from seqmill.formats.bam.record import Records
from seqmill.formats.reference import Reference
from seqmill.formats.sam.header import Header
from seqmill.reads.preprocess import known, md, order
from seqmill.reads.preprocess.recalibrate.count import Sites, count, is_counted
from seqmill.reads.preprocess.recalibrate.covariates import QUALITIES, Covariates
from seqmill.reads.preprocess.recalibrate.table import Group, Table, group_names
from seqmill.reads.preprocess.rows import SPAN, read_group_numbers, spans

SITES = "sites"
NOWHERE = 2**62


class Extents(NamedTuple):
    """The places that the counted reads of each bucket lie between."""

    firsts: np.ndarray
    ends: np.ndarray

    @classmethod
    def none(cls, buckets: int) -> "Extents":
        return cls(np.full(buckets, NOWHERE), np.full(buckets, -1))

    def add(self, records: Records, buckets: np.ndarray) -> None:
        counted = is_counted(records)
        covered = spans(records.take(counted))
        np.minimum.at(self.firsts, buckets[counted], covered["first"])
        np.maximum.at(self.ends, buckets[counted], covered["end"])


def build_table(
    engine: Engine,
    reads: Channel,
    extents: Sequence[Extents],
    sites: Channel,
    header: Header,
    reference: Reference | None,
) -> Table:
    covariates, totals = Covariates(), dict[str, np.ndarray]()
    if extents:
        firsts, ends = zip(*extents, strict=True)
        overall = Extents(np.min(firsts, axis=0), np.max(ends, axis=0))
        sent = engine.exchange("send known sites", partial(_send_sites, overall), together(sites, last_use=True))
        task = partial(_count, header, reference, covariates)
        for part in engine.map("count errors", task, together(reads, sent[SITES])):
            for name, counts in part.items():
                totals[name] = totals.get(name, 0) + counts
    groups = {name: Group.counted(counts, covariates) for name, counts in totals.items() if counts.any()}
    return Table(covariates, groups)


def _send_sites(extents: Extents, partition: Partition) -> Iterator[Packet]:
    buckets = np.flatnonzero(extents.ends >= 0)
    firsts, reach = extents.firsts[buckets], np.maximum.accumulate(extents.ends[buckets])
    for bucket in partition.buckets:
        sites = unpack(bucket.whole(known.SITES), SPAN)
        lows = np.searchsorted(reach, sites["first"], "right")
        copies = (np.searchsorted(firsts, sites["end"]) - lows).clip(0)
        rows = np.repeat(np.arange(len(sites)), copies)
        nth = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        yield Packet.scattered(SITES, buckets[lows[rows] + nth], pack(sites.take(rows)))


def _count(
    header: Header, reference: Reference | None, covariates: Covariates, partition: Partition
) -> dict[str, np.ndarray]:
    names, tables = group_names(header), dict[str, np.ndarray]()
    for bucket in partition.buckets:
        reads = order.unordered(bucket)
        assert reads
        records, sites = reads.records.take(is_counted(reads.records)), Sites.of(unpack(bucket.whole(SITES), SPAN))
        read_groups = np.where(md.is_within_contig(records, header), read_group_numbers(records, header), -1)
        for number in np.unique(read_groups[read_groups >= 0]):
            if names[number] not in tables:
                tables[names[number]] = np.zeros((QUALITIES, covariates.slots, 2), np.int64)
            count(records.take(read_groups == number), sites, reference, covariates, tables[names[number]])
    return tables
