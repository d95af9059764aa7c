"""Chunks done and time left, on standard error: a bar on a terminal, and a line for each tenth in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from seqmill.search.chunks import Chunk
from seqmill.search.program import log


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since the bar puts itself in between


def show_messages(verbosity: int = 1) -> None:
    """0 is errors only, 1 adds progress and the programs' warnings, and 2 adds each command."""
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel([logging.ERROR, logging.INFO, logging.DEBUG][verbosity])


@contextmanager
def progress(left: Sequence[Chunk], total: int) -> Iterator[Callable[[Chunk], None]]:
    """Yield the function to call with each finished chunk. Time left goes by residues, since chunks differ in size."""
    work, started = max(1, sum(chunk.residues for chunk in left)), time.monotonic()
    chunks, residues = total - len(left), 0
    bar = None
    if left and sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        bar = Progress(BarColumn(), TimeElapsedColumn(), "{task.description}", console=Console(stderr=True))
        task = bar.add_task(f"{chunks}/{total} chunks", total=work)
        bar.start()

    def finished(chunk: Chunk) -> None:
        nonlocal chunks, residues
        tenth = 10 * residues // work
        chunks, residues = chunks + 1, residues + chunk.residues
        seconds = (time.monotonic() - started) * (work - residues) / max(1, residues)
        state = f"{chunks}/{total} chunks, {timedelta(seconds=round(seconds))} left"
        if bar:
            bar.update(task, completed=residues, description=state)
        elif 10 * residues // work > tenth:
            log.info(state)

    try:
        yield finished
    finally:
        if bar:
            bar.stop()
