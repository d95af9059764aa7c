"""What the branches tell the workflow as their rules are read: settings, inputs, programs and results."""

import atexit
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqmill.errors import InputError, SeqmillError
from seqmill.project import programs, schema

CONFIG = "config/config.yaml"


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


class Plan:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow = workflow
        with refusing():
            self.config: dict[str, Any] = schema.validated(config, "config", source=CONFIG)
        self.branches: dict[str, dict[str, Any]] = {}
        self.inputs: dict[str, str] = {}  # as the user wrote it -> as a rule takes it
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
            if re.match(r"(https?|ftps?)://", path):
                self.inputs[path] = self._workflow.storage_registry(path)
            else:
                self.inputs[path] = str(Path(path).expanduser())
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

    def closing_message(self) -> str:
        made = [result for result in self.results if all(Path(file).exists() for file in result.files)]
        width = max((len(result.title) for result in made), default=0)
        lines = [f"Results, in {Path.cwd()}:", *(f"  {result.title:{width}}  {result.shown_as}" for result in made)]
        if commands := [f"  {result.try_next}" for result in made if result.try_next]:
            lines += ["", "To try next, in that folder:", *commands]
        return "\n".join(lines)


def _require_file(path: str, named_by: str) -> None:
    if not Path(path).exists():
        raise InputError(path, f"there is no such file (named by {named_by})")


def _require_programs(names: Iterable[str]) -> None:
    if missing := [name for name in names if not programs.find(name)]:
        raise SeqmillError(f"this project needs {', '.join(missing)}: {programs.install_hint(missing)}")
