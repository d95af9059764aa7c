"""Real commands under mishaps. Each runs in a fork of one process that has run them all, so it starts at once."""

import os
import resource
import signal
import sys
import traceback
from typing import NamedTuple

from seqmill.cli import main

CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "subprocess.Popen"}
NOBODY = 65534


class Ending(NamedTuple):
    status: int  # negative for a signal
    message: str
    steps: int  # the changes that it made to files; 0 if it was killed


def warm_up(folder, words):
    """Loads the command's libraries and kernels."""
    os.chdir(folder)
    assert _status_of(words) == 0, words


def attempt(folder, words, **mishaps):
    return _wait(*_start(folder, words, **mishaps))


def attempt_twice_at_once(folder, words, step):
    """The second runs from start to end while the first stands still before this step."""
    first = _start(folder, words, stop=(step, signal.SIGSTOP))
    os.waitpid(first[0], os.WUNTRACED)
    second = attempt(folder, words)
    os.kill(first[0], signal.SIGCONT)
    return _wait(*first), second


def _start(folder, words, stop=(0, 0), largest_file=None, ordinary_user=False):
    """`stop` is a step, and the signal that comes just before it."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        return child, reading
    steps = []

    def count(event, details):
        if event in CHANGES and (event != "open" or details[2] & (os.O_WRONLY | os.O_RDWR)):
            steps.append(event)
            if len(steps) == stop[0]:
                os.kill(os.getpid(), stop[1])

    status = os.EX_SOFTWARE
    try:
        os.dup2(writing, sys.stderr.fileno())
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        os.chdir(folder)
        if largest_file is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        if ordinary_user and os.getuid() == 0:
            os.setuid(NOBODY)
        sys.addaudithook(count)
        status = _status_of(words)
        print(f"\0{len(steps)}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _status_of(words):
    sys.argv = ["seqmill", *words]
    try:
        main()
    except SystemExit as ending:
        if not isinstance(ending.code, str):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
    return os.EX_SOFTWARE


def _wait(child, reading):
    with os.fdopen(reading) as errors:
        message, _, steps = errors.read().partition("\0")
    return Ending(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), message, int(steps or 0))
