import os
import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    example: Annotated[bool, typer.Option("--example", help="Add small inputs for every branch.")] = False,
) -> None:
    """Start a project: a folder with a config and a sample sheet."""
    from seqmill.project.create import create

    create(folder, example=example)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run a project's workflow."""
    from seqmill.project import BUNDLE

    snakefile = str(BUNDLE / "workflow" / "Snakefile")
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", "-c", "all", "-s", snakefile, *context.args])
