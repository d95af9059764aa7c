"""Starting a project."""

import shutil
from pathlib import Path

import yaml

from seqmill.errors import InputError
from seqmill.project import BUNDLE


def create(folder: Path, *, example: bool = False) -> None:
    """Write the project's config/, and with `example` inputs and settings for every branch."""
    if (folder / "config").exists():
        raise InputError(folder, "already has a config folder, which is left as it is")
    shutil.copytree(BUNDLE / "config", folder / "config", copy_function=shutil.copyfile)
    if example:
        from seqmill.project.example import write

        (folder / "config" / "config.yaml").write_text(yaml.safe_dump(write(folder), sort_keys=False))
