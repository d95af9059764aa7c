"""Only the places of a VCF's variants, streamed in bounded batches: quick enough for all of dbSNP.

    sites = SitesFile("dbsnp.vcf.gz")
    engine.map("sites", task, sites.pieces(engine))      # task(piece) goes through piece()

A batch has `referenceName` (dictionary-encoded), and `start` and `end` (0-based, half-open; the end follows from
INFO's END, or else from REF). With `alleles` it also has the columns `ID`, `REF` and `ALT` as the file spells them.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from seqmill.engine import Engine
from seqmill.engine.arrays import wrap
from seqmill.files import StrPath
from seqmill.formats.lines import Lines, Piece
from seqmill.formats.variants import scan
from seqmill.formats.variants.text import open_vcf

SitesPiece = Callable[[], Iterator[pa.RecordBatch]]


class SitesFile:
    """VCF (plain, gzipped or bgzipped) or BCF. Go through either `pieces` or `batches`, once."""

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        header, self._file = open_vcf(self.path, sites_only=True)
        self.contigs: dict[str, int | None] = header.contigs  # perhaps not all that the sites are on

    def pieces(self, engine: Engine, alleles: bool = False) -> Iterator[SitesPiece]:
        """Picklable, and in file order."""
        for piece in self._file.pieces(engine.split_bytes(self._file.estimated_bytes), engine.batch_bytes):
            yield partial(_read, piece, alleles)

    def batches(self, alleles: bool = False, batch_bytes: int = 2**22) -> Iterator[pa.RecordBatch]:
        return _read(partial(self._file.batches, batch_bytes), alleles)


def _read(piece: Piece, alleles: bool) -> Iterator[pa.RecordBatch]:
    return (batch for lines in piece() if (batch := _sites(lines, alleles)).num_rows)


def _sites(lines: Lines, alleles: bool) -> pa.RecordBatch:
    sites = scan.scan(lines)
    columns = {
        "referenceName": scan.column_text(lines, sites, scan.CHROM).dictionary_encode(),
        "start": wrap(sites.starts),
        "end": wrap(sites.ends),
    }
    for name, column in {"ID": scan.ID, "REF": scan.REF, "ALT": scan.ALT}.items() if alleles else ():
        columns[name] = scan.column_text(lines, sites, column)
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
