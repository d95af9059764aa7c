import gzip
import random

import pytest

from tests.search.helpers import records_of, write_fasta
from tests.support import run


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Chunks and indexes stay in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("BLASTDB", "BATCH_SIZE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data(corpus, tmp_path_factory):
    """The corpus's search files unpacked, and small BLAST databases of them."""
    folder = tmp_path_factory.mktemp("search")
    for name, packed in {
        "p.faa": "pyhmmer/938293.PRJEB85.HG003687.faa.gz",
        "genes.fna": "pyhmmer/CP040672.1.genes_100.fna.gz",
        "mini.hmm": "transdecoder/mini_Pfam-A.hmm.gz",
        "sprot.fa": "transdecoder/mini_sprot.db.pep.gz",
        **{
            f"real.{kind}": f"hmmscan-3.4/mini_Pfam_vs_938293.hmmscan.{kind}.gz"
            for kind in ("dom", "tbl", "pfam", "out")
        },
    }.items():
        (folder / name).write_bytes(gzip.decompress((corpus / "search" / packed).read_bytes()))
    galaxy = corpus / "search/galaxy_blast"
    rng = random.Random(1)
    for molecule, letters, queries, subjects in (
        ("prot", "ACDEFGHIKLMNPQRSTVWY", "rhodopsin_proteins", "four_human_proteins"),
        ("nucl", "ACGT", "rhodopsin_nucs", "three_human_mRNA"),
    ):
        found = [(title, sequence[:330]) for title, sequence in records_of(galaxy / f"{queries}.fasta")]
        stranger = ("stranger a>b|c & <d>", "".join(rng.choices(letters, k=12)))
        awkward = [stranger, ("", found[0][1]), ("empty record", ""), ("Query_1 by name", found[1][1])]
        write_fasta(folder / f"{molecule}_queries.fa", [*found[:3], *awkward, *found[3:]])
        write_fasta(folder / f"{molecule}_named.fa", [*found[:3], ("stranger", stranger[1]), *found[3:]])
        write_fasta(folder / f"{molecule}_subjects.fa", records_of(galaxy / f"{subjects}.fasta"))
        run("makeblastdb", "-in", f"{molecule}_subjects.fa", "-dbtype", molecule, "-out", molecule, cwd=folder)
    write_fasta(folder / "one.fa", records_of(folder / "prot_queries.fa")[:1])
    iterated = ["-subject", "prot_named.fa", "-num_iterations", 2, "-out_pssm", "one.smp"]
    run("psiblast", "-query", "one.fa", *iterated, cwd=folder)
    (folder / "one.smp").write_text((folder / "one.smp").read_text().replace("Query_1", "rhodopsin"))
    (folder / "matrices").write_text("one.smp\n")
    run("makeprofiledb", "-in", "matrices", "-out", "profiles", cwd=folder)
    return folder
