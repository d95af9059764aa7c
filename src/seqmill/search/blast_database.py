"""Finding the files behind a BLAST database's name, as BLAST does."""

import glob
import os
import re
import shlex
import shutil
from pathlib import Path

from seqmill.errors import InputError
from seqmill.search.processes import output_of

_VOLUME_FILE = r"{letter}(in|hr|sq|db|o[tsg]|t[fo]|[snph][id]|[a-z][abc])|rps|loo|aux|freq"
_TAXONOMY = ("taxdb.btd", "taxdb.bti", "taxonomy4blast.sqlite3")


def search_path() -> list[Path]:
    """The current folder, then BLASTDB from the environment and from .ncbirc."""
    if shutil.which("blastdbcmd"):
        folders = output_of("blastdbcmd", "-show_blastdb_search_path").strip()
    else:
        folders = os.environ.get("BLASTDB", "")
    return [Path(), *(Path(folder) for folder in folders.split(os.pathsep) if folder)]


def names_in(value: str) -> list[str]:
    """A -db value or an alias file's line: names between spaces, in double quotes if they hold one."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', value)]


def find(name: str, molecule: str, folders: list[Path]) -> list[Path]:
    """The files of the `prot` or `nucl` database `name`, through aliases and volumes. None if there is no index."""
    letter = molecule[0]
    for base in (folder / name for folder in folders):
        if Path(f"{base}.{letter}al").is_file() or Path(f"{base}.{letter}in").is_file():
            return _files(base, letter, folders, ())
    return []


def taxonomy(folders: list[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in _TAXONOMY if (folder / name).is_file()]


def _files(base: Path, letter: str, folders: list[Path], within: tuple[Path, ...]) -> list[Path]:
    own = re.compile(_VOLUME_FILE.format(letter=letter))
    beside = sorted(base.parent.glob(f"{glob.escape(base.name)}.*"))
    files = [file for file in beside if own.fullmatch(file.name[len(base.name) + 1 :])]
    alias = Path(f"{base}.{letter}al")
    if alias in within or not alias.is_file():
        return files
    files.append(alias)
    for line in alias.read_text(errors="surrogateescape").splitlines():
        key, *names = names_in(line) or [""]
        for name in names if key.endswith("LIST") else ():
            places = [folder / name for folder in (base.parent, *folders)]
            if key != "DBLIST":  # the sequences that the alias selects
                files += [place for place in places if place.is_file()][:1]
            elif members := [p for p in places if Path(f"{p}.{letter}in").exists() or Path(f"{p}.{letter}al").exists()]:
                files += _files(members[0], letter, folders, (*within, alias))
            else:
                raise InputError(alias, f"its volume {shlex.quote(name)} is missing")
    return files
