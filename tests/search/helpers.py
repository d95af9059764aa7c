import random
import shutil
from pathlib import Path

from Bio.SeqIO.FastaIO import SimpleFastaParser

from seqmill.search.spanner import search
from tests.support import run

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def records_of(path):
    with Path(path).open() as file:
        return list(SimpleFastaParser(file))


def write_fasta(path, records):
    Path(path).write_text("".join(f">{title}\n{sequence}\n" for title, sequence in records))
    return path


def proteins(count, length=60, seed=0, prefix="p"):
    rng = random.Random(seed)
    return [(f"{prefix}{number}", "".join(rng.choices(AMINO_ACIDS, k=length))) for number in range(count)]


def chunked(queries, *words, **options):
    search(queries, "chunked.out", [str(word) for word in words], **{"jobs": 2, **options})
    return Path("chunked.out").read_text()


def unchunked(queries, program, *words):
    return run(
        "rpsblast+" if program == "rpsblast" and not shutil.which(program) else program, "-query", queries, *words
    ).stdout


def job_log(path="jobs.tsv"):
    header, *rows = (line.split("\t") for line in Path(path).read_text().splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def rows(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def wrapped(program, script):
    """bin/PROGRAM, which runs `script` on each chunk, with the chunk in $queries, and then the real program."""
    real = shutil.which(program)
    path = Path("bin", program).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n[ "$1" = -version ] && {{ cat {path}.version 2>/dev/null; exec {real} "$@"; }}\n'
        f'queries=$(cat)\n{script}\necho "$queries" | {real} "$@"\n'
    )
    path.chmod(0o755)
    return path
