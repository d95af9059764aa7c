"""Commands on any kind of table."""

from typing import TYPE_CHECKING, Annotated

import typer

from seqmill.cli.options import Inputs, Reference, Regions, Where, on_engine

if TYPE_CHECKING:
    from seqmill.engine import Engine

app = typer.Typer()


@app.command()
@on_engine
def convert(
    inputs: Inputs,
    output: Annotated[str, typer.Argument(metavar="OUT")],
    reference: Reference = None,
    where: Where = None,
    regions: Regions = None,
    *,
    engine: "Engine",
) -> None:
    """Convert between formats, which follow from the names."""
    from seqmill.formats.reads.sink import Target
    from seqmill.formats.reads.source import Source
    from seqmill.reads.convert import convert

    convert(Source(inputs, where, regions or (), reference), Target(output, reference), engine)
