"""Commands on any kind of table."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seqmill.cli.options import Inputs, Memory, Reference, Regions, Threads, TmpDir, Where, assignments, on_engine

if TYPE_CHECKING:
    from seqmill.engine import Engine

app = typer.Typer()

Kind = StrEnum("Kind", ["reads", "variants", "features"])
Form = StrEnum("Form", ["table", "tsv"])


@app.command()
@on_engine
def convert(
    inputs: Inputs,
    output: Annotated[str, typer.Argument(metavar="OUT")],
    reference: Reference = None,
    where: Where = None,
    regions: Regions = None,
    kind: Annotated[Kind | None, typer.Option(help="What a pipe holds, where no name shows it.")] = None,
    *,
    engine: "Engine",
) -> None:
    """Convert between formats, which follow from the names.

    Reads: BAM, SAM, CRAM, FASTQ, FASTA. Variants: VCF, BCF. Features: BED, GFF3. Each to a dataset, NAME.parquet.
    """
    from seqmill.formats import kinds, located

    found = kind or kinds.kind_of_conversion(inputs, output)
    if found in (kinds.VARIANTS, kinds.FEATURES):
        from seqmill.variants.convert import convert_features, convert_variants

        converter = convert_variants if found == kinds.VARIANTS else convert_features
        converter(located.Source(inputs, where, regions or ()), output, engine)
        return
    from seqmill.formats.reads.sink import Target
    from seqmill.formats.reads.source import Source
    from seqmill.reads.convert import convert

    convert(Source(inputs, where, regions or (), reference), Target(output, reference), engine)


@app.command()
def sql(
    query: Annotated[
        str | None, typer.Argument(help="DuckDB's SQL; - reads it from a pipe. None lists the tables.")
    ] = None,
    directory: Annotated[Path, typer.Option("--directory", "-d", metavar="DIR", help="The project.")] = Path(),
    tables: Annotated[
        list[str] | None, typer.Option("--table", "-t", metavar="NAME=PATH", help="Name a dataset. May be repeated.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help=".tsv or .parquet.")] = None,
    form: Annotated[Form | None, typer.Option("--format", help="[default: a table on a terminal, else TSV]")] = None,
    threads: Threads = None,
    memory: Memory = "2G",
    tmp_dir: TmpDir = None,
) -> None:
    """Query a project's results, or any dataset, by name."""
    from seqmill.engine import Settings
    from seqmill.project.sql import list_tables, run_query

    named = assignments(tables, "--table NAME=PATH")
    if query is None:
        print(*list_tables(directory, named), sep="\n")
        return
    on_screen = form == Form.table if form else sys.stdout.isatty()
    text = sys.stdin.read().removeprefix("\ufeff") if query == "-" else query
    run_query(text, output or (None if on_screen else "-"), directory, named, Settings(threads, memory, tmp_dir))
