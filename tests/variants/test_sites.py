import pickle

import pyarrow as pa
import pytest

from seqmill.formats.variants.sites import SitesFile
from tests.support import run


@pytest.mark.parametrize("extension", ["vcf", "vcf.gz", "bcf", "parquet"])
def test_sites_equal_bcftools(cohort, engine, extension):
    file = SitesFile(cohort[extension])
    batches = [batch for piece in file.pieces(engine, alleles=True) for batch in pickle.loads(pickle.dumps(piece))()]
    rows = [" ".join(map(str, row.values())) for row in pa.Table.from_batches(batches).to_pylist()]
    expected = run("bcftools", "query", "-f", r"%CHROM %POS0 %END %REF %ALT\n", cohort["vcf"]).stdout
    assert rows == expected.splitlines()
    assert file.contigs == {"chr1": 1_000_000, "chr2": 1_000_000}
