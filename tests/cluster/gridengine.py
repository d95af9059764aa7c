"""A real one-node Grid Engine with a cell of its own, in namespaces where the only network is loopback."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from seqmill.project.programs import find
from tests.support import run

SHARE = Path("/usr/share/gridengine")
PROGRAMS = Path("/usr/lib/gridengine")
CLIENTS = ("qsub", "qstat", "qdel", "qconf", "qacct", "qrls")

# The first process of its namespace: when its input closes, the kernel ends the daemons and their jobs with it.
DAEMONS = """
ip link set lo up && hostname localhost && sge_qmaster || exit
until qconf -sh > /dev/null 2>&1; do sleep 0.1; done
qconf -as localhost > /dev/null && sge_execd && echo started
read -r _
"""


class Cell:
    """`environment` puts its commands on the PATH."""

    def __init__(self, root, environment):
        self.root, self.environment = root, environment

    def __call__(self, *command, **options):
        return run(self.root / "bin" / command[0], *command[1:], **options).stdout

    @contextmanager
    def outage(self):
        """Send the commands to a port where no master listens."""
        (self.root / "outage").touch()
        try:
            yield
        finally:
            (self.root / "outage").unlink()

    @contextmanager
    def job_limit(self, jobs):
        self.change("-sconf", "-Mconf", max_u_jobs=jobs)
        try:
            yield
        finally:
            self.change("-sconf", "-Mconf", max_u_jobs=0)

    def change(self, show, modify, **values):
        """Have qconf print an object, and give it back with other values."""
        file = self.root / "global"  # -Mconf takes the file's name for the host's
        file.write_text(_with_values(self("qconf", show), values))
        self("qconf", modify, file)


@contextmanager
def grid_engine(root):
    if not (find("sge_qmaster") and find("sge_execd") and find("qconf") and find("ip")):
        pytest.skip("Grid Engine is not installed")
    if os.geteuid():
        pytest.skip("only root can start Grid Engine")
    variables = {"SGE_ROOT": str(root), "SGE_CELL": "default", "SGE_SINGLE_LINE": "1"}
    environment = os.environ | variables | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    _create_cell(root, environment)
    isolated = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", DAEMONS]
    with subprocess.Popen(isolated, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemons:
        assert b"started\n" in iter(daemons.stdout.readline, b"")
        (root / "bin").mkdir()
        for name in CLIENTS:
            (root / "bin" / name).write_text(
                f"#!/bin/sh\nexport {' '.join(f'{key}={value}' for key, value in variables.items())}\n"
                f"[ -e {root}/outage ] && export SGE_QMASTER_PORT=6001\n"
                f'exec nsenter --target {daemons.pid} --net --uts {PROGRAMS / name} "$@"\n'
            )
            (root / "bin" / name).chmod(0o755)
        cell = Cell(root, os.environ | {"PATH": f"{root / 'bin'}:{os.environ['PATH']}"})
        _add_queue(cell)
        yield cell


def _create_cell(root, environment):
    for folder in ("default/common", "database", "master/job_scripts", "node"):
        (root / folder).mkdir(parents=True)
    for shared in ("lib", "util", "utilbin"):
        (root / shared).symlink_to(Path("/var/lib/gridengine") / shared)
    (root / "default/common/act_qmaster").write_text("localhost\n")
    bootstrap = {"admin_user": "none", "spooling_params": root / "database", "qmaster_spool_dir": root / "master"}
    (root / "default/common/bootstrap").write_text(_with_values((SHARE / "default-bootstrap").read_text(), bootstrap))
    settings = {
        "execd_spool_dir": root / "node",
        "min_uid": 0,
        "min_gid": 0,
        "mailer": "/bin/true",
        "administrator_mail": "none",
        "login_shells": "none",
        "load_report_time": "00:00:02",
        "reporting_params": "accounting=true reporting=false flush_time=00:00:01",
    }
    (root / "global").write_text(_with_values((SHARE / "default-configuration").read_text(), settings))
    run(PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", root / "database", "init", env=environment)
    resources = SHARE / "util" / "resources"
    defaults = {"configuration": root / "global", "complexes": resources / "centry", "usersets": resources / "usersets"}
    for kind, source in (defaults | {"managers": "root"}).items():
        run(PROGRAMS / "spooldefaults", kind, source, env=environment)


def _add_queue(cell):
    cell.change("-ssconf", "-Msconf", schedule_interval="0:0:1", flush_submit_sec=1, flush_finish_sec=1)
    (cell.root / "object").write_text(
        "pe_name smp\nslots 99\nallocation_rule $pe_slots\nurgency_slots min\njob_is_first_task TRUE\n"
        "control_slaves FALSE\naccounting_summary FALSE\nuser_lists NONE\nxuser_lists NONE\n"
        "start_proc_args NONE\nstop_proc_args NONE\nqsort_args NONE\n"
    )
    cell("qconf", "-Ap", cell.root / "object")
    cell.change("-sq", "-Aq", qname="all.q", hostlist="localhost", slots=4, pe_list="smp", load_thresholds="NONE")


def _with_values(text, values):
    for key, value in values.items():
        text, found = re.subn(rf"^{key}\s.*", f"{key} {value}", text, flags=re.MULTILINE)
        assert found, key
    return text
