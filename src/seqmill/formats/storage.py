"""Paths and pyarrow.fs URLs, read through one interface."""

import os
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from seqmill.errors import InputError
from seqmill.files import StrPath


def is_url(path: StrPath) -> bool:
    return "://" in os.fspath(path)


def is_pipe(path: StrPath) -> bool:
    return os.fspath(path) == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def locate(path: StrPath) -> tuple[fs.FileSystem, str]:
    if is_url(path):
        return fs.FileSystem.from_uri(os.fspath(path))
    return fs.LocalFileSystem(), os.fspath(Path(path).absolute())


def info(path: StrPath) -> fs.FileInfo:
    """Of something that must exist."""
    system, inner = locate(path)
    found = system.get_file_info(inner)
    if found.type == fs.FileType.NotFound:
        raise InputError(path, "no such file")
    return found


def open_input(path: StrPath) -> pa.NativeFile:
    if not info(path).is_file:
        raise InputError(path, "is a folder, not a file")
    system, inner = locate(path)
    return system.open_input_file(inner)


def has_extension(path: StrPath, *extensions: str) -> bool:
    return os.fspath(path).rstrip("/").lower().endswith(extensions)
