"""A real standalone master with two workers, on loopback, and spark-submit."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pyspark
import pytest

from tests.cluster.waiting import wait_until
from tests.spark.servers import free_port, is_listening, kill, running
from tests.support import run, seqmill

BIN = Path(pyspark.__file__).parent / "bin"
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture
def environment(tmp_path):
    ours = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": BIN.parent, "PYSPARK_PYTHON": sys.executable}
    return os.environ | ours | {"SPARK_LOCAL_DIRS": tmp_path, "JAVA_TOOL_OPTIONS": QUICK_START}


@pytest.fixture
def cluster(tmp_path, environment):
    """The master's URL and the workers' processes."""
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name, kind, *options):
            command = [BIN / "spark-class", f"org.apache.spark.deploy.{kind}", "-h", "127.0.0.1", "--webui-port", 0]
            own = environment | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
            return stack.enter_context(running([*command, *options], tmp_path / f"{name}.log", env=own))

        start("master", "master.Master", "-p", port)
        wait_until(lambda: is_listening(port))
        yield url, [start(name, "worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / name, url) for name in "ab"]


def test_a_killed_worker_changes_nothing(inputs, tmp_path, cluster, environment):
    url, workers = cluster
    job = ["preprocess", "kidney_lane1.bam", "kidney_lane2.bam", "--sort", "--mark-duplicates"]
    seqmill(*job, tmp_path / "local.parquet", cwd=inputs)
    settings = ["cores.max=2", "scheduler.minRegisteredResourcesRatio=1", "shuffle.io.maxRetries=0", "ui.port=0"]
    options = ["--spark-master", url, *(f"--spark-conf=spark.{setting}" for setting in settings)]
    marker, log = tmp_path / "stalled", tmp_path / "driver.log"
    command = [sys.executable, Path(__file__).with_name("stalling.py"), marker, *job, tmp_path / "spark.parquet"]
    with running([*command, *options], log, env=environment, cwd=inputs) as driver:
        wait_until(lambda: marker.is_symlink() or driver.poll() is not None)
        assert marker.is_symlink(), log.read_text()
        (victim,) = set(workers) & set(psutil.Process(int(marker.readlink().name)).parents())
        kill(victim)
        assert driver.wait(300) == 0, log.read_text()
    assert "Lost executor" in log.read_text()
    assert "Spark's UI is at http://" in log.read_text()
    assert pq.read_table(tmp_path / "spark.parquet") == pq.read_table(tmp_path / "local.parquet")


def test_under_spark_submit(inputs, tmp_path, environment):
    script = Path(__file__).parents[2] / "examples" / "submit.py"
    job = ["kmers", inputs / "liver.bam"]
    seqmill(*job, tmp_path / "local.tsv")
    submit = [BIN / "spark-submit", "--master", "local[1]", "--name", "submitted"]
    done = run(*submit, script, *job, tmp_path / "spark.tsv", "--engine", "spark", env=environment)
    assert "Submitted application: submitted" in done.stderr + done.stdout
    assert (tmp_path / "spark.tsv").read_text() == (tmp_path / "local.tsv").read_text()
