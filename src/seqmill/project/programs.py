"""The outside programs, and the packages that carry them."""

import shutil
from pathlib import Path


def find(program: str) -> str | None:
    return shutil.which(program) or next(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{program}")), None)


def install_hint(programs: list[str]) -> str:
    return "install " + " ".join(programs)
