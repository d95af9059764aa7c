"""Telling whether a database has changed, and indexing one only once."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from seqmill.files import whole

_READ_WHOLE = 32 << 20
_SAMPLE = 1 << 16


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]


def fingerprint(files: Iterable[Path]) -> str:
    """Follows a small file's content, and a large one's size, time and both ends: nr is too large to read each run."""
    states = []
    for path in files:
        status = path.stat()
        with path.open("rb") as file:
            if status.st_size <= _READ_WHOLE:
                states.append(hashlib.file_digest(file, "sha256").hexdigest())
            else:
                ends = file.read(_SAMPLE) + os.pread(file.fileno(), _SAMPLE, status.st_size - _SAMPLE)
                states.append(f"{status.st_size} {status.st_mtime_ns} {hashlib.sha256(ends).hexdigest()}")
    return digest(states)


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqmill" / "indexes"


def built_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """`folder`, filled by `build` unless it is there. Runs that start together wait for the first."""
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f".{folder.name}.lock").open("w") as lock:
            with suppress(OSError):  # some cluster file systems are mounted without locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                with whole(folder) as new:
                    new.mkdir()
                    build(new)
    return folder
