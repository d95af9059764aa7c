"""The names by which SQL knows a project's results and other Parquet tables."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from seqmill.formats import dataset, kinds

# Folders of results/ that hold one table for each sample or call set, and the column that tells these apart.
TOGETHER = {"reads": "sample", "kmers": "sample", "plugins": "sample", "variants": "callset"}
GENOTYPES = "genotypes"


@dataclass(frozen=True)
class Table:
    paths: Mapping[str, str]  # by the value of `label`
    label: str | None = None
    genotypes: bool = False  # whether it is the genotypes of these variants


def find_tables(folder: Path, named: Mapping[str, str]) -> dict[str, Table]:
    """Those that are named, then the results of a project in this folder, then NAME.parquet in the folder itself."""
    results = {
        path.relative_to(folder / "results").with_suffix("").parts: str(path) for path in _in(folder / "results")
    }
    groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for (*parents, name), path in results.items():
        if parents and parents[0] in TOGETHER:
            groups[tuple(parents)][name] = path
    loose = [path for path in sorted(folder.glob("*.parquet")) if not path.name.startswith(".")]
    ranks = [
        [(name, Table({name: path})) for name, path in named.items()],
        [("_".join(parents), Table(paths, TOGETHER[parents[0]])) for parents, paths in groups.items()],
        [("_".join(words), Table({words[-1]: path})) for words, path in results.items()],
        [(path.stem, Table({path.stem: str(path)})) for path in loose],
        [(words[-1], Table({words[-1]: path})) for words, path in results.items() if words[0] not in TOGETHER],
    ]
    tables: dict[str, Table] = {}
    for rank in ranks:
        rank += [(_genotypes_name(name), Table(t.paths, t.label, True)) for name, t in rank if _holds_variants(t)]
        _add_unambiguous(tables, rank)
    _add_unambiguous(tables, [(re.sub(r"\W", "_", name), table) for name, table in tables.items()])
    return tables


def _in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        found = sorted(name for name in [*folders, *files] if name.endswith(".parquet") and not name.startswith("."))
        folders[:] = sorted(name for name in folders if name not in found and not name.startswith("."))
        yield from (Path(parent, name) for name in found)


def _holds_variants(table: Table) -> bool:
    return all(dataset.kind_in(path) == kinds.VARIANTS for path in table.paths.values())


def _genotypes_name(name: str) -> str:
    branch, mark, rest = name.partition("_")
    return GENOTYPES + mark + rest if branch == kinds.VARIANTS else f"{name}_{GENOTYPES}"


def _add_unambiguous(tables: dict[str, Table], candidates: list[tuple[str, Table]]) -> None:
    """SQL ignores case. A name that would fit two tables is given to neither."""
    taken, claims = {name.lower() for name in tables}, defaultdict(list)
    for name, table in candidates:
        claims[name.lower()].append((name, table))
    tables.update(found[0] for name, found in claims.items() if len(found) == 1 and name not in taken)
