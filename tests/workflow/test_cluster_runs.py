"""Runs under the profiles: where jobs go, and what becomes of them when the run is stopped."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.cluster.waiting import wait_until
from tests.support import refusal, seqmill
from tests.workflow.projects import configure, new_project, rows

QUICK = ["--seconds-between-status-checks", "1", "--latency-wait", "1"]


@pytest.fixture
def project(tmp_path):
    """Two samples, whose counting is estimated at 2 s and 3 s."""
    (tmp_path / "small.fa").write_text(">a\nACGTA\n")
    (tmp_path / "large.fa").write_text(">a\n" + ("N" * 99 + "\n") * 130_000 + "AAAAA\n")
    samples = [(name, tmp_path / f"{name}.fa") for name in ("small", "large")]
    return new_project(tmp_path / "project", samples, kmers={"k": 4}, report=False, cluster={"short_seconds": 3})


@contextmanager
def started(project, cell, log, *targets):
    command = [sys.executable, "-m", "seqmill", "run", "-d", project, "--profile", "sge", *QUICK, *targets]
    command = ["env", "--default-signal=INT", *command]  # tests started in the background inherit that it is ignored
    with log.open("w") as file:
        process = subprocess.Popen(command, env=cell.environment, stdout=file, stderr=file, start_new_session=True)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def held_jobs(cell):
    return re.findall(r"^ *(\d+) .* hqw ", cell("qstat"), re.MULTILINE)


def test_only_the_large_job_is_queued_and_a_retry_asks_for_more(project, spool):
    (spool / "cannot_launch").touch()
    message = refusal("run", "-d", project, "--profile", spool.name, *QUICK, "--retries", 1)
    assert "too many failed attempts to run" in message
    assert rows(project / "results/kmers/small.parquet") == [("ACGT", 1), ("CGTA", 1)]
    first, second = (" ".join(json.loads(job.read_text())["resources"]) for job in sorted(spool.glob("*.json")))
    assert re.search("mem=1553mb walltime=00:15:00", first)
    assert re.search("mem=3106mb walltime=00:30:00", second)

    (spool / "cannot_launch").unlink()
    seqmill("run", "-d", project, "--profile", spool.name, *QUICK)
    assert rows(project / "results/kmers/large.parquet") == [("AAAA", 2)]
    assert len(list(spool.glob("*.json"))) == 3


@pytest.mark.parametrize("spool", ["pbs"], indirect=True)
def test_jobs_on_the_submitting_host_keep_to_its_cores(project, spool):
    configure(project, cluster={"short_seconds": 60})
    options = ["--local-cores", 1, "--set-threads", "count_kmers=8", "--printshellcmds"]
    said = seqmill("run", "-d", project, "--profile", "pbs", *QUICK, *options).stderr
    assert re.findall(r"count_kmers\.py \$PPID (\d+) ", said) == ["1", "1"]
    assert re.findall(r"^(Execute \d+|Finished)", said, re.MULTILINE) == ["Execute 1", "Finished"] * 5


def test_ctrl_c_leaves_no_job_even_in_an_outage(project, cell, tmp_path):
    configure(project, cluster={"short_seconds": 0, "options": ["-h"], "place": {"checksums": "here"}})
    with started(project, cell, tmp_path / "log") as process:
        wait_until(lambda: len(held_jobs(cell)) == 2)
        with cell.outage():
            wait_until(lambda: "Waiting for the scheduler to answer" in (tmp_path / "log").read_text())
            os.killpg(process.pid, signal.SIGINT)
            wait_until(lambda: "Terminating processes" in (tmp_path / "log").read_text())
        assert process.wait(60) != 0
    assert held_jobs(cell) == []


def test_a_killed_runs_job_is_taken_over_unless_it_is_outdated(project, cell, tmp_path):
    log, held = tmp_path / "log", []
    for k in (3, 4, 4):
        configure(project, kmers={"k": k}, cluster={"options": ["-h"]})
        with started(project, cell, log, "results/kmers/large.parquet") as process:
            wait_until(lambda: "in the queue" in log.read_text())
            held += held_jobs(cell)
            if len(held) == 3:
                cell("qrls", held[-1])
                assert process.wait(60) == 0, log.read_text()
    assert len(held) == 3
    assert held[0] != held[1] == held[2]
    assert rows(project / "results/kmers/large.parquet") == [("AAAA", 2)]


@pytest.mark.parametrize(
    ("place", "message"),
    [({"kmers": "here"}, "no rule 'kmers'; it has count_kmers"), ({"download": "queue"}, "only on the submitting")],
)
def test_an_impossible_place_is_refused(project, place, message):
    configure(project, cluster={"place": place})
    assert message in refusal("run", "-d", project)
