import gzip

import pyarrow.parquet as pq
import pytest

from seqmill.errors import InputError
from seqmill.formats.features.source import read_intervals
from seqmill.formats.located import Source
from seqmill.variants.convert import convert_features
from tests.support import seqmill

GFF = """##gff-version 3
chr1\tsim\tgene\t1000\t9000\t.\t+\t.\tID=g1;Name=Eden%3B 1;Note=a;Note=b;
###
chr1\tsim\tCDS\t1201\t1500\t0.5\t-\t2\tParent=m1,m%2C2;Dbxref=x=y
chr2\t.\tregion\t1\t1\t.\t.\t.\t.
##FASTA
>chr1
ACGT
"""


@pytest.fixture
def stored(tmp_path, engine):
    def rows(name, text):
        (tmp_path / name).write_text(text)
        convert_features(Source([tmp_path / name]), tmp_path / "out.parquet", engine)
        return [tuple(row.values()) for row in pq.read_table(tmp_path / "out.parquet").to_pylist()]

    return rows


def test_gff3(stored):
    gene = [("ID", "g1"), ("Name", "Eden; 1"), ("Note", "a,b")]
    coding = [("Parent", "m1,m,2"), ("Dbxref", "x=y")]
    assert stored("a.gff3", GFF) == [
        ("chr1", 999, 9000, "Eden; 1", "g1", "gene", "sim", None, "FORWARD", None, [], gene),
        ("chr1", 1200, 1500, None, None, "CDS", "sim", 0.5, "REVERSE", 2, ["m1", "m,2"], coding),
        ("chr2", 0, 1, None, None, "region", None, None, "INDEPENDENT", None, [], []),
    ]


def test_bed(stored):
    text = "track name=x\nchr1\t0\t10\nchr1\t5\t9\tmy gene\t960\t-\t6\t8\nchr2\t1\t2\t.\tpromoter\n"
    assert [(*row[:4], row[7], row[8], row[11]) for row in stored("a.bed", text)] == [
        ("chr1", 0, 10, None, None, None, []),
        ("chr1", 5, 9, "my gene", 960, "REVERSE", [("thickStart", "6"), ("thickEnd", "8")]),
        ("chr2", 1, 2, None, None, None, [("score", "promoter")]),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t0\t10\ta\nchr2\t5\t9",
        "\ufeffchr1\t0\t10\ta\r\n\r\n\t\t\r\nchr2\t5\t9\t\r\n",
        "browser position chr1\ntrack name=x\n# comment\nchr1  0 10 a\n  chr2\t5 9\n",
        "Chromosome\tStart\tEnd\tName\nchr1\t0\t10\ta\nchr2\t5\t9\n",
        "chrom,chromStart,chromEnd,name\nchr1,0,10,a\nchr2,5,9,\n",
        '"chr1";0;10;"a"\n"chr2";5;9;\n',
        '"chr1"\t0.0\t10.0\t"a"\n"chr2"\t5.0\t9.0\n',
        "Targets of panel 7\t\t\nDraft\n\nchrom\tstart\tend\nchr1\t0\t10\ta\nchr2\t5\t9\n",
    ],
)
def test_intervals_as_people_save_them(tmp_path, text):
    (tmp_path / "a.bed.gz").write_bytes(gzip.compress(text.encode()))
    rows = [tuple(row.values()) for row in read_intervals(tmp_path / "a.bed.gz").to_pylist()]
    assert rows == [("chr1", 0, 10, "a"), ("chr2", 5, 9, None)]


def test_numbers_as_spreadsheets_write_them(stored):
    rows = stored("a.bed", 'chr1\t1,500\t2,500,000\t"a"\t0,125\t"-"\nchr1\t1\t2\tb\t1,000\t+\n')
    assert [(*row[1:4], row[7], row[8], row[11]) for row in rows] == [
        (1500, 2_500_000, "a", 0.125, "REVERSE", []),
        (1, 2, "b", None, "FORWARD", [("score", "1,000")]),
    ]


def test_intervals_from_gff3_and_from_a_dataset(tmp_path, stored):
    stored("a.gff3", GFF)
    for name in ("a.gff3", "out.parquet"):
        rows = [tuple(row.values()) for row in read_intervals(tmp_path / name).to_pylist()]
        assert rows == [("chr1", 999, 9000, "Eden; 1"), ("chr1", 1200, 1500, None), ("chr2", 0, 1, None)]


def test_an_interval_is_not_taken_for_titles(stored):
    assert [row[:4] for row in stored("a.bed", "chr1 1 2 start end\n")] == [("chr1", 1, 2, "start")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.bed", "chr1\t1\t2\n\nchr1\t9\t2\n", "line 3: the interval ends before it starts"),
        ("a.bed", "#x\nchr1\t1\t2\nchr1\t1e+05\t200000\n", "line 3: the start is not a whole number"),
        ("a.bed", "#x\rchr1\t1\t2\ta\rchr1\t5\t6\tb\r", "line 1: a line ends in a carriage return alone"),
        ("a.bed", "chr1\t1.000\t2.000\n", "line 1: the start is not a whole number"),
        ("a.bed", "chr1:1-2\n", "line 1: expected a contig, a start and an end"),
        ("a.gff", 'chr1\ts\tgene\t1\t2\t.\t+\t.\tgene_id "a";\n', "line 1: an attribute is not key=value"),
        ("a.gff", "#\nchr1\ts\tgene\t0\t2\t.\t+\t.\tID=a\n", "line 2: the start must be at least 1"),
        ("a.gff", "chr1 s gene 1 2 . + . ID=a\n", "line 1: expected 9 columns"),
    ],
)
def test_a_bad_line_is_named(stored, name, text, cause):
    with pytest.raises(InputError, match=f"{name}, {cause}"):
        stored(name, text)


def test_a_list_of_names_is_no_empty_bed(stored):
    with pytest.raises(InputError, match="has no line with a contig, a start and an end: 'KRAS'"):
        stored("a.bed", "KRAS\nEGFR\n")


def test_the_command_selects_from_a_dataset(tmp_path, stored):
    stored("a.gff3", GFF)
    selection = ["-r", "chr1:1500-1600", "--where", "attributes['Dbxref'] is not null"]
    seqmill("convert", tmp_path / "out.parquet", tmp_path / "some.parquet", *selection)
    assert pq.read_table(tmp_path / "some.parquet")["featureType"].to_pylist() == ["CDS"]
