"""Telling whether a database has changed."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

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
