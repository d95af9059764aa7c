"""Records written by hand, and what the tests make of the corpus."""

import csv
import gzip
from collections import Counter
from xml.sax.saxutils import escape, quoteattr

import pyarrow.parquet as pq


def record(number, attributes=(), *, updated="2020-01-01T00:00:00.000", title="a sample", more=""):
    """`attributes` are pairs of a harmonized name and a value, or XML."""
    listed = "".join(
        each
        if isinstance(each, str)
        else f"<Attribute attribute_name={(name := quoteattr(each[0]))} harmonized_name={name} display_name={name}>"
        f"{escape(each[1], {chr(13): '&#13;'})}</Attribute>"
        for each in (attributes.items() if isinstance(attributes, dict) else attributes)
    )
    accession = f"SAMN{number:08}"
    return (
        f'<BioSample id="{number}" accession="{accession}" last_update="{updated}">'
        f'<Ids><Id db="BioSample" is_primary="1">{accession}</Id></Ids>'
        f"<Description><Title>{title}</Title></Description><Attributes>{listed}</Attributes>{more}</BioSample>\n"
    )


def save(path, *records):
    path.write_text(f"<BioSampleSet>\n{''.join(records)}</BioSampleSet>\n")
    return path


def rows(folder, table, *columns):
    found = pq.read_table(folder / f"{table}.parquet", columns=list(columns) or None)
    return list(zip(*(column.to_pylist() for column in found.columns), strict=True))


def write_obo(corpus, path):
    """ENVO's labels in the form of its OBO file."""
    with (corpus / "biosample/reference/envo_labels.tsv").open() as labels, path.open("w") as obo:
        obo.write("format-version: 1.2\n")
        for term in csv.DictReader(labels, delimiter="\t", quoting=csv.QUOTE_NONE):
            obo.write(f"\n[Term]\nid: {term['id']}\nname: {term['label']}\n")
            for synonym in filter(None, term["exact_synonyms"].split("|")):
                obo.write(f'synonym: "{synonym}" EXACT []\n')
            obo.write("is_obsolete: true\n" * bool(term["obsolete"]))
            obo.write(f"replaced_by: {term['replaced_by']} ! its successor\n" * bool(term["replaced_by"]))
    return path


def counted_values(corpus, name):
    """How often each text occurs as this attribute's value."""
    (path,) = (corpus / "biosample/values").glob(f"{name}.tsv*")
    lines = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode().split("\n")
    counts = Counter()
    for fields in (line.split("\t") for line in lines if line):
        count, text = (fields[2], fields[1]) if name == "collection_date" else fields[:2]
        if count.strip().isdigit():
            counts[text] += int(count)
    return counts
