import gzip

import pytest
from lxml import etree


@pytest.fixture(scope="module")
def samples(finished):
    (path,) = (finished / "inputs").glob("*.xml.gz")
    return {
        sample.get("accession"): sample
        for sample in etree.fromstring(gzip.decompress(path.read_bytes())).iter("BioSample")
    }


def every_page(server, **query):
    pages = [server.get("biosamples", **query)]
    while pages[-1]["more"]:
        pages.append(server.get("biosamples", page=len(pages) + 1, **query))
    return [sample["accession"] for page in pages for sample in page["biosamples"]]


def test_browsing_and_searching(server, samples):
    assert sorted(every_page(server)) == sorted(samples)
    soils = {
        accession for accession, sample in samples.items() if "soil" in " ".join(sample.itertext()).lower().split()
    }
    assert 0 < len(soils) < len(samples)
    assert soils <= set(every_page(server, q="Soil")) < set(samples)
    assert every_page(server, q=max(samples)) == [max(samples)]
    assert every_page(server, q="'); nonesuch %") == []


def test_one_with_its_attributes(server, samples):
    found = server.get("biosample", accession=min(samples))
    expected = sorted((each.get("attribute_name"), each.text) for each in samples[min(samples)].iter("Attribute"))
    assert sorted((each["attribute_name"], each["value"]) for each in found["attributes"]) == expected
    server.get("biosample", 404, accession="SAMN0")
