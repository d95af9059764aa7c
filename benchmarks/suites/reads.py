"""Conversion and preprocessing of 2M reads."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import pysam
from harness import SEQMILL, Case, shell
from suites import _reads_inputs

PIPE = "samtools fixmate -mu {bam} - | samtools sort -u -@2 - | samtools markdup -@2 - peer.bam"
MARK = "--sort --mark-duplicates --metrics ours.metrics"
ALL_STEPS = MARK + " --realign --recalibrate --reference {fasta} --known-sites {vcf}"


def polars_bio(folder: Path, bam: str) -> tuple[str, tuple[str]]:
    """The peer's name and command. It must be told the tags: it gets those of the first reads."""
    if not (folder / "polars-bio").exists():  # it needs an older pyarrow than we do
        shell(f"'{sys.executable}' -m venv polars-bio && polars-bio/bin/pip install -q polars-bio", folder)
    with pysam.AlignmentFile(str(folder / bam), check_sq=False) as reads:
        tags = sorted({tag for read in itertools.islice(reads.fetch(until_eof=True), 1000) for tag, _ in read.tags})
    program = f"import polars_bio; polars_bio.scan_bam({bam!r}, tag_fields={tags}).sink_parquet('peer.parquet')"
    return "polars-bio", (f'polars-bio/bin/python -c "{program}"',)


def cases(folder: Path) -> Iterator[Case]:
    _reads_inputs.make(folder)
    for order, bam in {"aligner's order": "raw.bam", "sorted": "sorted.bam"}.items():
        command, peer = f"{SEQMILL} convert {bam} ours.parquet", polars_bio(folder, bam)
        yield Case(f"BAM to Parquet, {order}", command, *peer, 1.5, size_of=("ours.parquet", bam))
    preprocess, pipe = (
        f"{SEQMILL} preprocess raw.bam",
        ("samtools fixmate, sort, markdup", (PIPE.format(bam="raw.bam"),)),
    )
    yield Case("BAM to sorted, marked Parquet", f"{preprocess} ours.parquet {MARK}", *pipe, 3)
    steps = ALL_STEPS.format(fasta="ref.fa", vcf="known.vcf")
    yield Case("the same with realignment and BQSR", f"{preprocess} ours.parquet {steps}", *pipe, 1.2)
    yield Case(
        "BAM to sorted, marked, indexed BAM",
        f"{preprocess} ours.bam {MARK}",
        *pipe,
        1,
        size_of=("ours.bam", "sorted.bam"),
    )
