"""Reads from one format to another."""

from seqmill.engine import Engine
from seqmill.formats.reads.sink import Sink, Target
from seqmill.formats.reads.source import Source, Split


def convert(source: Source, target: Target, engine: Engine) -> None:
    reads = source.open(engine)
    with Sink(target, reads.paths, engine) as sink:
        sink.write("convert", reads.header.with_program("seqmill convert"), Split.chunks, reads.splits())
