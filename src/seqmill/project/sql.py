"""DuckDB over a project's results and any other Parquet tables."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from seqmill.engine import Settings
from seqmill.engine.arrays import Texts
from seqmill.errors import InputError, SeqmillError
from seqmill.files import StrPath, whole
from seqmill.formats import dataset, duck, storage
from seqmill.formats.variants.genotypes import genotypes_query
from seqmill.machine import cores
from seqmill.project.tables import Table, find_tables

Connection = duckdb.DuckDBPyConnection
PATH_IN_QUERY = re.compile(r"""(?i)\b(?:from|join|describe|summarize)\s+(['"])(.+?)\1""")
ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
ROWS_ON_SCREEN = 100


def connect(project: StrPath = ".", tables: Mapping[str, StrPath] | None = None) -> Connection:
    """With a view for each of the project's tables, and for each of `tables`."""
    connection = duck.connect()
    for name, table in _catalog(project, tables).items():
        _create_view(connection, name, table)
    return connection


def list_tables(project: StrPath = ".", tables: Mapping[str, StrPath] | None = None) -> Iterator[str]:
    if not (catalog := _catalog(project, tables)):
        raise InputError(project, "has no Parquet tables, nor results with any; name one with --table NAME=PATH")
    width = max(map(len, catalog))
    for name, table in sorted(catalog.items()):
        first, *others = table.paths.values()
        yield f"{name:{width}}  {first}" + (f" and {len(others)} more, by {table.label}" if others else "")


def run_query(
    query: str,
    output: StrPath | None = None,
    project: StrPath = ".",
    tables: Mapping[str, StrPath] | None = None,
    settings: Settings | None = None,
) -> None:
    """Show the result as a table, or write it to a .parquet or .tsv file; `-` is TSV on the standard output."""
    if not (output is None or os.fspath(output) == "-" or storage.has_extension(output, ".parquet", ".tsv")):
        raise InputError(output, "is not named .tsv or .parquet")
    catalog = _catalog(project, tables)
    quoted = {path: Table({path: path}) for _, path in PATH_IN_QUERY.findall(query) if _is_folder_or_url(path)}
    used = quoted | {name: table for name, table in catalog.items() if _may_use(query, name)}
    with _session(settings or Settings(), catalog) as connection:
        for name, table in used.items():
            _create_view(connection, name, table)
        if (result := connection.sql(query)) is None:  # a statement such as COPY
            return
        if output is None:
            result.show(max_rows=ROWS_ON_SCREEN, max_width=shutil.get_terminal_size().columns)
        elif os.fspath(output) == "-":
            sys.stdout.buffer.writelines(_tab_separated(result))
            sys.stdout.buffer.flush()
        else:
            read = [path for table in used.values() for path in table.paths.values()]
            with whole(output, inputs=[*read, *(path for _, path in PATH_IN_QUERY.findall(query))]) as draft:
                if storage.has_extension(output, ".parquet"):
                    result.to_parquet(str(draft), compression="zstd")
                else:
                    with draft.open("wb") as file:
                        file.writelines(_tab_separated(result))


def _catalog(project: StrPath, tables: Mapping[str, StrPath] | None) -> dict[str, Table]:
    if not Path(project).is_dir():
        raise InputError(project, "no such folder")
    named = {name: os.fspath(path) for name, path in (tables or {}).items()}
    for path in named.values():
        storage.info(path)
    return find_tables(Path(project), named)


def _is_folder_or_url(path: str) -> bool:
    return storage.is_url(path) or Path(path).is_dir()


def _may_use(query: str, name: str) -> bool:
    """Making a view opens its files, so only those are made that the query mentions, unless it asks about all."""
    words = rf"{re.escape(name)}|show\s+(all\s+)?tables|information_schema|duckdb_\w+"
    return bool(re.search(rf"(?i)(?<!\w)({words})(?!\w)", query))


@contextmanager
def _session(settings: Settings, catalog: Mapping[str, Table]) -> Iterator[Connection]:
    limits = settings.memory, settings.threads or cores(), settings.tmp_dir
    try:
        with duck.bounded(*limits, python_enable_replacements=False) as connection:
            yield connection
    except (duckdb.Error, pa.ArrowException) as error:
        message = str(error).strip()
        if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
            names = ", ".join(sorted(catalog)[:20]) or "none here; run this in a project, or give --table NAME=PATH"
            message = f"{message.splitlines()[0]} The tables are: {names}"
        elif "No extension found" in message:
            message = f"{message.splitlines()[0]}. `seqmill convert` makes a dataset of reads, variants or features"
        raise SeqmillError(message) from None


def _create_view(connection: Connection, name: str, table: Table) -> None:
    selects = []
    for value, path in table.paths.items():
        rows = _rows(connection, path)
        if table.genotypes:
            rows = f"({genotypes_query(rows, dataset.open_dataset(path).schema)})"
        label = f"{duck.literal(value)} AS {table.label}, " if table.label else ""
        selects.append(f"SELECT {label}* FROM {rows}")
    while len(selects) > 1:  # in pairs: a chain of hundreds of samples would be too deep for the parser
        pairs = (selects[at : at + 2] for at in range(0, len(selects), 2))
        selects = [" UNION ALL BY NAME ".join(f"({select})" for select in pair) for pair in pairs]
    connection.execute(f"CREATE VIEW {duck.identifier(name)} AS {selects[0]}")


def _rows(connection: Connection, path: str) -> str:
    """SQL for the rows of a Parquet file, a dataset, or any other folder of Parquet files."""
    if storage.info(path).is_file:
        files = [path]
    elif dataset.is_dataset(path):
        files = [storage.join(path, name) for name in (dataset.HEADER_FILE, *dataset.open_dataset(path).part_names)]
    else:
        files = [storage.join(path, name) for name in storage.names_in(path) if re.match(r"[^._].*\.parquet$", name)]
    if not files:
        raise InputError(path, "holds no Parquet file")
    if storage.is_url(path):
        import pyarrow.dataset

        alias, inner = f"remote {path}", [storage.locate(file)[1] for file in files]
        connection.register(alias, pyarrow.dataset.dataset(inner, filesystem=storage.locate(path)[0]))
        return duck.identifier(alias)
    listed = ", ".join(duck.literal(duck.exact_path(file)) for file in files)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def _tab_separated(result: duckdb.DuckDBPyRelation) -> Iterator[bytes | memoryview]:
    """A null is empty; a tab, newline or backslash within a value is escaped with a backslash."""
    cells = []
    for number, kind in enumerate(result.types, 1):
        cell = f"#{number}::VARCHAR"
        for character, escape in ESCAPES.items() if kind.id in ("varchar", "list", "struct", "map", "enum") else ():
            cell = f"replace({cell}, chr({ord(character)}), {duck.literal(escape)})"
        cells.append(f"coalesce({cell}, '')")
    reader = pa.RecordBatchReader.from_stream(result.project(f"concat({', chr(9), '.join(cells)}, chr(10))"))
    yield ("\t".join(name.translate(str.maketrans(ESCAPES)) for name in result.columns) + "\n").encode()
    try:
        for batch in reader:
            lines = Texts.of(batch[0])
            yield lines.data[lines.offsets[0] : lines.offsets[-1]].data
    except OSError as error:  # how Arrow passes on an error that DuckDB meets late
        raise SeqmillError(str(error).strip()) from None
