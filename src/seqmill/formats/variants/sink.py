"""Variants written as VCF or BCF. Tasks write parts of the text, which are then put together."""

import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.engine import Engine
from seqmill.files import StrPath
from seqmill.formats import bgzf, htslib
from seqmill.formats.located import Split
from seqmill.formats.parts import Joined, Parts
from seqmill.formats.variants.header import Header
from seqmill.formats.variants.schema import Layout, layout_of
from seqmill.formats.variants.source import text_of

Name = tuple[str, str]  # such as ("INFO", "DP")


def write_vcf(output: Joined, header: Header, splits: Iterable[Split], engine: Engine) -> None:
    written = engine.map("write VCF", partial(_write_part, output.parts, layout_of(header), False), splits)
    _join(header, (number for number, _ in written), output)


def write_bcf(output: Joined, path: StrPath, header: Header, splits: Iterable[Split], engine: Engine) -> None:
    """BCF refers to its header by number, so whatever the VCF used without declaring it is declared first."""
    parts = replace(output.parts, compressed=True)
    written = list(engine.map("write BCF", partial(_write_part, parts, layout_of(header), True), splits))
    header = header.declaring(name for _, names in written for name in names)
    command = ["bcftools", "view", "--no-version", "--threads", str(engine.threads), "-Ob", "-o", htslib.STDOUT, "-"]
    with htslib.running(command, path, stdin=subprocess.PIPE, stdout=output.file) as process:
        text = Joined(parts, cast(BinaryIO, process.stdin))
        _join(header, (number for number, _ in written), text)
        text.file.write(bgzf.END_OF_FILE)


def _write_part(parts: Parts, layout: Layout, with_names: bool, split: Split) -> tuple[int, list[Name]]:
    names: dict[Name, None] = {}
    with parts.open(split.number) as file:
        for chunk in split.chunks():
            file.writelines(parts.encoded(text_of(chunk, layout).data))
            if with_names:
                names |= dict.fromkeys(_names(chunk.batch(["referenceName", "filtersFailed", "infoOrder", "format"])))
    return split.number, list(names)


def _names(batch: pa.RecordBatch) -> Iterator[Name]:
    columns = {
        "contig": batch["referenceName"],
        "FILTER": batch["filtersFailed"].flatten(),
        "INFO": pc.split_pattern(pc.unique(batch["infoOrder"]), ";").flatten(),
        "FORMAT": pc.split_pattern(pc.unique(batch["format"]), ":").flatten(),
    }
    return ((kind, name) for kind, column in columns.items() for name in pc.unique(column).to_pylist())


def _join(header: Header, numbers: Iterable[int], output: Joined) -> None:
    output.file.writelines(output.parts.encoded(header.text.encode()))
    for number in numbers:
        output.append(number)
