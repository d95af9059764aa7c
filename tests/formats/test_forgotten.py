import gzip
from pathlib import Path

import pytest

from seqmill.cli import app
from seqmill.errors import InputError

SAM = "@SQ\tSN:c\tLN:99\n{0}\t0\tc\t1\t60\t4M\t*\t0\t0\tACGT\tIIII\n"
FASTQ = "@{0}\nACGT\n+\nIIII\n"
VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\nc\t1\t{0}\tA\tC\t.\t.\t.\n"


def seqmill(line):
    app(line.split(), standalone_mode=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def two_of_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(f"{name}.sam").write_text(SAM.format(name))
        Path(f"{name}.vcf").write_text(VCF.format(name))
        Path(f"{name}.fq.gz").write_bytes(gzip.compress(FASTQ.format(name).encode()))


@pytest.mark.parametrize(
    "line",
    [
        "preprocess a.sam b.sam --sort",
        "convert a.sam b.sam",
        "convert a.fq.gz b.fq.gz",
        "convert a.vcf b.vcf",
        "preprocess a.parquet b.parquet --sort",
    ],
)
def test_the_last_input_survives(line):
    for name in "ab" if "parquet" in line else ():
        seqmill(f"convert {name}.sam {name}.parquet")
    before = contents()
    with pytest.raises(InputError, match=r"^b\.\S+: exists and looks like one more input"):
        seqmill(line)
    assert contents() == before


@pytest.mark.parametrize(
    "line", ["preprocess {}.sam c.sam --sort", "convert {}.sam c.sam", "convert {}.fq.gz c.sam", "convert {}.sam c.fq"]
)
def test_a_commands_own_output_is_replaced(line):
    seqmill(line.format("a"))
    seqmill(line.format("b"))
    text = Path(line.split()[2]).read_text()
    assert text.startswith("@b\n") or "\nb\t" in text
