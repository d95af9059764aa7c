"""The files by which a task's process is told what to do and answers. On a cluster they are all that it shares."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqmill.web import project

TASKS = project.OWN / "tasks"
_LOG_BYTES = 100_000


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.request, self.sequences = path / "request.json", path / "sequences.parquet"
        self.result, self.log = path / "result.parquet", path / "log.txt"

    def fill(self, request: Mapping[str, Any], sequences: pa.Table) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.request.write_text(json.dumps(request))
        pq.write_table(sequences, self.sequences)

    def command(self, threads: int) -> list[str]:
        return [sys.executable, "-P", "-m", "seqmill.web.tasks.execute", str(self.path), str(threads)]

    @contextmanager
    def running(self, threads: int) -> Iterator[subprocess.Popen[bytes]]:
        """The process and its programs end with the block, or with us: it watches the pipe that we hold open."""
        command = [*self.command(threads), "--attached"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError, PermissionError):  # it has ended, and left nothing behind
                    os.killpg(process.pid, signal.SIGKILL)

    def note(self, line: str) -> None:
        with self.log.open("a") as log:
            print(line, file=log)

    def succeeded(self, status: int) -> bool:
        if status < 0:
            self.note(f"The task was killed by {signal.Signals(-status).name}.")
        return status == 0

    def log_tail(self) -> str:
        if not self.log.exists():
            return ""
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - _LOG_BYTES))
            return log.read().decode(errors="replace").replace("\0", "")

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
