from pathlib import Path
from typing import Any


def write(project: Path) -> dict[str, Any]:
    return {}
