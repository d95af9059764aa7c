"""Damaged FASTA and damaged results are refused in a line, or handled without a crash."""

import gzip
import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from seqmill.errors import InputError
from seqmill.search import blast_formats, fasta, hmmscan, tables
from seqmill.search.chunks import Chunk, Part, Sizing, Store, cut
from tests.damage import damaged
from tests.search.helpers import unchunked

FASTA = b"".join(b">s%d some title\nMKVLAAGIVG\nLLLAQW\n" % number for number in range(8))
PIECES = [b">", b"\n>", b"\n", b"\r", b"\r\n", b" ", b"\xef\xbb\xbf", b"\n;", b"\xff", b"\t", b"9" * 5000]


@pytest.mark.parametrize("packed", [False, True])
def test_no_residue_of_a_damaged_fasta_is_lost_unnoticed(monkeypatch, packed):
    monkeypatch.setattr(fasta, "_BLOCK", 50)
    outcomes, store = Counter(), Store(Path())
    for data in damaged(gzip.compress(FASTA, mtime=0) if packed else FASTA, 200, PIECES):
        Path("a").write_bytes(data)
        try:
            chunks = cut("a", store, Sizing(60, 60, 0), lambda record, _: record)
        except InputError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        lines = (FASTA if data.startswith(b"\x1f\x8b") else data).removeprefix(b"\xef\xbb\xbf").splitlines()
        kept = b"".join(line for line in lines if not line.lstrip().startswith((b";", b"#")))
        written = b"".join(store.queries(chunk.digest).read_bytes() for chunk in chunks)
        assert re.findall(rb"[>\w]", written) == re.findall(rb"[>\w]", kept), data
    assert outcomes["refused"] > 10 and (packed or outcomes["read"] > 100), outcomes


def merged(merge, first, second):
    parts = []
    for number, text in enumerate((first, second)):
        (path := Path(str(number))).write_bytes(text)
        parts.append(Part(Chunk("", number, 1, 0, 0), Path(), path))
    merge(parts, out := io.BytesIO())
    return out.getvalue()


def check_merger(merge, result, *, has_tail):
    for broken in damaged(result, 60, PIECES):
        for pair in ((result, broken), (broken, result)):
            with suppress(InputError):
                assert len(merged(merge, *pair)) < 2 * len(result + broken)
    for length in range(0, len(result) // 2, len(result) // 20) if has_tail else ():
        with pytest.raises(InputError, match="cut short"):
            merged(merge, result, result[:length])


@pytest.mark.parametrize("outfmt", blast_formats.LAYOUTS)
def test_blasts_mergers(data, outfmt):
    def merge(parts, out):
        if outfmt == blast_formats.SAM:
            return blast_formats.merge_sam(parts, out, "blastn", queries_are_reads=False, numbered=True)
        return blast_formats.merge_reports(parts, out, outfmt)

    result = unchunked(data / "nucl_named.fa", "blastn", "-db", data / "nucl", "-outfmt", outfmt).encode()
    check_merger(merge, result, has_tail=outfmt in (0, 5, 7, 15, 16))


@pytest.mark.parametrize(("kind", "real"), {"domtblout": "dom", "pfamtblout": "pfam", "text": "out"}.items())
def test_hmmscans_mergers(data, kind, real):
    lines = (data / f"real.{real}").read_bytes().splitlines(keepends=True)
    result = b"".join(lines[:60] + lines[-10:])
    check_merger(lambda parts, out: hmmscan.merge_outputs(kind, parts, out, "q", "db", ""), result, has_tail=True)


@pytest.mark.parametrize("read", [tables.read_hits, tables.read_domains])
def test_damaged_results_as_tables(data, read):
    hits = b"q\ts\t90.0\t50\t5\t0\t60\t11\t1\t50\t1e-5\t40\t200\t50\t45\t95.0\ttitle\n" * 3
    refused = 0
    for broken in damaged(hits if read is tables.read_hits else (data / "real.dom").read_bytes()[:1500], 100, PIECES):
        Path("result").write_bytes(broken)
        try:
            read({"a": "result"}).read_all()
        except InputError:
            refused += 1
    assert refused > 20
