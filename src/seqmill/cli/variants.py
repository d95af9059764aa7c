"""Commands on variants."""

from typing import TYPE_CHECKING, Annotated

import typer

from seqmill.cli.options import Inputs, Regions, Where, on_engine

if TYPE_CHECKING:
    from seqmill.engine import Engine

app = typer.Typer()


@app.command()
@on_engine
def allele_counts(
    inputs: Inputs,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help=".tsv, .tsv.gz or .parquet.")] = "-",
    samples: Annotated[str | None, typer.Option("--samples", "-s", metavar="A,B", help="Count only these.")] = None,
    where: Where = None,
    regions: Regions = None,
    *,
    engine: "Engine",
) -> None:
    """Count each site's alternate alleles (AC) and called alleles (AN)."""
    from seqmill.formats.located import Source
    from seqmill.variants.allele_counts import write_allele_counts

    names = [name.strip() for name in samples.split(",")] if samples is not None else None
    write_allele_counts(Source(inputs, where, regions or ()), output, engine, names)
