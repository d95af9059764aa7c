"""Bulk data work for a sequencing lab: reads, k-mers, homology searches and BioSample tables.

    import seqmill
    reads = seqmill.load("sample.bam", where="NOT failedVendorQualityChecks")
    reads.kmers(21).to_polars()

The names here come from `seqmill.api` when first used, so that importing the package costs nothing.
"""

import importlib

__version__ = "0.1.0"
__all__ = [
    "Features",
    "InputError",
    "Kmers",
    "Reads",
    "SeqmillError",
    "Settings",
    "Table",
    "Variants",
    "load",
    "load_features",
    "load_kmers",
    "load_variants",
    "plugin",
    "sql",
]

TYPE_CHECKING = False  # checkers take this name as true; the real one would import typing
if TYPE_CHECKING:
    from seqmill.api import (
        Features,
        InputError,
        Kmers,
        Reads,
        SeqmillError,
        Settings,
        Table,
        Variants,
        load,
        load_features,
        load_kmers,
        load_variants,
        plugin,
        sql,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'seqmill' has no attribute {name!r}")
        return getattr(importlib.import_module("seqmill.api"), name)

    def __dir__():
        return [*globals(), *__all__]
