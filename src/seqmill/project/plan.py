"""What the branches tell the workflow as their rules are read: settings, inputs, programs and results."""

import atexit
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from seqmill.errors import InputError, SeqmillError
from seqmill.project import CONFIG, programs, schema


@dataclass(frozen=True)
class Result:
    """A line of the closing message, and the files behind it."""

    title: str
    files: list[str]
    shown_as: str
    try_next: str | None


@contextmanager
def refusing() -> Iterator[None]:
    """End Snakemake with our short message, which it would otherwise wrap in a traceback."""
    try:
        yield
    except SeqmillError as error:
        sys.exit(f"seqmill: {error}")
    except PermissionError as error:
        sys.exit(f"seqmill: {error.filename}: {error.strerror}")


class Plan:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow = workflow
        with refusing():
            self.config: dict[str, Any] = schema.validated(config, "config", source=CONFIG)
        self.branches: dict[str, dict[str, Any]] = {}
        self.inputs: dict[str, str] = {}  # as the user wrote it -> as a rule takes it
        self.downloads: dict[str, str] = {}  # name in downloads/ -> URL
        self.programs: list[str] = []
        self.results: list[Result] = []

    @property
    def targets(self) -> list[str]:
        """The files of all results declared so far."""
        return [file for result in self.results for file in result.files]

    def branch(self, name: str) -> dict[str, Any] | None:
        """The config's section `name`, checked and with defaults, or None where the branch is off."""
        section = self.config.get(name, False)
        if section is False:
            return None
        with refusing():
            section = schema.validated({} if section in (None, True) else section, name, source=CONFIG, at=[name])
        self.config[name] = self.branches[name] = section
        return section

    def input(self, path: str, named_by: str) -> str:
        """A user's file, folder or http(s) or ftp URL as a rule's input. It must exist, and its checksum is kept."""
        if path not in self.inputs:
            if "://" in path:
                self.check(_require_downloadable, path, named_by)
                name = _download_name(path)
                self.downloads[name] = path
                self.inputs[path] = f"downloads/{name}"
            else:
                self.inputs[path] = os.path.expanduser(Path(path))  # noqa: PTH111 (an unknown user is no error here)
                self.check(_require_file, self.inputs[path], named_by)
        return self.inputs[path]

    def require_programs(self, *names: str) -> None:
        """Refuse to start without these, and keep their versions."""
        self.programs += [name for name in names if name not in self.programs]
        if not self._workflow.deployment_settings.deployment_method:  # else envs/ brings them
            self.check(_require_programs, names)

    def check(self, function: Callable[..., object], *arguments: Any, **options: Any) -> None:
        """Make a quick check before any job, and not again in each cluster job. It raises a SeqmillError."""
        if self._workflow.is_main_process:
            with refusing():
                function(*arguments, **options)

    def result(
        self, title: str, files: str | Iterable[str], *, shown_as: str | None = None, try_next: str | None = None
    ) -> None:
        """Have the run make `files`, and say at its end where they are."""
        files = [files] if isinstance(files, str) else list(files)
        if files:
            self.results.append(Result(title, files, shown_as or files[0], try_next))

    def at_end(self, function: Callable[[], object]) -> None:
        """Call `function` on the submitting host when Snakemake ends: done, failed, interrupted or only a dry run."""
        if self._workflow.is_main_process:
            atexit.register(function)


def _download_name(url: str) -> str:
    """The file's own name, which tells its format, after a prefix that tells URLs apart."""
    name = re.sub(r"[^\w.+-]", "_", Path(unquote(urlsplit(url).path)).name) or "file"
    return f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{name}"


def _require_downloadable(url: str, named_by: str) -> None:
    parts = urlsplit(url)
    if parts.password:
        raise SeqmillError(f"{named_by}: a password in a URL would reach the logs; see 'Inputs' in docs/workflow.md")
    if parts.scheme not in ("http", "https", "ftp", "ftps"):
        raise InputError(url, f"the workflow takes files, and http, https and ftp URLs (named by {named_by})")


def _require_file(path: str, named_by: str) -> None:
    if re.search("[{}]", path):
        raise InputError(path, f"Snakemake would take the braces for a wildcard: rename it (named by {named_by})")
    if not os.access(path, os.R_OK):
        cause = "you may not read it" if os.access(path, os.F_OK) else "there is no such file"
        raise InputError(path, f"{cause} (named by {named_by})")


def _require_programs(names: Iterable[str]) -> None:
    if missing := [name for name in names if not programs.find(name)]:
        command = programs.install_command(filter(None, map(programs.package_of, missing)))
        advice = f"; to install: {command}" if command else ""
        raise SeqmillError(f"this project needs {', '.join(missing)}, which cannot be found{advice}")
