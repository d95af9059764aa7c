import re
from collections import Counter

import pysam
import pytest

from seqmill.engine import Settings
from seqmill.errors import SeqmillError
from seqmill.formats.reads.source import Source
from seqmill.reads.stats.filters import ReadFilter
from seqmill.reads.stats.pileup import Counting, output, pileup, routing
from tests.reads.stats.simulated import simulate, taken
from tests.support import refusal, run, seqmill

ENTRY = re.compile(r"([.,A-Za-z*#<>])((?:[+-]\d+)*)")
GAPS = {"*": "Deleted", "#": "Deleted", ">": "Skipped", "<": "Skipped"}
MEASURES = ["Depth", *"ACGTN", "Deleted", "Skipped", "Insertions", "Deletions", "Mismatches"]
OPTIONS = ["-B", "-d0", "--reverse-del", "--no-output-ends", "--no-output-ins", "--no-output-del"]


def counted(mpileup):
    """Lines like ours, counted from samtools' text."""
    lines = []
    for line in mpileup.splitlines():
        contig, position, letter, *columns = line.split("\t")
        fields = [contig, position, letter.upper()]
        for depth, entries in zip(columns[::3], columns[1::3], strict=True):
            counts = Counter()
            for mark, indels in ENTRY.findall(entries if int(depth) else ""):
                base = GAPS.get(mark) or (letter if mark in ".," else mark).upper()
                seen = ["Depth", base, *["Mismatches"] * mark.isalpha()]
                seen += ["Insertions"] * ("+" in indels) + ["Deletions"] * ("-" in indels)
                counts.update((mark in ",#<" or mark.islower(), measure) for measure in seen)
            fields += [depth, *(str(counts[is_reverse, measure]) for is_reverse in (0, 1) for measure in MEASURES)]
        lines.append("\t".join(fields))
    assert lines
    return lines


def samtools(reference, *arguments):
    return counted(run("samtools", "mpileup", *OPTIONS, "-f", reference, *arguments).stdout)


def current_samtools(reference, *arguments):
    """pysam's is newer than Debian's, which differs where just one of two overlapping mates has a gap."""
    return counted(pysam.mpileup(*OPTIONS, "-f", str(reference), *map(str, arguments)))


def ours(reference, paths, counting=Counting(), regions=(), **options):  # noqa: B008
    sources = [Source([path], regions=regions, reference=reference) for path in paths]
    return taken(pileup, sources, ..., counting, **options).splitlines()[1:]


@pytest.mark.parametrize(
    ("options", "counting"),
    [
        ([], Counting()),
        (["-x"], Counting(overlaps_once=False)),
        (["-A", "-Q0"], Counting(min_base_quality=0, orphans=True)),
        (["-Q32", "-q5"], Counting(ReadFilter(min_mapq=5), 32)),
        (["--ff", "0x400", "--rf", "0x50"], Counting(ReadFilter(excluded=0x400, any_of=0x50))),
    ],
)
def test_two_samples_equal_mpileup(samples, options, counting):
    expected = current_samtools(samples[0].reference, *options, *(sample.bam for sample in samples))
    assert ours(samples[0].reference, [samples[0].dataset, samples[1].bam], counting) == expected


@pytest.mark.parametrize("tile", [37, 2**17])
@pytest.mark.parametrize("batch_bytes", [3000, None])
def test_order_tiles_and_memory_change_nothing(sample, monkeypatch, tile, batch_bytes):
    monkeypatch.setattr(output, "LARGEST_TILE", tile)
    monkeypatch.setattr(routing, "FAN_OUT", 4)
    lines = ours(sample.reference, [sample.shuffled], settings=Settings(batch_bytes=batch_bytes))
    assert lines == current_samtools(sample.reference, sample.bam)


@pytest.mark.parametrize("regions", [[], ["one:30-500"]])
def test_sorted_inputs_come_in_waves(samples, monkeypatch, regions):
    waves, route = [], routing._route
    monkeypatch.setattr(output, "LARGEST_TILE", 101)
    monkeypatch.setattr(routing, "_route", lambda *arguments: waves.append(1) or route(*arguments))
    paths, reference = [samples[0].dataset, samples[1].bam], samples[0].reference
    lines = ours(reference, paths, regions=regions, settings=Settings(threads=1, batch_bytes=3000))
    assert lines == current_samtools(reference, *(f"-r{region}" for region in regions), *(s.bam for s in samples))
    assert len(waves) > 1


