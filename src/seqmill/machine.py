"""What this process may use of the machine."""

import os
import resource
import sys
from pathlib import Path

from seqmill.errors import SeqmillError


def cores() -> int:
    """The cores that the scheduler or `taskset` has left us, not all that the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def peak_memory(whose: int = resource.RUSAGE_SELF) -> int:
    """The most bytes that have been resident at once."""
    return resource.getrusage(whose).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cache_folder() -> Path:
    """For what can be made again: compiled kernels and indexes."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (a user may have no home)
    return Path(home, "seqmill")


def kernel_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder() / "kernels")


def parse_memory(size: int | str) -> int:
    """Bytes from `2G`, `500MB` or a number of bytes."""
    import humanfriendly

    try:
        return size if isinstance(size, int) else humanfriendly.parse_size(size, binary=True)
    except humanfriendly.InvalidSize:
        raise SeqmillError(f"{size!r} is not an amount of memory; write it like 2G or 500M") from None
