import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.web.workbench import Server


def test_every_field_is_kept_and_filtered_by(server):
    edit = {"name": "Xylase", "description": "", "best_homolog": "P12345", "rating": 4, "reviewed": True}
    server.correct("gene10.1", **edit, tags=["b, a", "a"], author="Ana")
    found = server.get("sequence", id="gene10.1")
    assert {field: found[field] for field in edit} == edit
    assert found["tags"] == ["a", "b"]
    assert [(change["author"], change["before"]["name"]) for change in found["history"]] == [("Ana", None)]
    assert server.ids(q="xylase p12345", tag="a", min_rating=4, reviewed=True, corrected=True) == ["gene10.1"]
    header = server.send("GET", "api/sequences.fasta", q="xylase").text.splitlines()[0]
    assert header == ">gene10.1 Xylase [best_homolog=P12345] [rating=4] [tags=a,b] [reviewed=true]"


def test_null_brings_back_the_automatic_value(server):
    assert server.correct("gene3.1", best_homolog="mine")["best_homolog"] == "mine"
    assert server.correct("gene3.1", best_homolog=None)["best_homolog"] == "EX003A"


def test_of_simultaneous_edits_one_is_saved_and_the_others_are_told(server):
    def edit(name):
        own = Server(server.process, server.address)
        body = {"version": 0, "name": name, "author": name.upper()}
        return own.session.patch(f"{own.base}/api/sequence", params={"id": "gene11.1"}, json=body)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(edit, "abcdef"))
    assert sorted(answer.status_code for answer in answers) == [200, *[409] * 5]
    kept = server.get("sequence", id="gene11.1")["name"]
    told = [answer.json() for answer in answers if answer.status_code == 409]
    assert told == [{"error": f"{kept.upper()} set name to “{kept}”", "version": 1}] * 5


def test_an_undo_never_overwrites_a_later_change(server):
    server.correct("gene12.1", name="first", rating=1)
    server.correct("gene12.1", name="second")
    server.correct("gene12.1", tags=["kept"])
    _, second, first = (change["change"] for change in server.get("history", id="gene12.1")["changes"])
    assert "name has been changed again" in server.post(f"history/{first}/undo", 409)["error"]
    server.post(f"history/{second}/undo")
    assert "undone already" in server.post(f"history/{second}/undo", 409)["error"]
    server.post(f"history/{first}/undo")
    found = server.get("sequence", id="gene12.1")
    assert (found["corrected"], found["rating"], found["tags"], len(found["history"])) == (False, None, ["kept"], 5)


def test_undoing_any_edits_in_reverse_passes_through_each_earlier_state(server):
    rng, states = random.Random(1), {}
    choices = {
        "name": [None, "", "x"],
        "rating": [None, 1, 5],
        "tags": [[], ["t"], ["t", "u"]],
        "reviewed": [True, False],
    }

    def state():
        (row,) = server.get("sequences", q="gene13.1")["sequences"]
        return row.pop("version"), row

    for _ in range(12):
        version, states[version] = state()
        edit = {field: rng.choice(choices[field]) for field in rng.sample(sorted(choices), 2)}
        server.correct("gene13.1", version=version, **edit)
    changes = server.get("history", id="gene13.1")["changes"]
    assert len(changes) > 6
    for change in changes:
        server.post(f"history/{change['change']}/undo")
        assert state()[1] == states[change["version"] - 1]


@pytest.mark.parametrize(
    "edit", [{"rating": 6}, {"name": "a\0b"}, {"name": "x" * 2001}, {"label": "good"}, {"version": None}]
)
def test_a_bad_edit_is_named(server, edit):
    assert server.correct("gene14.1", 400, **edit)["error"].startswith(next(iter(edit)))
    assert server.get("history", id="gene14.1")["changes"] == []
