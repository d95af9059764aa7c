"""GFF3. Its 1-based inclusive places become 0-based and half-open, and its %-escapes become what they stand for."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.arrays import is_valid, numbers, strings, wrap
from seqmill.formats.features import schema
from seqmill.formats.features.rows import Rows
from seqmill.formats.lines import Lines, TextFile

SEQID, SOURCE, TYPE, START, END, SCORE, STRAND, PHASE, ATTRIBUTES = range(9)
SEQUENCES = re.compile(rb"^(##FASTA|>)", re.MULTILINE)


def feature_lines(path: str, batch_bytes: int) -> Iterator[Lines]:
    """Up to the sequences that may end the file."""
    for lines in TextFile(path, lambda _: False).batches(batch_bytes):
        if (b"##FASTA" in lines.data or b"\n>" in lines.data or lines.data[:1] == b">") and (
            found := SEQUENCES.search(lines.data)
        ):
            yield replace(lines, data=lines.data[: found.start()])
            return
        yield lines


def features(lines: Lines) -> schema.Features:
    rows = Rows(lines, "\t", "^(#|$)")
    rows.require((rows.widths == ATTRIBUTES) | (rows.widths == ATTRIBUTES + 1), "expected 9 columns, separated by tabs")
    starts, ends = rows.positions(START, "start") - 1, rows.positions(END, "end")
    rows.require((starts >= 0) & (starts <= ends), "the start must be at least 1, and not past the end")
    score, strand, phase = schema.scores(rows.texts(SCORE)), schema.strands(rows.cells(STRAND)), rows.texts(PHASE)
    rows.require(is_valid(score) == is_valid(rows.texts(SCORE)), "the score is not a number")
    rows.require(is_valid(strand), "the strand is not one of + - . ?")
    rows.require(numbers(pc.is_in(phase, strings(list("012")))) == is_valid(phase), "the phase is not 0, 1, 2 or a dot")
    columns = {
        "referenceName": _unescaped(rows.names(SEQID, "contig")),
        "start": wrap(starts),
        "end": wrap(ends),
        "featureType": _unescaped(rows.texts(TYPE)),
        "source": _unescaped(rows.texts(SOURCE)),
        "score": score,
        "strand": strand,
        "phase": phase.cast(pa.int32()),
    }
    return schema.Features.of(columns | _attributes(rows))


def _attributes(rows: Rows) -> dict[str, pa.Array]:
    items = pc.split_pattern(rows.texts(ATTRIBUTES), ";")
    texts = pc.ascii_trim(items.values, " ")
    is_item = numbers(pc.binary_length(texts)) > 0
    row_of, pairs = numbers(pc.list_parent_indices(items))[is_item], texts.filter(wrap(is_item))
    pairs = pc.split_pattern(pairs, "=", max_splits=1)
    rows.require(
        _no_row_in(rows, row_of[np.diff(numbers(pairs.offsets)) < 2]), "an attribute is not key=value; is it GTF?"
    )
    keys, values = (pairs.values.take(wrap(numbers(pairs.offsets)[:-1] + side)) for side in (0, 1))
    row_of, keys, values = _merged(row_of, keys, values)

    def attribute(key: str) -> pa.Array:
        found, index = np.flatnonzero(numbers(pc.is_in(keys, strings([key])))), np.full(len(rows), -1)
        index[row_of[found]] = found
        return values.take(wrap(index, index >= 0))

    parents = pc.split_pattern(attribute("Parent"), ",")
    offsets = wrap(np.searchsorted(row_of, np.arange(len(rows) + 1)).astype(np.int32))
    return {
        "name": _unescaped(attribute("Name")),
        "featureId": _unescaped(attribute("ID")),
        "parentIds": pa.ListArray.from_arrays(wrap(numbers(parents.offsets)), _unescaped(parents.values)),
        "attributes": pa.MapArray.from_arrays(offsets, _unescaped(keys), _unescaped(values)),
    }


def _no_row_in(rows: Rows, culprits: np.ndarray) -> np.ndarray:
    return np.bincount(culprits, minlength=len(rows)) == 0


def _merged(row_of: np.ndarray, keys: pa.Array, values: pa.Array) -> tuple[np.ndarray, pa.Array, pa.Array]:
    """A map has each key once, so a key that a row repeats gets its values as GFF3 lists them: with commas."""
    codes = keys.dictionary_encode()
    pairs = row_of.astype(np.int64) * len(codes.dictionary) + numbers(codes.indices)
    if np.diff(np.sort(pairs)).all():
        return row_of, keys, values
    _, first, group = np.unique(pairs, return_index=True, return_inverse=True)
    order = np.argsort(first[group], kind="stable")
    first.sort()
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    offsets = wrap(np.append(starts, len(order)).astype(np.int32))
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, values.take(wrap(order))), strings([","])[0])
    return row_of[first], keys.take(wrap(first)), joined


def _unescaped(texts: pa.Array) -> pa.Array:
    escaped = wrap(numbers(pc.match_substring(texts, "%")))
    if not escaped.true_count:
        return texts
    distinct = texts.filter(escaped).dictionary_encode()
    plain = strings([unquote(text, errors="backslashreplace") for text in distinct.dictionary.to_pylist()])
    return pc.replace_with_mask(texts, escaped, plain.take(distinct.indices))
