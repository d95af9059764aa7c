"""A dataset: a folder of Parquet files with one schema, which any engine opens with no code of ours.

`header.parquet` has no rows. Its footer holds the manifest: format version, kind, parts, and what the kind adds. It is
a Parquet file because some readers refuse a folder with anything else in it, and it is written last.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from seqmill.errors import InputError
from seqmill.files import StrPath, whole
from seqmill.formats import storage

FORMAT_VERSION = 1
HEADER_FILE = "header.parquet"
MANIFEST_KEY = "seqmill"
WRITER_DEFAULTS = {
    "compression": "zstd",
    "data_page_version": "1.0",
    "store_schema": False,
    "write_page_checksum": True,
}


class Part(NamedTuple):
    name: str
    rows: int


@dataclass(frozen=True)
class Dataset:
    path: str
    kind: str
    schema: pa.Schema
    parts: list[Part]  # in the order of their rows
    metadata: dict[str, Any]


def is_dataset(path: StrPath) -> bool:
    system, inner = storage.locate(path)
    return system.get_file_info(f"{inner}/{HEADER_FILE}").is_file


def open_dataset(path: StrPath, kind: str | None = None) -> Dataset:
    storage.info(path)
    if not is_dataset(path):
        raise InputError(path, f"is not a seqmill dataset: that is a folder with {HEADER_FILE} in it")
    with open_part(path, HEADER_FILE) as file:
        schema, text = file.schema_arrow.remove_metadata(), (file.metadata.metadata or {}).get(MANIFEST_KEY.encode())
    try:
        manifest = json.loads(text)
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(path, f"has format version {manifest['version']}; upgrade seqmill to read it")
        parts = [Part(*part) for part in manifest["parts"]]
        dataset = Dataset(str(path), manifest["kind"], schema, parts, manifest["metadata"])
    except (ValueError, TypeError, KeyError):
        raise InputError(path, f"the manifest in its {HEADER_FILE} is damaged") from None
    if kind and dataset.kind != kind:
        raise InputError(path, f"holds {dataset.kind}, not {kind}")
    system, inner = storage.locate(path)
    present = {file.base_name for file in system.get_file_info(fs.FileSelector(inner))}
    if missing := [part.name for part in parts if part.name not in present]:
        raise InputError(path, f"is incomplete: {missing[0]} is missing")
    return dataset


@contextmanager
def open_part(folder: StrPath, name: str, **options: Any) -> Iterator[pq.ParquetFile]:
    path = f"{folder}/{name}"
    with storage.open_input(path) as source:
        with blaming(path):
            file = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=storage.is_url(path), **options)
        yield file


@contextmanager
def blaming(path: StrPath) -> Iterator[None]:
    """Around reading a Parquet file."""
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(path, f"is damaged or not Parquet: {str(error).strip().splitlines()[0]}") from None


@contextmanager
def new_dataset(path: StrPath, inputs: Iterable[StrPath] = ()) -> Iterator[str]:
    """Yield the folder to write parts into. End the block with `write_manifest`."""
    if Path(path).is_file() or (Path(path).is_dir() and any(Path(path).iterdir()) and not is_dataset(path)):
        raise InputError(path, "exists and is not a seqmill dataset, so it will not be replaced")
    with whole(path, inputs=inputs) as folder:
        folder.mkdir()
        yield str(folder)


def part_name(number: int, piece: int = 0) -> str:
    """Names sort in the order of the rows, which is how other engines read them."""
    return f"part-{number:07d}-{piece:04d}.parquet"


def part_writer(folder: str, name: str, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
    system, inner = storage.locate(folder)
    return pq.ParquetWriter(f"{inner}/{name}", schema, filesystem=system, **WRITER_DEFAULTS | options)


def write_manifest(
    folder: str, kind: str, schema: pa.Schema, parts: Iterable[Part], metadata: Mapping[str, Any]
) -> None:
    manifest = {"version": FORMAT_VERSION, "kind": kind, "parts": list(parts), "metadata": metadata}
    with part_writer(folder, HEADER_FILE, schema) as writer:
        writer.add_key_value_metadata({MANIFEST_KEY: json.dumps(manifest)})


def rename_part(folder: str, old: str, new: str) -> None:
    system, inner = storage.locate(folder)
    system.move(f"{inner}/{old}", f"{inner}/{new}")
