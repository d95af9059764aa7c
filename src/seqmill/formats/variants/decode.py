"""Lines of VCF as rows of the variants table.

Nothing is lost: where INFO or the genotypes hold something that the header's types cannot, such as an undeclared key,
the row also keeps that text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine.arrays import is_valid, numbers, strings, view, wrap
from seqmill.formats.lines import Lines
from seqmill.formats.located import Chunk
from seqmill.formats.variants import calls, fields, scan, values
from seqmill.formats.variants.scan import Sites
from seqmill.formats.variants.schema import GENOTYPE_PREFIX, Layout

GT = 0  # the first of FORMAT's fields in every layout
BYTES_PER_VALUE = 4  # of a batch's budget; a value's span and columns take about five times as much


def chunks_of(lines: Lines, layout: Layout, batch_bytes: int) -> Iterator["TextChunk"]:
    """Each field takes room in every row, so short lines under a long header are decoded a few at a time."""
    sites = scan.scan(lines)
    per_row = len(layout.info) + len(layout.samples) * (len(layout.format) + 1)
    count = min(-(-len(sites.starts) * per_row * BYTES_PER_VALUE // batch_bytes), len(sites.starts))
    for index in range(count):
        rows = slice(len(sites.starts) * index // count, len(sites.starts) * (index + 1) // count)
        yield TextChunk(lines, Sites(*(column[rows] for column in sites)), layout)


@dataclass(frozen=True)
class TextChunk(Chunk):
    lines: Lines
    sites: Sites
    layout: Layout

    def filter(self, mask: np.ndarray) -> Self:
        return replace(self, sites=Sites(*(column[mask] for column in self.sites)))

    def batch(self, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        wanted = self.layout.schema.names if columns is None else columns
        names = list(dict.fromkeys(name.partition(".")[0] for name in wanted))
        found = self._fixed(names)
        if {"info", "infoOrder", "infoText"} & set(names):
            found |= self._info()
        if {"genotypes", "genotypesText"} & set(names):
            chosen = [name.removeprefix(GENOTYPE_PREFIX) for name in wanted if name.startswith(GENOTYPE_PREFIX)]
            found |= self._genotypes(chosen or ["sampleId", *self.layout.format])
        return pa.RecordBatch.from_arrays([found[name] for name in names], names)

    def text(self) -> np.ndarray:
        """The lines as they were."""
        return scan.whole_lines(self.lines, self.sites)

    @cached_property
    def _data(self) -> np.ndarray:
        return view(self.lines.data)

    def _spans(self, column: int) -> np.ndarray:
        return self.sites.columns[:, column : column + 2] - np.array([0, 1], np.int32)

    def _column(self, column: int, dot_is_null: bool = True) -> pa.Array:
        return scan.column_text(self.lines, self.sites, column, dot_is_null)

    def _refuse(self, spans: np.ndarray, misfits: np.ndarray, cause: str) -> None:
        if (bad := misfits == values.NO_NUMBER).any():
            begin, end = spans[bad.argmax()].tolist()
            raise self.lines.error_at(begin, f"{cause}: {self.lines.data[begin:end].decode()[:60]!r}")

    def _fixed(self, names: Sequence[str]) -> dict[str, pa.Array]:
        decoders = {
            "referenceName": lambda: self._column(scan.CHROM, dot_is_null=False),
            "start": lambda: wrap(self.sites.starts),
            "end": lambda: wrap(self.sites.ends),
            "names": lambda: _split(self._column(scan.ID), ";"),
            "referenceAllele": lambda: self._column(scan.REF, dot_is_null=False),
            "alternateAllele": lambda: self._column(scan.ALT),
            "alternateAlleles": lambda: _split(self._column(scan.ALT), ","),
            "quality": self._quality,
            "filtersApplied": lambda: wrap(is_valid(self._filters)),
            "filtersPassed": lambda: wrap(self._passed, is_valid(self._filters)),
            "filtersFailed": lambda: _split(_only(self._filters, ~self._passed), ";"),
            "format": lambda: _only(self._column(scan.FORMAT, False), self._has_format & bool(self.layout.samples)),
        }
        return {name: decoders[name]() for name in names if name in decoders}

    def _quality(self) -> pa.Array:
        column, misfits = values.parse(self._data, self._spans(scan.QUAL), pa.float64())
        self._refuse(self._spans(scan.QUAL), np.where(misfits, values.NO_NUMBER, 0), "QUAL is not a number")
        return column

    @cached_property
    def _filters(self) -> pa.Array:
        return self._column(scan.FILTER)

    @cached_property
    def _passed(self) -> np.ndarray:
        return numbers(pc.is_in(self._filters, strings(["PASS"])))

    @property
    def _has_format(self) -> np.ndarray:
        return self.sites.columns[:, scan.FORMAT] < self.sites.line_ends

    def _info(self) -> dict[str, pa.Array]:
        (spans, irregular), order = fields.find_info(self.lines, self.sites, self.layout.info)
        columns = []
        for own, kind in zip(spans, self.layout.info.values(), strict=True):
            column, misfits = values.parse(self._data, own, kind)
            columns.append(column)
            irregular |= misfits > 0
        text = values.texts(self._data, self._spans(scan.INFO) * irregular[:, None])
        info = pa.StructArray.from_arrays(columns, list(self.layout.info))
        return {"info": info, "infoOrder": order, "infoText": text}

    def _genotypes(self, chosen: Sequence[str]) -> dict[str, pa.Array]:
        rows, samples, types = len(self.sites.starts), len(self.layout.samples), self.layout.format
        tails = np.column_stack([self.sites.columns[:, scan.SAMPLES], self.sites.line_ends])
        keys = fields.Keys.of(self._column(scan.FORMAT, dot_is_null=False), ":", list(types))
        columns, irregular = self._format_fields(tails, keys, chosen)
        if "sampleId" in chosen:
            indices = wrap(np.tile(np.arange(samples, dtype=np.int32), rows))
            columns["sampleId"] = pa.DictionaryArray.from_arrays(indices, strings(self.layout.samples), safe=False)
        found = [columns[name] if name in columns else pa.nulls(rows * samples, types[name]) for name in chosen]
        offsets = wrap(np.arange(rows + 1, dtype=np.int32) * samples)
        return {
            "genotypes": pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(found, list(chosen))),
            "genotypesText": values.texts(self._data, tails * irregular[:, None] * bool(samples)),
        }

    def _format_fields(
        self, tails: np.ndarray, keys: fields.Keys, chosen: Sequence[str]
    ) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The chosen ones that any line has, and which lines hold something that fits none."""
        rows, samples, types = len(tails), len(self.layout.samples), self.layout.format
        has_others, starts_with_calls = len(keys.numbers) > rows, (keys.numbers[keys.offsets[:-1]] == GT).all()
        if starts_with_calls and (list(chosen) == ["GT"] or not has_others):
            column = calls.leading(self._data, tails, samples, skip_others=has_others)
            if column is not None:
                return {"GT": column}, np.zeros(rows, bool)
        spans, irregular = fields.find_genotypes(self.lines, tails, keys, len(types), samples)
        used, columns = {GT, *np.unique(keys.numbers).tolist()}, {}
        for field, (name, kind) in enumerate(types.items()):
            if name in chosen and field in used:
                own, what = spans[field], "genotype" if field == GT else "number"
                columns[name], misfits = (
                    calls.in_spans(self._data, own) if field == GT else values.parse(self._data, own, kind)
                )
                if misfits.any():
                    self._refuse(own, misfits, f"FORMAT's {name} is not a {what}")
                    irregular |= misfits.reshape(rows, samples).any(axis=1)
        return columns, irregular


def _only(column: pa.Array, kept: np.ndarray) -> pa.Array:
    return column if kept.all() else column.take(wrap(np.arange(len(column)), kept))


def _split(column: pa.Array, separator: str) -> pa.Array:
    """Null becomes an empty list."""
    lists = pc.split_pattern(column, separator)
    return pa.ListArray.from_arrays(wrap(numbers(lists.offsets)), lists.values)
