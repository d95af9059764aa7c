"""VCF or BCF as a header and lines of text. htslib decodes BCF."""

import itertools
import subprocess
from collections.abc import Iterator
from functools import partial

from seqmill.formats import htslib, storage
from seqmill.formats.lines import TextFile
from seqmill.formats.variants.header import Header

BCF_MAGIC = b"BCF\2"


def open_vcf(path: str, sites_only: bool = False) -> tuple[Header, TextFile]:
    """`sites_only` allows the samples' columns to be left out."""
    file = TextFile(path, lambda line: line.startswith(b"#") or not line.strip(), partial(_decoder, path, sites_only))
    return Header.parse(file.header, path), file


def _decoder(path: str, sites_only: bool, first: bytes, rest: Iterator[bytes]) -> Iterator[bytes] | None:
    return _decoded(path, sites_only, itertools.chain([first], rest)) if first.startswith(BCF_MAGIC) else None


def _decoded(path: str, sites_only: bool, blocks: Iterator[bytes]) -> Iterator[bytes]:
    command = ["bcftools", "view", "--no-version", *["-G"] * sites_only, "-o", htslib.STDOUT, "-"]
    with storage.fed(blocks) as pipe, htslib.running(command, path, stdin=pipe, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield from iter(partial(process.stdout.read, 2**18), b"")
