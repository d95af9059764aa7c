import random

import pytest

from seqmill.biosample import download as downloading
from seqmill.biosample.download import current_version, download
from seqmill.errors import SeqmillError

BLOCK = 2**16
CONTENT = random.Random(1).randbytes(3 * BLOCK)


def test_broken_transfers_resume(web, tmp_path):
    web.content, web.limit = CONTENT, BLOCK
    download(web.url, tmp_path / "set.xml")
    assert (tmp_path / "set.xml").read_bytes() == CONTENT
    assert web.ranges == [0, BLOCK, 2 * BLOCK]


@pytest.mark.parametrize(("later", "start"), [(CONTENT, BLOCK), (CONTENT[::-1], 0)], ids=["same", "changed"])
def test_a_later_run_resumes_only_the_same_file(web, tmp_path, monkeypatch, later, start):
    def stall(_):
        web.limit = 0

    monkeypatch.setattr(downloading.time, "sleep", stall)
    web.content, web.limit = CONTENT, BLOCK
    with pytest.raises(SeqmillError, match="run again to resume"):
        download(web.url, tmp_path / "set.xml")
    assert not (tmp_path / "set.xml").exists()
    web.content, web.limit = later, None
    download(web.url, tmp_path / "set.xml")
    assert ((tmp_path / "set.xml").read_bytes(), web.ranges[-1]) == (later, start)


def test_a_missing_file_is_an_error_but_leaves_a_copy_in_use(web, tmp_path):
    web.content, path = b"x", tmp_path / "set.xml"
    download(web.url, path)
    assert current_version(f"{web.url}.gone", path) == current_version(web.url, path)
    with pytest.raises(SeqmillError, match="404"):
        download(f"{web.url}.gone", path)
    assert path.read_bytes() == b"x"
