"""What docs/workbench.md says of the API."""

import json
import os
import re

import pytest

from tests.support import run


@pytest.fixture(scope="module")
def manual(pytestconfig):
    return (pytestconfig.rootpath / "docs/workbench.md").read_text()


def test_it_lists_the_requests_that_the_api_has(server, manual):
    paths = server.get("openapi.json")["paths"]
    offered = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert set(re.findall(r"^\| `([A-Z]+ /api/\S+)`", manual, re.MULTILINE)) == offered


def test_its_examples_work(server, manual):
    run("curl", "--version")
    script = re.search(r"^api\(\).*?(?=```)", manual, re.MULTILINE | re.DOTALL)[0]
    script = script.replace("http://127.0.0.1:8642", server.base).replace("curl", r"curl -w '\n' --noproxy '*'")
    answers = run("bash", "-ec", script, env=os.environ | {"SEQMILL_TOKEN": server.token}).stdout
    listed, corrected, task, coverage = map(json.loads, answers.splitlines())
    assert listed["total"] > 0
    assert (corrected["name"], task["state"], len(coverage["forward"])) == ("Kinase A", "done", 10)
