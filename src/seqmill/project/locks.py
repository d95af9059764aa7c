"""Snakemake's locks outlive a killed run. They are cleared only where it is certain that their run is gone."""

import fcntl
import shutil
import socket
from collections.abc import Callable
from pathlib import Path


def clear_after_killed_run(project: Path) -> Callable[[], None]:
    """Mark this host as running in the project, and return what takes the mark away.

    A mark that nobody holds is a killed run's. Another host's is believed, since file locks may not reach it.
    """
    state = project / ".snakemake"
    mark = state / f"running-on-{socket.gethostname()}"
    marks = list(state.glob("running-on-*"))
    try:
        state.mkdir(exist_ok=True)
        held = mark.open("a")
    except OSError:  # a read-only project, which Snakemake reports if it matters
        return lambda: None

    def is_alone() -> bool:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def release() -> None:
        if is_alone():
            mark.unlink(missing_ok=True)
        held.close()

    if is_alone() and marks == [mark]:
        shutil.rmtree(state / "locks", ignore_errors=True)
    try:
        fcntl.flock(held, fcntl.LOCK_SH)
    except OSError:  # a file system without locks
        mark.unlink(missing_ok=True)
    return release
