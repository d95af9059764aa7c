"""The workbench."""

from pathlib import Path
from typing import Annotated

import typer

from seqmill.cli.options import Project

app = typer.Typer()

Dsn = Annotated[
    str | None,
    typer.Option("--dsn", metavar="DSN", help="The PostgreSQL for corrections and tasks.  [default: the project's]"),
]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="For each task.  [default: the cores, up to 4]")]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="Send large tasks to sge, pbs, torque or slurm.")]


@app.command()
def serve(
    project: Project = Path(),
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="[default: 8642, if free]")] = None,
    dsn: Dsn = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave queued tasks to `seqmill worker`.")] = False,
    threads: Threads = None,
    profile: Profile = None,
) -> None:
    """Browse and correct a project's results, and start tasks on them, in a web browser."""
    from seqmill.web import server

    server.serve(project, port=port, dsn=dsn, work=not no_worker, threads=threads, profile=profile)


@app.command()
def worker(project: Project = Path(), dsn: Dsn = None, threads: Threads = None, profile: Profile = None) -> None:
    """Run the workbench's queued tasks, on any machine that reaches its database."""
    from seqmill.web import server

    server.work(project, dsn=dsn, threads=threads, profile=profile)
