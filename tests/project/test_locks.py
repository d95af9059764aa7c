import socket

import pytest

from seqmill.project.locks import clear_after_killed_run


@pytest.fixture
def lock(tmp_path):
    lock = tmp_path / ".snakemake" / "locks" / "0.output.lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    return lock


def test_a_killed_runs_lock_is_cleared(tmp_path, lock):
    (tmp_path / ".snakemake" / f"running-on-{socket.gethostname()}").touch()
    clear_after_killed_run(tmp_path)()
    assert list((tmp_path / ".snakemake").iterdir()) == []


def test_a_live_runs_lock_is_kept_however_many_others_come_and_go(tmp_path, lock):
    release = clear_after_killed_run(tmp_path)
    for _ in range(2):
        clear_after_killed_run(tmp_path)()
    assert lock.exists()
    release()


def test_another_hosts_lock_is_kept(tmp_path, lock):
    for host in ("elsewhere", socket.gethostname()):
        (tmp_path / ".snakemake" / f"running-on-{host}").touch()
    clear_after_killed_run(tmp_path)()
    assert lock.exists()
