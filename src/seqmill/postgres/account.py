"""Running PostgreSQL's programs, which are often off PATH and refuse to run as root."""

import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from seqmill.errors import SeqmillError

_OFF_PATH = (
    "usr/lib/postgresql/{0}/bin",
    "usr/pgsql-{0}/bin",
    "opt/homebrew/opt/postgresql@{0}/bin",
    "usr/local/opt/postgresql@{0}/bin",
)


def programs(version: str | None = None) -> Path:
    """The folder of the server's programs: those of a data folder's major `version`, else PATH's or the newest."""
    installed = [
        initdb.parent
        for pattern in _OFF_PATH
        for initdb in sorted(Path("/").glob(f"{pattern.format(version or '[1-9][0-9]')}/initdb"), reverse=True)
    ]
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    if folders := installed + on_path if version else on_path + installed:
        return folders[0]
    raise SeqmillError(
        f"PostgreSQL{f' {version}' if version else ''} is not installed: `apt install postgresql`, "
        "`brew install postgresql@17` or `conda install -c conda-forge postgresql`; or name a server with a DSN"
    )


class Account:
    """Who runs the server: the user, or in root's place `postgres` (`nobody` where there is none)."""

    def __init__(self) -> None:
        self.uid, self.gid = os.geteuid(), os.getegid()
        self.borrowed = self.uid == 0
        if self.borrowed:
            try:
                entry = pwd.getpwnam("postgres")
            except KeyError:
                entry = pwd.getpwnam("nobody")
            self.uid, self.gid = entry.pw_uid, entry.pw_gid

    def make_folder(self, folder: Path) -> None:
        """Have `folder` exist and be open to this account alone."""
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            found = folder.lstat()
            if found.st_uid not in (self.uid, os.geteuid()) or folder.is_symlink():
                raise SeqmillError(f"{folder} belongs to another user") from None
        folder.chmod(0o700)
        if self.borrowed:
            os.chown(folder, self.uid, self.gid)

    def run(self, program: Path, data: Path, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a program on the data folder `data`."""
        handle = os.open(data, os.O_RDONLY)
        try:
            path = str(data)
            if self.borrowed:
                options |= {"user": self.uid, "group": self.gid, "extra_groups": []}
                if sys.platform == "linux":
                    # An open folder is reached without leave to enter its parents, such as /root.
                    path, options["pass_fds"] = f"/proc/self/fd/{handle}/.", [handle]
            return subprocess.run(
                [program, "-D", path, *arguments],
                cwd="/",
                env={name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"},
                text=True,
                start_new_session=True,  # Ctrl-C is for the client, which then stops the server in good order
                **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options},
            )
        finally:
            os.close(handle)
