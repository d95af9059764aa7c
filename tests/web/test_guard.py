import psutil
import pytest
import requests

from tests.support import refusal
from tests.web.workbench import Server


@pytest.fixture
def stranger(server):
    stranger = Server(server.process, server.address)
    del stranger.session.headers["Authorization"]
    return stranger


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize(
    "path", ["", "sequences", "report", "api/sequences", "api/sequences.fasta", "api/reads/liver/bam"]
)
def test_nothing_is_shown_without_the_token(stranger, path):
    for given in (
        {},
        {"token": "wrong é"},
        {"headers": {"Authorization": "Bearer wrong"}},
        {"headers": {"Cookie": "seqmill="}},
    ):
        said = stranger.send("GET", path, 401, **given).text
        assert "needs its token" in said
        assert "gene1" not in said


def test_the_cookie_goes_only_to_a_path_that_other_ports_cannot_guess(stranger):
    landed = stranger.send("GET", "", token=stranger.token)
    assert stranger.token not in landed.url
    assert "gene1.1" in landed.text
    (cookie,) = stranger.session.cookies
    assert len(cookie.path) > 16
    assert landed.url == f"{stranger.base}{cookie.path}sequences"
    stranger.get("sequences", 401)
    assert requests.get(landed.url, proxies={"http": ""}).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "localhost.example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_hosts_and_sites_are_refused_even_with_the_token(server, headers):
    server.send("GET", "api/sequences", 403, headers=headers)
    server.send("PATCH", "api/sequence", 403, {"version": 0, "name": "theirs"}, headers, id="gene15.1")
    assert server.get("history", id="gene15.1")["changes"] == []


def test_a_tunnel_may_change_the_port(server):
    server.send("GET", "api/sequences", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})


@pytest.mark.parametrize(
    "path",
    [
        "config/config.yaml",
        "static/..%2Fapp.py",
        "api/reads/..%2Fsearch%2Fhits",
        "api/reads/%2A",
        "results/report.html",
    ],
)
def test_no_other_file_is_served(server, path):
    server.send("GET", path, 404)


def test_what_stops_it_from_starting_is_named(server, finished, tmp_path, monkeypatch):
    assert "is not a project" in refusal("serve", "-d", tmp_path, "--port", 0)
    assert "already in use" in refusal("serve", "-d", finished, "--port", server.base.rpartition(":")[2])
    monkeypatch.setenv("SEQMILL_TOKEN", "short")
    assert "SEQMILL_TOKEN must be 16" in refusal("serve", "-d", finished, "--port", 0)
