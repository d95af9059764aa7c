"""A command on `IN... OUT` that is given no output, like `seqmill convert *.bam`, must not replace its last input."""

from collections.abc import Sequence
from pathlib import Path

from seqmill.engine import Engine
from seqmill.errors import InputError
from seqmill.formats import dataset, fastx, kinds, storage


def refuse_forgotten_output(command: str, inputs: Sequence[str], output: str, engine: Engine) -> None:
    """An output that is named like an input is replaced only if this command can be seen to have written it."""
    if storage.is_pipe(output) or _format(output) not in map(_format, inputs):
        return
    found = storage.status(output)
    is_data = dataset.is_dataset(output) or (found.is_file and found.size)
    if is_data and not _written_by(command, output, engine):
        advice = "name the output after the inputs, or delete this file to have it replaced"
        raise InputError(output, f"exists and looks like one more input; {advice}")


def _format(path: str) -> str:
    name = Path(path.partition("?")[0].lower())
    return Path(name.stem).suffix if name.suffix in fastx.COMPRESSED[1:] else name.suffix


def _written_by(command: str, path: str, engine: Engine) -> bool:
    """Only a header of reads names its program. Any other dataset is at least seqmill's."""
    from seqmill.formats.reads.source import Source

    if kinds.kind_of(path) != kinds.READS:
        return dataset.is_dataset(path)
    try:
        programs = list(Source([path]).open(engine).header.entries("@PG"))
    except InputError:  # so it is no input either
        return True
    return bool(programs) and programs[-1].get("CL", "").split()[:2] == ["seqmill", command]
