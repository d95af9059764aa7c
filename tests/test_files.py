import signal
import subprocess
import sys

import pytest

from seqmill.errors import SeqmillError
from seqmill.files import whole


def test_an_output_appears_only_when_whole(tmp_path):
    with whole(tmp_path / "out.txt") as draft:
        draft.write_text("new")
        draft.with_name("out.txt.index").write_text("index")
        assert not (tmp_path / "out.txt").exists()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.txt": "new", "out.txt.index": "index"}


def test_a_failure_keeps_the_old_output(tmp_path):
    (tmp_path / "out.txt").write_text("old")
    with pytest.raises(ZeroDivisionError), whole(tmp_path / "out.txt") as draft:
        draft.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    program = "with whole('out') as d: d.mkdir(); (d / 'stale').touch(); os.kill(os.getpid(), 9)"
    killed = subprocess.run(
        [sys.executable, "-c", f"import os\nfrom seqmill.files import whole\n{program}"], cwd=tmp_path
    )
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    with whole(tmp_path / "out") as draft:
        draft.mkdir()
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_a_second_run_at_once_is_refused_and_harms_nothing(tmp_path):
    with whole(tmp_path / "out.txt") as draft:
        draft.write_text("first")
        with pytest.raises(SeqmillError, match="another run"), whole(tmp_path / "out.txt"):
            pass
    assert (tmp_path / "out.txt").read_text() == "first"


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    (tmp_path / "in.txt").write_text("precious")
    (tmp_path / "link.txt").symlink_to("in.txt")
    with (
        pytest.raises(SeqmillError, match="overwrite the input"),
        whole(tmp_path / "link.txt", inputs=[tmp_path / "in.txt"]),
    ):
        pass
    assert (tmp_path / "in.txt").read_text() == "precious"
