"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seqmill.errors import SeqmillError

if TYPE_CHECKING:
    from seqmill.engine import Engine

Inputs = Annotated[list[str], typer.Argument(metavar="IN", help="Files in any supported format; - for a pipe.")]
Project = Annotated[Path, typer.Option("--directory", "-d", metavar="DIR", help="The project's folder.")]
Where = Annotated[
    str | None, typer.Option(metavar="SQL", help="Only rows that meet this, such as 'mappingQuality >= 30'.")
]
Regions = Annotated[
    list[str] | None,
    typer.Option("--region", "-r", metavar="CONTIG:FROM-TO", help="Only what overlaps it; 1-based. May be repeated."),
]
Reference = Annotated[Path | None, typer.Option(metavar="FASTA", help="The genome that the reads were aligned to.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="[default: all cores]")]
Memory = Annotated[str, typer.Option(metavar="SIZE", help="Beyond this, data spills to disk.")]
TmpDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Where it spills.  [default: $TMPDIR]")]
EngineName = StrEnum("EngineName", ["local", "spark"])


def assignments(words: list[str] | None, form: str) -> dict[str, str]:
    """From a repeated option of the form KEY=VALUE."""
    if not all("=" in word[1:] for word in words or ()):
        raise SeqmillError(f"write it as {form}")
    return {key: value for key, _, value in (word.partition("=") for word in words or ())}


def _open_engine(
    threads: Threads = None,
    memory: Memory = "2G",
    tmp_dir: TmpDir = None,
    engine_name: Annotated[
        EngineName | None, typer.Option("--engine", case_sensitive=False, help="[default: local]")
    ] = None,
    spark_master: Annotated[
        str | None, typer.Option(metavar="URL", help="Implies --engine spark.  [default: this machine]")
    ] = None,
    spark_conf: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any setting of Spark. May be repeated.")
    ] = None,
) -> "Engine":
    from seqmill.engine import Settings, open_engine

    conf = assignments(spark_conf, "--spark-conf KEY=VALUE")
    engine = str(engine_name or ("spark" if spark_master or conf else "local"))
    return open_engine(Settings(threads, memory, tmp_dir, engine=engine, spark_master=spark_master, spark_conf=conf))


def on_engine(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the engine's options in place of its keyword parameter `engine`, and run it on that engine."""
    shared = inspect.signature(_open_engine).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "engine"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in [*own, *shared.values()]]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        with _open_engine(**{name: arguments.pop(name) for name in shared}) as engine:
            command(**arguments, engine=engine)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
