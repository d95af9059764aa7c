"""Where in a BioSample record each column comes from. Rows are keyed by their record's number, in `record`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.biosample.arrays import flags, joined, pick, ranks
from seqmill.biosample.fields import record_ids, timestamps, whole_numbers
from seqmill.biosample.nodes import TEXT, Nodes, Selection
from seqmill.biosample.tables import LONG, METADATA, SCHEMAS

Columns = dict[str, Any]

_PREFIXES = ("SAMD", "SAMN", "SAMEA", "SAME", "SAMC", "SAMEG")  # their order fixes ids: only ever append


def extract(nodes: Nodes) -> tuple[pa.Array, dict[str, Columns]]:
    """Each record's raw_id, and the tables that hold the XML's own text."""
    samples = nodes.records
    primary_id = (samples / "Ids/Id").where("@is_primary", "1").per_record()
    accession = pc.coalesce(samples.per_record("@accession"), primary_id)
    attributes, models = samples / "Attributes/Attribute", samples / "Models/Model"
    tables = {
        METADATA: _metadata(samples) | {"accession": accession, "primary_id": primary_id},
        LONG: _rows(attributes, "attribute_name", "harmonized_name", "display_name", "unit"),
        "sample_records": _records(samples, accession),
        "sample_ids": _ids(samples / "Ids/Id"),
        "sample_links": _links(samples / "Links/Link"),
        **_comment_tables(samples / "Description/Comment/Table"),
        "models": _rows(models, "version"),
        "paragraphs": _rows(samples / "Description/Comment/Paragraph"),
    }
    tables[METADATA]["prefixed_id"] = pc.binary_join_element_wise("BIOSAMPLE:", accession, "")
    return record_ids(nodes, samples["@id"], accession, _PREFIXES), tables


def _rows(elements: Selection, *attributes: str) -> Columns:
    return {"record": elements.record, "value": elements[TEXT]} | {name: elements[f"@{name}"] for name in attributes}


def _metadata(samples: Selection) -> Columns:
    ids, owners, organisms = samples / "Ids/Id", samples / "Owner/Name", samples / "Description/Organism"
    package, status, synonyms = samples / "Package", samples / "Status", samples / "Description/Synonym"
    labelled = pc.binary_join_element_wise(synonyms["@db"], synonyms[TEXT], ":")
    return {
        "record": samples.record,
        "bp_id": (samples / "Links/Link").where("@type", "entrez").where("@target", "bioproject").per_record(),
        "contributors": _contributors(samples / "Owner/Contacts/Contact"),
        "model": (samples / "Models/Model").per_record(),
        "owner_abbreviation": owners.per_record("@abbreviation"),
        "owner_text": owners.per_record(),
        "owner_url": owners.per_record("@url"),
        "package": package.per_record(),
        "package_name": package.per_record("@display_name"),
        "paragraph": (samples / "Description/Comment/Paragraph").per_record(),
        "samp_name": ids.where("@db_label", "Sample name").per_record(),
        "sra_id": ids.where("@db", "SRA").per_record(),
        "status": status.per_record("@status"),
        "status_date": status.per_record("@when"),
        "synonym": synonyms.per_record(pc.coalesce(labelled, synonyms[TEXT])),
        "table_caption": (samples / "Description/Comment/Table/Caption").per_record(),
        "taxonomy_id": organisms.per_record("@taxonomy_id"),
        "taxonomy_name": organisms.per_record("@taxonomy_name"),
        "title": (samples / "Description/Title").per_record(),
    }


def _contributors(contacts: Selection) -> pa.Array:
    """Each contact once, in document order."""
    words = [contacts.each(f"Name/{part}", " ") for part in ("First", "Middle", "Last")]
    words += [contacts["@lab"], contacts["@email"]]
    by_contact = np.arange(len(words) * len(contacts)).reshape(len(words), -1).T.ravel()
    owner = np.arange(len(contacts)).repeat(len(words))
    people = joined(owner, pa.concat_arrays(words).take(by_contact), len(contacts), " ").fill_null("")
    pairs = contacts.record * len(contacts) + people.dictionary_encode().indices.to_numpy()
    first = np.sort(np.unique(pairs, return_index=True)[1])
    return joined(contacts.record[first], people.take(first), contacts.nodes.count).fill_null("")


def _records(samples: Selection, accession: pa.Array) -> Columns:
    dates, curation = ("submission_date", "publication_date", "last_update"), samples / "Curation"
    return {
        "record": samples.record,
        "accession": accession,
        "access": samples["@access"],
        **{name: timestamps(samples.nodes, samples[f"@{name}"], accession) for name in dates},
        "is_reference": _is_set(samples["@is_reference"]),
        "organism_name": (samples / "Description/Organism/OrganismName").per_record(),
        "sample_name": (samples / "Description/SampleName").per_record(),
        "curation_status": curation.per_record("@curation_status"),
        "curation_date": curation.per_record("@curation_date"),
    }


def _ids(ids: Selection) -> Columns:
    return _rows(ids, "db_label") | {
        "db": pc.coalesce(ids["@db"], ids["@namespace"]),
        "is_primary": _is_set(ids["@is_primary"]),
        "is_hidden": _is_set(ids["@is_hidden"]),
    }


def _links(links: Selection) -> Columns:
    rows = _rows(links, "type", "target", "label", "submission_id")
    to_project = pc.and_(pc.equal(rows["type"], "entrez"), pc.equal(rows["target"], "bioproject"))
    return rows | {"bioproject_id": whole_numbers(pc.if_else(to_project, rows["value"], None))}


def _is_set(texts: pa.Array) -> pa.Array:
    return pc.is_in(texts, pa.array(["1", "true", "Y"]))


def _comment_tables(tables: Selection) -> dict[str, Columns]:
    """Every cell, the header's as row 0, and the rows of those tables that are antibiograms."""
    headers, rows, cells = tables / "Header/Cell", tables / "Body/Row", tables / "Body/Row/Cell"
    header_table, row_table, cell_row = headers.within(tables), rows.within(tables), cells.within(rows)
    cell_table, cell_column = row_table[cell_row], ranks(cell_row)
    widths = np.bincount(header_table, minlength=len(tables))
    cell_header = np.where(cell_column < widths[cell_table], (widths.cumsum() - widths)[cell_table] + cell_column, -1)
    titles, values, classes, captions = headers[TEXT], cells[TEXT], tables["@class"], tables.each("Caption")
    table = np.concatenate([header_table, cell_table])
    every_cell = pa.table(
        {
            "record": tables.record[table],
            "table_number": ranks(tables.record)[table] + 1,
            "class": classes.take(table),
            "caption": captions.take(table),
            "row_number": np.concatenate([np.zeros_like(header_table), ranks(row_table)[cell_row] + 1]),
            "column_number": np.concatenate([ranks(header_table), cell_column]) + 1,
            "header": pa.concat_arrays([titles, pick(titles, cell_header)]),
            "value": pa.concat_arrays([titles, values]),
        }
    ).take(np.argsort(table, kind="stable"))

    is_antibiogram = flags(pc.starts_with(pc.coalesce(classes, captions), "antibiogram", ignore_case=True))
    wanted = np.flatnonzero(is_antibiogram[row_table])
    names = [name for name in SCHEMAS["antibiograms"].names[1:] if name != "measurement_value"]
    slugs = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_trim_whitespace(titles)), r"\W+", "_")
    cell_name = pick(pc.index_in(slugs, pa.array(names)), cell_header).fill_null(-1).to_numpy()
    drugs: Columns = {"record": rows.record[wanted]}
    for number, name in enumerate(names):
        at = np.flatnonzero(cell_name == number)
        drugs[name] = joined(cell_row[at], values.take(at), len(rows)).take(wanted)
    measurement = pc.utf8_trim_whitespace(drugs["measurement"])
    is_number = pc.match_substring_regex(measurement, r"^\d{0,9}\.?\d{1,20}$")  # not 8/4, a pair of drugs
    drugs["measurement_value"] = pc.if_else(is_number, measurement, None).cast(pa.float64())
    return {"comment_table_cells": dict(zip(every_cell.column_names, every_cell, strict=True)), "antibiograms": drugs}
