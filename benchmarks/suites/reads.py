"""Conversion and preprocessing of 2M reads."""

import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SEQMILL, Case, shell
from suites import _reads_inputs

POLARS_BIO = """polars-bio/bin/python -c '
import polars_bio
tags = "RG NM ms AS nn tp cm s1 s2 de rl".split()
polars_bio.scan_bam("{bam}", tag_fields=tags).sink_parquet("peer.parquet")'"""
PIPE = "samtools fixmate -mu raw.bam - | samtools sort -u -@2 - | samtools markdup -@2 - peer.bam"
MARK = "--sort --mark-duplicates --metrics ours.metrics"
ALL_STEPS = MARK + " --realign --recalibrate --reference {fasta} --known-sites {vcf}"


def cases(folder: Path) -> Iterator[Case]:
    _reads_inputs.make(folder)
    if not (folder / "polars-bio").exists():  # it needs an older pyarrow than we do
        shell(f"'{sys.executable}' -m venv polars-bio && polars-bio/bin/pip install -q polars-bio", folder)
    for order, bam in {"aligner's order": "raw.bam", "sorted": "sorted.bam"}.items():
        command, peer = f"{SEQMILL} convert {bam} ours.parquet", POLARS_BIO.format(bam=bam)
        yield Case(f"BAM to Parquet, {order}", command, "polars-bio", (peer,), 1.5, size_of=("ours.parquet", bam))
    preprocess, pipe = f"{SEQMILL} preprocess raw.bam", ("samtools fixmate, sort, markdup", (PIPE,))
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
