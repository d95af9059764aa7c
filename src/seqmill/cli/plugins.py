"""Running users' own functions."""

from typing import TYPE_CHECKING, Annotated

import typer

from seqmill.cli.options import Inputs, Reference, Regions, Where, assignments, on_engine

if TYPE_CHECKING:
    from seqmill.engine import Engine

app = typer.Typer()


@app.command()
@on_engine
def plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="FILE.py, FILE.py:FUNCTION, or an installed plugin.")],
    inputs: Inputs,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help=".tsv, .tsv.gz or .parquet.")] = "-",
    arguments: Annotated[
        list[str] | None, typer.Option("--arg", "-a", metavar="KEY=VALUE", help="For the function. May be repeated.")
    ] = None,
    reference: Reference = None,
    where: Where = None,
    regions: Regions = None,
    *,
    engine: "Engine",
) -> None:
    """Run your own Python function over the reads."""
    from seqmill.formats.reads.source import Source
    from seqmill.reads.plugins import run_plugin

    source = Source(inputs, where, regions or (), reference)
    run_plugin(name, source, output, engine, assignments(arguments, "--arg KEY=VALUE"))
