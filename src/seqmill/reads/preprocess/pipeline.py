"""The steps in their order: duplicates, realignment, sorting, recalibration, MD."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from seqmill.engine import Channel, Engine, Packet, Partition, together
from seqmill.errors import InputError
from seqmill.files import whole
from seqmill.formats.bam.record import Records
from seqmill.formats.reads.chunk import Chunk, PackedChunk
from seqmill.formats.reads.sink import Sink, Target
from seqmill.formats.reads.source import Source, Split
from seqmill.formats.reference import Reference
from seqmill.formats.sam.header import Header
from seqmill.reads.preprocess import held, known, md, order
from seqmill.reads.preprocess.duplicates.ends import Libraries
from seqmill.reads.preprocess.duplicates.stage import Duplicates
from seqmill.reads.preprocess.held import Held, Job, Reader
from seqmill.reads.preprocess.order import Cuts, Keys, Sample
from seqmill.reads.preprocess.realign.stage import Realignment
from seqmill.reads.preprocess.recalibrate.apply import Requalifier
from seqmill.reads.preprocess.recalibrate.report import read_report, report
from seqmill.reads.preprocess.recalibrate.stage import Extents, build_table
from seqmill.reads.preprocess.steps import Steps

Finisher = Callable[[Records], Records]


def preprocess(source: Source, target: Target, steps: Steps, engine: Engine) -> None:
    steps.check(has_reference=source.reference is not None)
    opened = source.open(engine)
    header, job = opened.header, Job(opened.header, engine.batch_bytes, opened.estimated_bytes)
    compares = steps.realign or steps.recalibrate or steps.add_md
    reference = Reference.matching(source.reference, header) if source.reference and compares else None
    table = read_report(steps.apply_table) if steps.apply_table else None
    if steps.recalibrate and not header.read_groups:
        raise InputError(opened.paths[0], "has no @RG line, and recalibration counts errors by read group")
    # Realignment moves reads, so sorted input is sorted again.
    by_coordinate = steps.sort or (steps.realign and header.sort_order == "coordinate" and not steps.sort_by_name)
    keys = order.by_coordinate if by_coordinate else order.by_name if steps.sort_by_name else None
    inputs = [path for path in (*opened.paths, source.reference, *steps.known_sites, steps.apply_table) if path]

    with ExitStack() as outputs:
        metrics, recal_table = (
            path and outputs.enter_context(whole(path, inputs=inputs)) for path in (steps.metrics, steps.recal_table)
        )
        sink = outputs.enter_context(Sink(target, inputs, engine))
        variants = known.read_known(steps.known_sites, header, engine, sites=steps.recalibrate, indels=steps.realign)

        duplicates = Duplicates(job, steps, Libraries.of(header)) if steps.finds_duplicates else None
        orders = [each for each in dict.fromkeys([keys, order.by_coordinate if steps.recalibrate else None]) if each]
        read = engine.exchange("read", partial(_read, job, orders, duplicates), opened.splits())
        reads = Held((read[held.READS],))
        cuts = {
            each: Cuts.of([n for n in read.notes if isinstance(n, Sample) and n.order == each], job) for each in orders
        }

        if duplicates:
            reads, text = duplicates.find(engine, read, reads, [Path(path).name for path in opened.paths])
            if metrics:
                Path(metrics).write_text(text)
        if steps.realign:
            assert reference
            reads = Realignment(job, reference).run(engine, reads, variants[known.INDELS])
        ordered = None
        if steps.recalibrate:
            ordered, extents = _sort(engine, reads, order.by_coordinate, cuts, last_use=by_coordinate, measure=True)
            table = build_table(engine, ordered, extents, variants[known.SITES], header, reference)
            if recal_table:
                Path(recal_table).write_text(report(table))
        if keys and not (ordered and by_coordinate):
            ordered = None  # free it first
            ordered, _ = _sort(engine, reads, keys, cuts, last_use=True, measure=False)

        finishers: list[Finisher] = []
        if steps.changes_qualities:
            strict = bool(steps.apply_table) and not steps.allow_missing_read_group
            finishers.append(Requalifier.of(header, table, steps.quality_bins, steps.keep_original_qualities, strict))
        if steps.add_md:
            finishers.append(partial(md.with_md, reference=reference))
        if keys and ordered:
            header = (
                header.with_sort_order("coordinate")
                if by_coordinate
                else header.with_sort_order("queryname", "natural")
            )
            reader, partitions = partial(order.in_order, keys), together(ordered, last_use=True)
        else:
            reader, partitions = reads.reader, reads.partitions(last_use=True)
        header = header.with_program(steps.command)
        sink.write("write", header, partial(_finish, reader, finishers, header), partitions)


def _read(job: Job, orders: Sequence[Keys], duplicates: Duplicates | None, split: Split) -> Iterator[object]:
    ends = duplicates.end_sender() if duplicates else None
    for number, chunk in enumerate(split.chunks()):
        reads = held.numbered(chunk.records(), split.number, number)
        if not reads.records.rows:
            continue
        yield Packet.to(held.READS, held.bucket_of(reads.ordinals[0]), reads.batch())
        yield from (order.sample(reads, keys, job) for keys in orders)
        if duplicates and ends:
            yield from duplicates.describe(reads, ends)
    if ends:
        yield from ends.flush()


def _sort(
    engine: Engine, reads: Held, keys: Keys, cuts: dict[Keys, Cuts], last_use: bool, measure: bool
) -> tuple[Channel, list[Extents]]:
    sent = engine.exchange(
        "sort", partial(_scatter, reads.reader, keys, cuts[keys], measure), reads.partitions(last_use)
    )
    return sent[order.SORTED], sent.notes


def _scatter(reader: Reader, keys: Keys, cuts: Cuts, measure: bool, partition: Partition) -> Iterator[object]:
    extents = Extents.none(len(cuts.keys) + 1)
    for reads in reader(partition):
        buckets = cuts.buckets(keys(reads.records), reads.ordinals)
        yield reads.scattered(order.SORTED, buckets)
        if measure:
            extents.add(reads.records, buckets)
    if measure:
        yield extents


def _finish(reader: Reader, finishers: Iterable[Finisher], header: Header, partition: Partition) -> Iterator[Chunk]:
    for reads in reader(partition):
        records = reads.records
        for finish in finishers:
            records = finish(records)
        yield PackedChunk(records, header)
