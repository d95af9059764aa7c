"""`seqmill serve` and `seqmill worker` as processes, and a browser."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import requests
import yaml
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x id=injected><b>bold</b> & more"
ODD_ID = "a/../b?c=<i>#%20'"
ORPHAN = "orphan"  # and a digit: these have a homolog only in the search `later`

_QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_QUIET_BROWSER += ["--disable-component-update", "--disable-sync"]


class Server:
    def __init__(self, process, address):
        self.process, self.address = process, address
        self.base, self.token = address.split("/?token=")
        self.session = requests.Session()
        self.session.trust_env = False  # no proxy
        self.session.headers["Authorization"] = f"Bearer {self.token}"

    def send(self, method, path, status=200, json=None, headers=None, **query):
        response = self.session.request(method, f"{self.base}/{path}", params=query, json=json, headers=headers)
        assert response.status_code == status, response.text[:2000]
        return response

    def get(self, path, status=200, **query):
        return self.send("GET", f"api/{path}", status, **query).json()

    def post(self, path, status=200, **body):
        return self.send("POST", f"api/{path}", status, json=body).json()

    def ids(self, **filter):
        return [row["id"] for row in self.get("sequences", size=1000, **filter)["sequences"]]

    def correct(self, id, status=200, **edit):
        edit.setdefault("version", self.get("sequence", id=id)["version"])
        return self.send("PATCH", "api/sequence", status, json=edit, id=id).json()

    def start(self, **request):
        return self.post("tasks", 201, **request)

    def wait(self, task, state):
        return until(lambda: (now := self.get(f"tasks/{task['task']}"))["state"] == state and now, task["title"])


def configure(project, **sections):
    path = project / "config/config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | sections))


def until(condition, what="", seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting: {what}"
        time.sleep(0.1)
    return outcome


@contextmanager
def started(*arguments, ready, env=None):
    """Yield the process and the line that shows it to be ready."""
    command = [sys.executable, "-m", "seqmill", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})) as process:
        try:
            found = next(filter(None, (re.search(ready, line) for line in process.stdout)), None)
            assert found, f"{command} did not start"
            yield process, found[0]
        finally:
            process.terminate()


@contextmanager
def serving(project, *options, env=None):
    with started("serve", "-d", project, "--port", 0, *options, ready=r"http://\S+", env=env) as (process, address):
        yield Server(process, address)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)  # the machine may be busy
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET_BROWSER)
