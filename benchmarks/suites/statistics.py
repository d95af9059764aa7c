"""flagstat, depth, pileup and the other questions about reads, from Parquet, beside samtools on the BAM."""

from collections.abc import Iterator
from pathlib import Path

from harness import SEQMILL, Case, shell
from suites import _reads_inputs

TO_FIVE_CONTIGS = r"""
samtools view -H --no-PG sorted.bam > header.sam
samtools view -e 'rname != "*"' -o placed.sam sorted.bam
renamed() {
    for copy in 1 2 3 4 5; do awk -v OFS='\t' -F'\t' -v n=$2 -v end=_$copy "$1"' { $n = $n end; print }' $3; done
}
{ grep ^@HD header.sam; renamed /^@SQ/ 2 header.sam; grep ^@RG header.sam; renamed 1 3 placed.sam; } |
    samtools view -@2 -o sorted10m.bam
rm header.sam placed.sam
samtools index -@2 sorted10m.bam
"""


def _make(folder: Path) -> None:
    """10M reads are the 2M on each of five contigs, so the depth stays what it was."""
    _reads_inputs.make(folder)
    steps = {
        "sorted10m.bam.bai": TO_FIVE_CONTIGS,
        "kb.bed": """awk -v OFS='\t' '{ for (i = 0; i < $2; i += 1000) print $1, i, i + 1000 }' ref.fa.fai > kb.bed""",
        "known.bed": """awk -v OFS='\t' '!/^#/ { print $1, $2 - 1, $2 }' known.vcf > known.bed""",
        "stats10m.parquet": f"{SEQMILL} convert sorted10m.bam stats10m.parquet",
        "stats.parquet": f"{SEQMILL} convert sorted.bam stats.parquet",
        "stats_raw.parquet": f"{SEQMILL} convert raw.bam stats_raw.parquet",
    }
    for output, command in steps.items():
        if not (folder / output).exists():
            shell(command, folder)


def cases(folder: Path) -> Iterator[Case]:
    _make(folder)
    contig = (folder / "ref.fa.fai").read_text().split()[0]
    region = f"{contig}_5:500001-510000"

    def beside(job: str, ours: str, theirs: str, floor: float | None = None) -> Case:
        return Case(job, f"{SEQMILL} {ours}", f"samtools {theirs.split()[0]}", (f"samtools {theirs}",), floor)

    yield beside("flagstat, 10M reads", "flagstat stats10m.parquet", "flagstat -@2 sorted10m.bam", 1)
    yield beside("depth, 10M reads", "depth stats10m.parquet", "depth -@2 sorted10m.bam", 1)
    yield beside("pileup, 2M reads", "pileup stats.parquet -f ref.fa", "mpileup -B -f ref.fa sorted.bam", 3)
    yield beside("flagstat of the BAM, 10M reads", "flagstat sorted10m.bam", "flagstat -@2 sorted10m.bam")
    yield beside("depth -s -q 20, 2M reads", "depth -s -q20 stats.parquet", "depth -@2 -s -q20 sorted.bam")
    yield beside("view, 2M reads", "view stats.parquet", "view -@2 sorted.bam")
    yield beside("view -c -q 30, 10M reads", "view -c -q30 stats10m.parquet", "view -@2 -c -q30 sorted10m.bam")
    yield beside("view of 10 kb, 10M reads", f"view stats10m.parquet -r {region}", f"view sorted10m.bam {region}")
    yield beside("depth in 1 kb windows, 2M reads", "depth --window 1000 stats.parquet", "bedcov kb.bed sorted.bam")
    at_sites = "depth -@2 -a -b known.bed sorted.bam"
    yield beside("depth at a VCF's sites, 2M reads", "depth --sites known.vcf stats.parquet", at_sites)
    yield beside("contigs --counts, 10M reads", "contigs --counts stats10m.parquet", "idxstats sorted10m.bam")
    for job, arguments in {
        "depth as runs, 10M reads": "depth --runs stats10m.parquet",
        "pileup of unsorted reads, 2M": "pileup stats_raw.parquet -f ref.fa",
        "tags --count NM, 10M reads": "tags --count NM stats10m.parquet",
        "compare, 2M reads against 2M": "compare stats_raw.parquet stats.parquet",
        "find-reads, 2M reads against 2M": "find-reads stats_raw.parquet stats.parquet 'positions!=0'",
    }.items():
        yield Case(job, f"{SEQMILL} {arguments}")
