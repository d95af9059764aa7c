"""Variants, their genotypes, and features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

from seqmill.api.table import Computed, Paths, Scan, Stored, Table, anchored, listed
from seqmill.engine import Engine, Settings, open_engine
from seqmill.errors import SeqmillError
from seqmill.files import StrPath
from seqmill.formats import kinds
from seqmill.formats.reads.source import both

if TYPE_CHECKING:
    from seqmill.formats.located import Source


def load_variants(
    paths: Paths,
    columns: Iterable[str] | None = None,
    where: str | None = None,
    *,
    regions: str | Iterable[str] = (),
    settings: Settings | None = None,
) -> "Variants":
    """From VCF, BCF or a dataset: a row for each site."""
    return Variants(
        anchored(paths), settings or Settings(), None if columns is None else listed(columns), where, listed(regions)
    )


def load_features(
    paths: Paths,
    columns: Iterable[str] | None = None,
    where: str | None = None,
    *,
    regions: str | Iterable[str] = (),
    settings: Settings | None = None,
) -> "Features":
    """From BED, GFF3 or a dataset."""
    return Features(
        anchored(paths), settings or Settings(), None if columns is None else listed(columns), where, listed(regions)
    )


@dataclass(frozen=True, repr=False)
class _Located(Stored):
    kind: ClassVar[str]

    paths: Sequence[str]
    settings: Settings
    columns: Sequence[str] | None = None
    condition: str | None = None
    regions: Sequence[str] = ()

    def where(self, condition: str) -> Self:
        """Only the rows that also meet this SQL condition."""
        return replace(self, condition=both(self.condition, condition))

    def select(self, *columns: str) -> Self:
        return replace(self, columns=columns)

    def count(self) -> int:
        return Stored.count(self.select("start"))

    @property
    def _source(self) -> "Source":
        from seqmill.formats.located import Source

        return Source(self.paths, self.condition, self.regions)

    def _scan(self, engine: Engine) -> Scan:
        from seqmill.variants.tables import open_table

        table = open_table(self._source, self.kind, engine, self.columns)
        return Scan(table.schema, table.read, table.splits, self.paths)


class Genotypes(_Located):
    kind = "genotypes"


class Variants(_Located):
    kind = kinds.VARIANTS

    def genotypes(self) -> Genotypes:
        """A row for each site and sample. Its conditions are on those rows."""
        if self.condition:
            raise SeqmillError("put the condition after genotypes(), or save these variants and load them")
        return Genotypes(self.paths, self.settings, regions=self.regions)

    def allele_counts(self, samples: Sequence[str] | None = None) -> Table:
        """AC and AN at each site."""
        from seqmill.variants.allele_counts import allele_counts

        return Computed(lambda engine: allele_counts(self._source, engine, samples), self.settings)

    def save(self, path: StrPath) -> None:
        """As a dataset, VCF or BCF; or, if columns were selected, those as a table."""
        from seqmill.variants.convert import convert_variants

        if self.columns:
            return super().save(path)
        with open_engine(self.settings) as engine:
            return convert_variants(self._source, path, engine)


class Features(_Located):
    kind = kinds.FEATURES

    def save(self, path: StrPath) -> None:
        """As a dataset; or, if columns were selected, those as a table."""
        from seqmill.variants.convert import convert_features

        if self.columns:
            return super().save(path)
        with open_engine(self.settings) as engine:
            return convert_features(self._source, path, engine)
