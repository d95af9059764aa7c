"""BioSample XML to indexed tables and views, beside one bare pass of lxml over the same file."""

import gzip
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness import CORPUS, PYTHON, SEQMILL, Case

from seqmill.files import whole
from seqmill.project.example.biosample import records

BARE_PASS = f"""{PYTHON} -c "
from lxml import etree
for _, record in etree.iterparse('biosample.xml', tag='BioSample'):
    record.clear()
" """
# A new project each time, so that making, starting and stopping the private server are in the figure.
FRESH = "rm -rf biosample-project; mkdir biosample-project"


def write_samples(path: Path, count: int) -> None:
    """Real records without their tables, repeated under fresh ids; or invented ones where the corpus is absent."""
    export = CORPUS / "biosample/xml/antibiograms_2023.xml.gz"
    if export.exists():
        text = re.sub(r"<Table.*?</Table>", "", gzip.decompress(export.read_bytes()).decode(), flags=re.S)
        originals = itertools.cycle(re.findall(r"<BioSample .*?</BioSample>", text, re.S))
    else:
        originals = records(count)
    with whole(path) as new, new.open("wb") as xml:
        xml.write(b'<?xml version="1.0" encoding="UTF-8"?>\n<BioSampleSet>\n')
        for number, record in zip(range(1, count + 1), originals, strict=False):
            record = record.replace(re.search(r'accession="(\w+)"', record)[1], f"SAMN{number:08}")
            xml.write(re.sub(r' id="\d+"', f' id="{number}"', record, count=1).encode() + b"\n")
        xml.write(b"</BioSampleSet>\n")


def cases(folder: Path) -> Iterator[Case]:
    if not (folder / "biosample.xml").exists():
        write_samples(folder / "biosample.xml", 200_000)
    # These would send the load to somebody's real database.
    command = f"unset ${{!PG@}} ${{!DB_@}} SEQMILL_DSN; {SEQMILL} biosample -d biosample-project"
    peer = {"peer_name": "one bare lxml.iterparse pass", "peers": (BARE_PASS,), "prepare": FRESH}
    yield Case("200,000 BioSamples to indexed tables and views", f"{command} biosample.xml", floor=1 / 3.5, **peer)
    yield Case("200,000 BioSamples to Parquet only", f"{command} biosample.xml --out biosample-project/tables", **peer)
    if os.environ.get("SEQMILL_BENCH_LARGE"):  # 5 GB of XML, and minutes
        if not (folder / "biosample-2m.xml").exists():
            write_samples(folder / "biosample-2m.xml", 2_000_000)
        yield Case("2,000,000 BioSamples to indexed tables and views", f"{command} biosample-2m.xml", prepare=FRESH)
