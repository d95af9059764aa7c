"""A project folder and the Snakemake workflow that runs in it."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# Holds workflow/, config/, scripts/ and envs/: inside the package in a wheel, at the root in a clone.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]

CONFIG = "config/config.yaml"
BRANCHES = ("reads", "kmers", "variants", "search", "biosample")
