"""Outputs that are whole or absent, whatever happens to the process."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seqmill.errors import InputError, SeqmillError

StrPath = str | os.PathLike[str]


@contextmanager
def whole(path: StrPath, *, inputs: Iterable[StrPath] = (), companions: Iterable[str] = ()) -> Iterator[Path]:
    """Yield where to write a file or folder, which takes the name `path` only if the block succeeds.

    Anything else written beside the yielded path, such as an index, moves with it; `companions` are the suffixes of
    such files, so that old ones do not outlive the file they describe. An old folder of that name is replaced only by
    a folder, and it is for the caller to check that it may go.
    """
    if "://" in os.fspath(path):
        raise InputError(path, "only a dataset, NAME.parquet, can be written to a URL")
    target = Path(path)
    if target.exists() and not (target.is_file() or target.is_dir()):  # a pipe or a device
        yield target
        return
    target = target.resolve()
    for source in inputs:
        if Path(source).resolve().is_relative_to(target) or target.is_relative_to(Path(source).resolve()):
            raise InputError(path, f"the output would overwrite the input {source}")
    staging = target.with_name(f".{target.name}.partial")
    with _claimed(staging, path):
        new = staging / "new" / target.name
        new.parent.mkdir()
        try:
            yield new
        except OSError as error:
            if error.errno and (error.filename is None or str(error.filename).startswith(str(staging))):
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
            raise
        if target.is_dir() and new.is_dir():
            target.rename(staging / "old")
        elif target.is_dir():
            raise InputError(path, "is a folder")
        for suffix in companions:
            target.with_name(target.name + suffix).unlink(missing_ok=True)
        new.replace(target)
        for companion in new.parent.iterdir():
            companion.replace(target.with_name(companion.name))


@contextmanager
def _claimed(staging: Path, output: StrPath) -> Iterator[None]:
    """Own the staging folder, emptied of what a killed run left there. A live run keeps it."""
    try:
        staging.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(output, f"cannot be written: {error.strerror}") from error
    with (staging / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SeqmillError(f"{output}: another run is writing it") from None
        except OSError:  # some cluster file systems are mounted without locks
            pass
        for leftover in ("new", "old"):
            shutil.rmtree(staging / leftover, ignore_errors=True)
        try:
            yield
        finally:
            shutil.rmtree(staging, ignore_errors=True)
