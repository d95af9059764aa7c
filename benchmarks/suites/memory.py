"""Preprocessing with every step under `--memory 1G`: the peak should stay under 1,424 MB."""

from collections.abc import Iterator
from pathlib import Path

from harness import SEQMILL, Case
from suites import _reads_inputs
from suites.reads import ALL_STEPS


def command(bam: str, fasta: str = "ref.fa", vcf: str = "known.vcf") -> str:
    return f"{SEQMILL} preprocess {bam} ours.parquet --memory 1G --tmp-dir . {ALL_STEPS.format(fasta=fasta, vcf=vcf)}"


def cases(folder: Path) -> Iterator[Case]:
    _reads_inputs.make_large(folder)
    _reads_inputs.make_awkward(folder)
    _reads_inputs.make_dbsnp(folder)
    (folder / "none.vcf").write_text(_reads_inputs.VCF_HEADER)
    large = command("large.bam", "large.fa", "large.vcf")
    yield Case("all steps in 1G: 20M reads", large, "seqmill on 2M", (command("raw.bam"),), 1 / 13)
    yield Case("all steps in 1G: 2M reads at one position", command("pile.bam"))
    yield Case("all steps in 1G: 2M reads on 100,000 contigs", command("scaffolds.bam", "scaffolds.fa", "none.vcf"))
    yield Case("all steps in 1G: 800 reads of a megabase", command("long.bam"))
    yield Case("all steps in 1G: 150M known sites", command("human.bam", "human.fa", "dbsnp.vcf.gz"))
