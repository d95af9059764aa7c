"""Commands that answer questions about reads. Their short options are those of samtools' command of that name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seqmill.cli.options import Inputs, Reference, Regions, Where, on_engine
from seqmill.errors import SeqmillError

if TYPE_CHECKING:
    from seqmill.engine import Engine
    from seqmill.formats.reads.source import Source

app = typer.Typer()

Samples = Annotated[list[str], typer.Argument(metavar="IN...", help="Reads in any format; each file is a sample.")]
Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="Text, .gz or .parquet; - is the standard output.")
]
Titles = Annotated[bool, typer.Option("--header", "-H", help="Begin with the columns' titles.")]


def _number(*names: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(*names, min=0, max=2**31 - 1, metavar="N", help=help)


def _flags(*names: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(*names, metavar="FLAGS", help=help, show_default=False)


def _source(paths: list[str], where: str | None, regions: list[str] | None, reference: Path | None) -> "Source":
    from seqmill.formats.reads.source import Source

    return Source(paths, where, regions or (), reference)


@app.command()
@on_engine
def flagstat(
    inputs: Inputs,
    output: Output = "-",
    reference: Reference = None,
    where: Where = None,
    regions: Regions = None,
    *,
    engine: "Engine",
) -> None:
    """Count reads by their flags, as samtools flagstat does."""
    from seqmill.reads.stats.flagstat import flagstat

    flagstat(_source(inputs, where, regions, reference), engine).write(output)


@app.command()
@on_engine
def depth(
    inputs: Samples,
    output: Output = "-",
    runs: Annotated[bool, typer.Option("--runs", help="A BED row for each stretch of equal depth.")] = False,
    window: Annotated[int | None, typer.Option(min=1, metavar="N", help="The mean in windows of N bases.")] = None,
    over: Annotated[Path | None, typer.Option(metavar="BED", help="The mean in each of its intervals.")] = None,
    sites: Annotated[Path | None, typer.Option(metavar="VCF", help="The depth at each of its sites.")] = None,
    bed: Annotated[Path | None, typer.Option("--bed", "-b", metavar="BED", help="Only within its intervals.")] = None,
    zeros: Annotated[
        int, typer.Option("-a", count=True, show_default=False, help="Zeros too; -aa also on contigs without reads.")
    ] = 0,
    titles: Titles = False,
    min_bq: Annotated[int, _number("--min-BQ", "-q", help="The least base quality.")] = 0,
    min_mq: Annotated[int, _number("--min-MQ", "-Q", help="The least mapping quality.")] = 0,
    min_length: Annotated[int, _number("--min-length", "-l", help="The least read length, less clips.")] = 0,
    deletions: Annotated[bool, typer.Option("--deletions", "-J", help="Count deletions too.")] = False,
    once: Annotated[bool, typer.Option("--overlaps-once", "-s", help="Count overlapping mates once.")] = False,
    allowed: Annotated[str, _flags("-g", help="Count these despite the default: UNMAP,SECONDARY,QCFAIL,DUP.")] = "0",
    excluded: Annotated[str, _flags("--excl-flags", "-G", help="Also leave out reads with any of these.")] = "0",
    any_of: Annotated[str, _flags("--incl-flags", help="Only reads with any of these.")] = "0",
    required: Annotated[str, _flags("--require-flags", help="Only reads with all of these.")] = "0",
    reference: Reference = None,
    where: Where = None,
    regions: Regions = None,
    *,
    engine: "Engine",
) -> None:
    """Depth of coverage at each base, as samtools depth gives it; or in runs, windows, intervals or at sites."""
    from seqmill.reads.stats import depth as forms
    from seqmill.reads.stats.filters import NOT_EVIDENCE, ReadFilter, parse_flags

    if sum(map(bool, (runs or bed, window, over, sites))) > 1:
        raise SeqmillError("--window, --over and --sites each stand alone: not with one another, --runs or --bed")
    left_out = NOT_EVIDENCE & ~parse_flags(allowed) | parse_flags(excluded)
    reads = ReadFilter(left_out, parse_flags(required), parse_flags(any_of), min_mq)
    counting = forms.Counting(reads, min_bq, min_length, deletions, once)
    sources = [_source([path], where, regions, reference) for path in inputs]
    if window:
        report = forms.depth_in_windows(sources, window, engine, counting, titles=titles)
    elif over:
        report = forms.depth_over_bed(sources, over, engine, counting, titles=titles)
    elif sites:
        report = forms.depth_at_sites(sources, sites, engine, counting, titles=titles)
    else:
        form = forms.depth_runs if runs else forms.depth
        report = form(sources, engine, counting, zeros=zeros, bed=bed, titles=titles)
    report.write(output)
