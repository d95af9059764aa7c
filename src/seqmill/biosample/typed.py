"""The typed tables. Each distinct text is read once, and its reading is spread over the rows that hold it."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.biosample.arrays import column
from seqmill.biosample.tables import LONG, METADATA, SCHEMAS
from seqmill.biosample.values import LONGEST, UNREADABLE, Unread, dates, missing, packages, places, quantities
from seqmill.biosample.values.envo import Ontology, Term

Reader = Callable[[str], Any]  # gives a named tuple of columns, or a list of them
Row = dict[str, Any]

_BIOMES = ("env_broad_scale", "env_biome")  # the second, like the last two below, is a retired name
_ENVIRONMENTS = (*_BIOMES, "env_local_scale", "env_medium", "env_feature", "env_material")


def readers(envo: Path | None) -> dict[str, dict[str, Reader]]:
    """For each typed table, its attributes and their readers."""
    read_term = _ontology(envo, envo.stat().st_mtime_ns).read if envo else _no_ontology
    return {
        "sample_measurements": {name: partial(quantities.read, name=name) for name in quantities.SCALES},
        "sample_collection_dates": {"collection_date": dates.read},
        "sample_coordinates": {"lat_lon": places.point},
        "sample_countries": {"geo_loc_name": places.place},
        "sample_environments": {name: partial(read_term, is_biome=name in _BIOMES) for name in _ENVIRONMENTS},
    }


def reading(read: Reader, text: str) -> list[Row]:
    """The typed columns for one value: what it means, or why it is missing, or why it cannot be read."""
    if len(text) > LONGEST:
        return [{"problem": UNREADABLE}]
    if why := missing.reason(text):
        return [{"missing": why}]
    try:
        found = read(text)
    except Unread as problem:
        return [{"problem": str(problem)}]
    return [each._asdict() for each in (found if isinstance(found, list) else [found])]


def derive(tables: dict[str, pa.Table], envo: Path | None) -> dict[str, pa.Table]:
    """The typed tables, from those of `samples.extract`."""
    long, by_table = tables[LONG], readers(envo)
    names = pc.coalesce(long["harmonized_name"], long["attribute_name"])  # DDBJ's come harmonized, and unmarked
    long = long.set_column(long.column_names.index("harmonized_name"), "harmonized_name", names)
    long = long.filter(pc.is_in(names, pa.array([name for each in by_table.values() for name in each])))
    typed = {}
    for table, by_name in by_table.items():
        pieces = []
        for name, read in by_name.items():
            rows = long.filter(pc.equal(long["harmonized_name"], name))
            value, unit = column(rows, "value"), column(rows, "unit")
            texts = pc.coalesce(pc.binary_join_element_wise(value, unit, " "), value, "")
            texts = pc.if_else(pc.is_in(pc.utf8_lower(value), pa.array(list(missing.REASONS))), value, texts)
            rows = rows.select(["raw_id", "harmonized_name", "value"])
            pieces.append(_expand(table, rows, texts, partial(reading, read)))
        typed[table] = pa.concat_tables(pieces)
    paragraphs = tables["paragraphs"].filter(pc.match_substring(pc.field("value"), "keywords:", ignore_case=True))
    typed["sample_keywords"] = _expand("sample_keywords", paragraphs, column(paragraphs, "value"), _keywords)
    named = tables[METADATA].select(["raw_id", "package"]).rename_columns(["raw_id", "value"])
    typed["sample_checklists"] = pa.concat_tables(
        [_checklists("package", named), _checklists("model", tables["models"])]
    )
    return typed


def _expand(table: str, rows: pa.Table, texts: pa.Array, rows_for: Callable[[str], list[Row]]) -> pa.Table:
    """`rows`, each with the columns that `rows_for` makes of its text, and as often as it makes them."""
    schema, distinct = SCHEMAS[table], texts.dictionary_encode()
    added = pa.struct([field for field in schema if field.name not in rows.column_names])
    made = pa.array(map(rows_for, distinct.dictionary.to_pylist()), pa.list_(added)).take(distinct.indices)
    columns = dict(zip(added.names, made.flatten().flatten(), strict=True))
    rows = rows.take(pc.list_parent_indices(made))
    return pa.table([columns[name] if name in columns else rows[name] for name in schema.names], schema=schema)


def _checklists(source: str, rows: pa.Table) -> pa.Table:
    rows = rows.filter(pc.is_valid(rows["value"]))
    table = _expand(
        "sample_checklists",
        rows.select(["raw_id", "value"]),
        column(rows, "value"),
        lambda name: [{"source": source, **packages.checklist(name)._asdict()}],
    )
    if "version" not in rows.column_names:
        return table
    return table.set_column(
        table.column_names.index("version"), "version", pc.coalesce(rows["version"], table["version"])
    )


def _keywords(paragraph: str) -> list[Row]:
    return [{"keyword": word} for word in packages.keywords(paragraph)]


@lru_cache(maxsize=1)
def _ontology(obo: Path, _modified: int) -> Ontology:
    return Ontology(obo)


def _no_ontology(text: str, *, is_biome: bool) -> list[Term]:
    raise Unread("no ontology given")
