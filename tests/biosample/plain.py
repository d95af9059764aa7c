"""The tables worked out record by record with the standard library's parser, as the tests' independent answer."""

import gzip
from collections import defaultdict
from xml.etree.ElementTree import iterparse


def samples(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        for _, element in iterparse(file):
            if element.tag == "BioSample":
                yield element
                element.clear()


def _join(texts):
    return "|||".join(filter(None, texts)) or None


def metadata(sample):
    def text(path):
        return _join(each.text for each in sample.iterfind(path))

    def attribute(path, name):
        return _join(each.get(name) for each in sample.iterfind(path))

    people = [
        [
            *(contact.findtext(f"Name/{part}") for part in ("First", "Middle", "Last")),
            contact.get("lab"),
            contact.get("email"),
        ]
        for contact in sample.iterfind("Owner/Contacts/Contact")
    ]
    return {
        "raw_id": int(sample.get("id")),
        "accession": sample.get("accession"),
        "bp_id": text("Links/Link[@type='entrez'][@target='bioproject']"),
        "contributors": _join(dict.fromkeys(" ".join(filter(None, person)) for person in people)) or "",
        "model": text("Models/Model"),
        "owner_abbreviation": attribute("Owner/Name", "abbreviation"),
        "owner_text": text("Owner/Name"),
        "owner_url": attribute("Owner/Name", "url"),
        "package": text("Package"),
        "package_name": attribute("Package", "display_name"),
        "paragraph": text("Description/Comment/Paragraph"),
        "prefixed_id": f"BIOSAMPLE:{sample.get('accession')}",
        "primary_id": text("Ids/Id[@is_primary='1']"),
        "samp_name": text("Ids/Id[@db_label='Sample name']"),
        "sra_id": text("Ids/Id[@db='SRA']"),
        "status": attribute("Status", "status"),
        "status_date": attribute("Status", "when"),
        "synonym": _join(f"{each.get('db')}:{each.text}" for each in sample.iterfind("Description/Synonym")),
        "table_caption": text("Description/Comment/Table/Caption"),
        "taxonomy_id": attribute("Description/Organism", "taxonomy_id"),
        "taxonomy_name": attribute("Description/Organism", "taxonomy_name"),
        "title": text("Description/Title"),
    }


def long(sample):
    return [
        (
            int(sample.get("id")),
            *map(each.get, ("attribute_name", "harmonized_name", "display_name", "unit")),
            each.text,
        )
        for each in sample.iterfind("Attributes/Attribute")
    ]


def wide(sample):
    """Only the filled cells."""
    cells = defaultdict(list)
    for _, _, name, _, unit, value in long(sample):
        if name and value:
            cells[name].append(f"{value} {unit}" if unit else value)
    return {"raw_id": int(sample.get("id"))} | {name: _join(values) for name, values in cells.items()}
