"""The record of what results were made from: versions, config and the checksums of the inputs."""

import hashlib
import importlib.metadata
import json
import platform
import re
import subprocess
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from seqmill import __version__
from seqmill.files import StrPath, whole
from seqmill.project import programs
from seqmill.project.plan import Plan

# Not a rule's output, which Snakemake would delete: adding one sample must not read all the others again.
_KNOWN_CHECKSUMS = Path(".snakemake/checksums.json")

_SECRET_KEY = re.compile(r"password|secret|token|credential|[._]key(\.|$)", re.IGNORECASE)
_SECRET_TEXT = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|(password\s*=\s*)('(?:\\.|[^'])*'|[^\s&]+)", re.IGNORECASE)


def sources(plan: Plan) -> dict[str, Any]:
    return {"config": redacted(plan.config), "programs": plan.programs, "inputs": plan.inputs}


def redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "***" if _SECRET_KEY.search(str(key)) else redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    return _SECRET_TEXT.sub(r"\1\2***", value) if isinstance(value, str) else value


def write_checksums(inputs: list[str], output: StrPath, *, threads: int = 1) -> None:
    """Write the inputs' SHA-256 sums, as `sha256sum --check` reads them. An unchanged file is read only once."""
    project = Path()
    files = [file for path in inputs for file in _files(project, path)]
    known = _known_checksums(project)
    with ThreadPoolExecutor(threads) as pool:
        sums = list(pool.map(lambda file: known.get(_identity(project, file)) or _sha256(file), files))
    _write_json({_identity(project, file): sum for file, sum in zip(files, sums, strict=True)}, _KNOWN_CHECKSUMS)
    with whole(output) as path:
        path.write_text("".join(f"{sum}  {file}\n" for file, sum in zip(files, sums, strict=True)))


def write_record(sources: Mapping[str, Any], output: StrPath) -> None:
    _write_json(_record(Path(), sources), output)


def log_run(project: Path, sources: Mapping[str, Any], *, rules: list[str], succeeded: bool) -> None:
    """Keep a record of every run that made something, also of one that failed or had other targets than `all`."""
    record = {"succeeded": succeeded, "rules": rules} | _record(project, sources)
    _write_json(record, project / "logs" / "runs" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}.json")


def _record(project: Path, sources: Mapping[str, Any]) -> dict[str, Any]:
    known = _known_checksums(project)
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "seqmill": __version__,
        "python": platform.python_version(),
        "packages": _package_versions(),
        "programs": {name: _program_version(name) for name in sources["programs"]},
        "config": sources["config"],
        "inputs": [
            {"path": str(file), "bytes": (project / file).stat().st_size, "sha256": known.get(_identity(project, file))}
            | ({"url": given} if "://" in given else {})
            for given, path in sources["inputs"].items()
            for file in _files(project, path)
        ],
    }


def _files(project: Path, path: str) -> Iterator[Path]:
    """The file, or those in the folder, by the name that the project has for them."""
    top = project / path
    for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
        if file.is_file():
            yield Path(path, file.relative_to(top))


def _identity(project: Path, file: Path) -> str:
    status = (project / file).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {file}"


def _known_checksums(project: Path) -> dict[str, str]:
    path = project / _KNOWN_CHECKSUMS
    return json.loads(path.read_text()) if path.exists() else {}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _package_versions() -> dict[str, str]:
    """Of the libraries that seqmill asks for, where they are installed."""
    wanted = [line for line in importlib.metadata.requires("seqmill") or () if not re.search("extra == .dev", line)]
    names = sorted({re.split(r"[^\w.-]", line)[0] for line in wanted})
    return {name: found.version for name in names for found in importlib.metadata.distributions(name=name)}


def _program_version(name: str) -> str | None:
    path, package = programs.find(name), programs.package_of(name)
    if not (path and package):
        return None
    done = subprocess.run([path, package.version_flag], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    version = re.search(r"\d+\.\d[\w.+]*", done.stdout + done.stderr)
    return version[0] if version else None


def _write_json(value: Any, output: StrPath) -> None:
    with whole(output) as path:
        path.write_text(json.dumps(value, indent=2, default=str) + "\n")
