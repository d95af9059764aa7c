"""The `seqmill` command: arguments in, one library call. Commands import their libraries when run, to start fast."""

from typing import Annotated

import typer

from seqmill import __version__
from seqmill.cli import analysis, biosample, kmers, plugins, project, reads, search, serve, tables, variants
from seqmill.errors import reported

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for commands in (project, reads, kmers, analysis, variants, tables, plugins, search, biosample, serve):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"seqmill {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Bulk data work for a sequencing lab: reads, k-mers, homology searches and BioSample tables."""


def main() -> None:
    with reported():
        app(prog_name="seqmill")
