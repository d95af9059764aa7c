"""VCF or BCF as a header and lines of text. htslib decodes BCF."""

import subprocess
from collections.abc import Iterator
from functools import partial

from seqmill.formats import htslib, storage
from seqmill.formats.lines import TextFile
from seqmill.formats.variants.header import Header


def open_vcf(path: str, sites_only: bool = False) -> tuple[Header, TextFile]:
    """`sites_only` allows the samples' columns to be left out."""
    stream = _decoded(path, sites_only) if storage.has_extension(path, ".bcf") else None
    file = TextFile(path, lambda line: line.startswith(b"#") or not line.strip(), stream)
    return Header.parse(file.header, path), file


def _decoded(path: str, sites_only: bool) -> Iterator[bytes]:
    command = ["bcftools", "view", "--no-version", *["-G"] * sites_only, "-o", htslib.STDOUT, path]
    with htslib.running(command, path, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield from iter(partial(process.stdout.read, 2**18), b"")
