"""`stalling.py MARKER COMMAND...` is seqmill, but the first task of its last stage names its process and hangs."""

import os
import sys
import time
from contextlib import suppress
from functools import partial

from seqmill.cli import main
from seqmill.engine.spark.engine import SparkEngine


def stall_once(marker, task, split):
    result = task(split)
    with suppress(FileExistsError):
        os.symlink(str(os.getpid()), marker)  # noqa: PTH211
        time.sleep(600)
    return result


marker, plain_map = sys.argv.pop(1), SparkEngine.map
SparkEngine.map = lambda self, stage, task, splits: plain_map(self, stage, partial(stall_once, marker, task), splits)
main()