@pytest.mark.parametrize("seed", range(10, 14))
def test_odd_cigars(tmp_path, seed):
    sample = simulate(tmp_path, seed, 300, gaps=("DI", "ND", "DN", "PI", "IP", "NI", "P", "DD", "II"))
    assert ours(sample.reference, [sample.bam]) == current_samtools(sample.reference, sample.bam)


def test_regions_and_bed(sample, tmp_path):
    expected = current_samtools(sample.reference, "-r", "one:30-500", sample.bam)
    assert ours(sample.reference, [sample.dataset], regions=["one:30-500"]) == expected
    (bed := tmp_path / "a.bed").write_text("last\t5\t20\none\t40\t45\none\t43\t60\none\t600\t601\n")
    assert ours(sample.reference, [sample.bam], bed=bed) == current_samtools(sample.reference, "-l", bed, sample.bam)


def test_the_command_on_real_reads(corpus, tmp_path):
    reads, reference = corpus / "reads/samtools/real/mpileup.1.bam", tmp_path / "ref.fa"
    reference.write_bytes(reads.with_name("mpileup.ref.fa").read_bytes())
    for options in ([], ["-x", "-A", "-Q", "20", "-q", "30"]):
        lines = seqmill("pileup", reads, "-f", reference, "--partial-reference", *options).stdout.splitlines()
        assert lines[0].startswith("#CHROM\tPOS\tREF\tdepth\tforwardDepth\tforwardA\t")
        assert lines[1:] == samtools(reference, *options, reads)


def test_counts_past_a_byte_and_reads_without_bases(tmp_path):
    reads = ["r\t0\tc\t2\t9\t2M\t*\t0\t0\t=T\tII"] * 1200 + ["bare\t16\tc\t3\t9\t2M\t*\t0\t0\t*\t*"]
    (sam := tmp_path / "deep.sam").write_text("\n".join(["@SQ\tSN:c\tLN:4", *reads, ""]))
    (reference := tmp_path / "ref.fa").write_text(">c\nacgt\n")
    for quality in (0, 13):
        assert ours(reference, [sam], Counting(min_base_quality=quality)) == samtools(reference, f"-Q{quality}", sam)


def test_the_table_holds_what_the_text_does(samples):
    sources = [Source([sample.dataset], reference=sample.reference) for sample in samples]
    rows = [list(map(str, row.values())) for row in taken(pileup, sources, form="table").to_pylist()]
    assert [row[3] for row in rows[:4]] == ["s1", "s2", "s1", "s2"]
    joined = [
        "\t".join(first[:3] + first[4:] + second[4:]) for first, second in zip(rows[::2], rows[1::2], strict=True)
    ]
    assert joined == taken(pileup, sources).splitlines()[1:]


def test_without_a_reference_only_the_comparison_is_missing(sample):
    whole = taken(pileup, Source([sample.dataset], reference=sample.reference), form="table")
    bare = whole.drop_columns(["referenceBase", "forwardMismatches", "reverseMismatches"])
    assert taken(pileup, Source([sample.dataset]), form="table") == bare
    lines = ["\t".join(map(str, row.values())) for row in bare.drop_columns("sample").to_pylist()]
    assert taken(pileup, Source([sample.dataset])).splitlines()[1:] == lines


def test_refusals(sample, tmp_path):
    (other := tmp_path / "other.fa").write_text(">one\nACGT\n")
    assert "contig one has 4 bases" in refusal("pileup", sample.dataset, "-f", other)
    assert "though reads lie on it" in refusal("pileup", sample.dataset, "-f", other, "--partial-reference")
    (sam := tmp_path / "far.sam").write_text("@SQ\tSN:c\tLN:4\nr\t0\tc\t2\t9\t1M200000000N1M\t*\t0\t0\tAT\tII\n")
    with pytest.raises(SeqmillError, match="past the end"):
        taken(pileup, Source([sam]))
