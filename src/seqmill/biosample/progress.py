"""Progress with time left, on standard error: one changing line on a terminal, a line now and then in a log."""

import sys
import time
from datetime import timedelta


class Progress:
    def __init__(self, stage: str, total: float) -> None:
        self._stage, self._total = stage, total
        self._live = sys.stderr.isatty()
        self._started = time.monotonic()
        self._next = self._started + (0 if self._live else 5)
        self._done = self._resumed = 0.0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self._show(f"done in {_duration(time.monotonic() - self._started)}", "\n")
        elif self._live:
            print(file=sys.stderr)

    def skip(self, amount: float) -> None:
        """Count work that an earlier run did, which says nothing of this one's pace."""
        self._resumed += amount
        self._started = time.monotonic() if not self._done else self._started

    def advance(self, amount: float) -> None:
        now = time.monotonic()
        self._done += amount
        left = self._total - self._resumed - self._done
        if self._done and left > 0 and now >= self._next:
            self._next = now + (0.5 if self._live else 30)
            time_left = _duration((now - self._started) * left / self._done)
            self._show(f"{1 - left / self._total:.0%}, {time_left} left", "" if self._live else "\n")

    def _show(self, state: str, end: str) -> None:
        wipe = "\r\x1b[K" if self._live else ""
        print(f"{wipe}{self._stage}: {state}", end=end, file=sys.stderr, flush=True)


def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
