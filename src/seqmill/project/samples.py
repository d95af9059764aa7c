"""The sample sheet: a row for each file, with the sample that it belongs to."""

import csv
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from seqmill.errors import InputError
from seqmill.project import schema

_COLUMNS = ("sample", "path")
_SEPARATORS = "\t,;| "


def read_samples(sheet: str) -> dict[str, dict[str, int]]:
    """For each sample, its files and the lines that name them."""
    samples: dict[str, dict[str, int]] = {}
    spellings: dict[str, str] = {}
    lines: dict[str | Path, int] = {}
    for line, row in _rows(sheet):
        place = f"line {line}"
        if empty := [column for column in _COLUMNS if not row[column]]:
            raise InputError(sheet, f"the {empty[0]} is empty", place)
        row["sample"] = unicodedata.normalize("NFKC", row["sample"])
        try:
            schema.validated(row, "samples", source=sheet)
        except InputError as error:
            raise InputError(sheet, error.cause, f"{place}, column {error.place}") from None
        name, path = row["sample"], row["path"]
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(sheet, f"{name!r} differs from {first!r} only in case: is it the same sample?", place)
        if (earlier := lines.setdefault(path if "://" in path else Path(path).resolve(), line)) != line:
            raise InputError(sheet, f"{path} is on line {earlier} already", place)
        samples.setdefault(name, {})[path] = line
    if not samples:
        raise InputError(sheet, "lists no samples")
    return samples


def _rows(sheet: str) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        lines = Path(sheet).read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise InputError(sheet, "is not UTF-8 text: save it as 'CSV UTF-8' or tab-separated UTF-8") from None
    except OSError as error:
        raise InputError(sheet, f"the sample sheet cannot be read: {error.strerror}") from None
    start, separator, header = _header(sheet, lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        filled = [cell for cell in cells if cell]
        if not filled or filled[0].startswith("#") or _names(cells) == header:
            continue
        line = start + reader.line_num
        if any(cells[len(header) :]):
            raise InputError(sheet, f"has more cells than the header; quote a {separator!r} in a cell", f"line {line}")
        row = dict(zip(header, cells, strict=False))
        yield line, {column: row.get(column, "") for column in _COLUMNS}


def _header(sheet: str, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names both columns: its number, its separator and all its names."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            names = _names(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))
            if all(column in names for column in _COLUMNS) and not (separator == " " and line.startswith("# ")):
                if repeated := [column for column in _COLUMNS if names.count(column) > 1]:
                    raise InputError(sheet, f"two columns are named {repeated[0]}", f"line {number}")
                return number, separator, names
    first = next((line.strip() for line in lines if line.strip() and not line.startswith("#")), "")
    raise InputError(sheet, f"no line names the columns 'sample' and 'path'; the sheet starts with {first[:80]!r}")


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("#").strip().lower() for cell in cells]
