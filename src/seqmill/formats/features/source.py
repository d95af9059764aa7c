"""BED, GFF3 and features datasets, one or several, as splits for an engine."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from seqmill.engine import Engine
from seqmill.errors import InputError
from seqmill.files import StrPath
from seqmill.formats import dataset, kinds, located, storage
from seqmill.formats.features import bed, gff
from seqmill.formats.features.schema import INTERVALS, SCHEMA, Features
from seqmill.formats.lines import Lines
from seqmill.formats.located import Opened, Piece, Source


def open_features(source: Source, engine: Engine) -> Opened:
    """A pipe is taken for BED."""
    paths = storage.expand(source.paths)
    stored = {path: _open_stored(path) for path in paths}
    regions = located.parse_regions(source, [found.metadata["contigs"] if found else () for found in stored.values()])

    def pieces() -> Iterator[Piece]:
        for path in paths:
            found = stored[path]
            yield from located.stored_pieces(found, regions, source.where) if found else _text_pieces(path, engine)

    return Opened.of(source, SCHEMA, regions, pieces())


def read_intervals(path: StrPath) -> pa.Table:
    """All of them, in order: `referenceName`, `start`, `end` and `name`. A file is BED unless it is named as GFF3."""
    if not (storage.is_pipe(path) or storage.info(path).is_file):
        pieces = located.stored_pieces(dataset.open_dataset(path, kinds.FEATURES), (), None)
        batches: Iterator[pa.RecordBatch] = (chunk.batch(INTERVALS.names) for piece in pieces for chunk in piece())
    elif storage.has_extension(path, *kinds.GFF):
        batches = (gff.features(lines).batch(INTERVALS.names) for lines in gff.feature_lines(os.fspath(path), 2**22))
    else:
        batches = bed.interval_batches(os.fspath(path))
    return pa.Table.from_batches(batches, INTERVALS).combine_chunks()


def _open_stored(path: str) -> dataset.Dataset | None:
    if storage.is_pipe(path):
        return None
    if not storage.info(path).is_file:
        return dataset.open_dataset(path, kinds.FEATURES)
    if kinds.kind_by_name(path) != kinds.FEATURES:
        raise InputError(path, "is not named like a file of features: .bed, .gff3, either with .gz, or a dataset")
    return None


def _text_pieces(path: str, engine: Engine) -> Iterator[Piece]:
    if storage.has_extension(path, *kinds.GFF):
        for lines in gff.feature_lines(path, engine.batch_bytes):
            yield partial(_decode, gff.features, partial(iter, [lines]))
    else:
        file, separator = bed.open_bed(path)
        for piece in file.pieces(engine.split_bytes(file.estimated_bytes), engine.batch_bytes // 4):
            yield partial(_decode, partial(bed.features, separator=separator), piece)


def _decode(parse: Callable[[Lines], Features], piece: Callable[[], Iterator[Lines]]) -> Iterator[Features]:
    return (found for lines in piece() if (found := parse(lines)).rows.num_rows)
