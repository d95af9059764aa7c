"""qsub, qselect, qstat and qdel as OpenPBS and Torque document them, for want of a packaged server.

`pbs_stand_in.py FLAVOUR SPOOL COMMAND ARGUMENT...`. Jobs really run. A file in SPOOL sets the server's mood:
`down` refuses connections, `lose_reply` drops the answer to one qsub, `cannot_launch` holds new jobs,
`refuse_qdel` fails one qdel.
"""

import fcntl
import getopt
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

flavour, spool, command, *arguments = sys.argv[1:]
spool = Path(spool)
RESOURCES = {
    "pbs": r"select=\d+:ncpus=\d+:mem=\d+mb|walltime=\d+:\d\d:\d\d",
    "torque": r"nodes=\d+:ppn=\d+|mem=\d+mb|walltime=\d+:\d\d:\d\d",
}[flavour]


def fail(error_number, message):
    print(f"{command}: {message}", file=sys.stderr)
    sys.exit(error_number % 256)


def load(id):
    """With its state. OpenPBS without history forgets a finished job, and Torque keeps it for a while, as C."""
    job = json.loads((spool / f"{id}.json").read_text())
    with (spool / f"{id}.running").open("a") as running:
        try:
            fcntl.flock(running, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return job | {"state": "R"}
    return job | {"state": "H" if job["held"] else {"pbs": None, "torque": "C"}[flavour]}


def qsub():
    options, _ = getopt.getopt(arguments, "VhS:r:m:N:j:o:l:q:A:")
    given = dict(options)
    resources = [resource for flag, value in options if flag == "-l" for resource in value.split(",")]
    if not all(re.fullmatch(RESOURCES, resource) for resource in resources):
        fail(15035, "Unknown resource")
    if not re.fullmatch(r"[A-Za-z][\w+.-]{0,14}", given["-N"]):
        fail(2, "illegal -N value")
    if given.get("-q", "batch") != "batch":
        fail(15018, "Unknown queue")
    id = f"{len(list(spool.glob('*.json'))) + 1}.head.cluster.test"
    stuck = (spool / "cannot_launch").exists()
    job = {"options": given, "resources": resources, "held": stuck or "-h" in given, "stuck": stuck, "pid": None}
    (spool / f"{id}.sh").write_text(sys.stdin.read())
    if not job["held"]:
        with (spool / f"{id}.running").open("a") as running, Path(given["-o"]).open("w") as log:
            fcntl.flock(running, fcntl.LOCK_EX)
            job["pid"] = subprocess.Popen(
                [given["-S"], spool / f"{id}.sh"],
                cwd=spool,  # not where qsub ran
                env=os.environ if "-V" in given else {},
                stdin=running,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ).pid
    save(id, job)
    if (spool / "lose_reply").exists():
        (spool / "lose_reply").unlink()
        fail(15031, "End of File")
    print(id)


def save(id, job):
    (spool / f"{id}.new").write_text(json.dumps(job))
    (spool / f"{id}.new").rename(spool / f"{id}.json")


def qselect():
    assert arguments[0] == "-u"
    for file in spool.glob("*.json"):
        if load(file.stem)["state"]:
            print(file.stem)


def qstat():
    assert arguments[0] == "-f"
    jobs = {id: load(id) for id in arguments[1:]}
    for id, job in jobs.items():
        if job["state"]:
            print(f"Job Id: {id}\n    Job_Name = {job['options']['-N']}\n    job_state = {job['state']}")
            print("    Variable_List = PBS_O_HOME=/home/ann,NOTE=a long line is folded\n\t    job_state = X")
            print("    comment = job held, too many failed att\n\tempts to run\n" if job["stuck"] else "")
    if unknown := [id for id, job in jobs.items() if not job["state"]]:
        fail(15001, f"Unknown Job Id {unknown[0]}")


def qdel():
    if (spool / "refuse_qdel").exists():
        (spool / "refuse_qdel").unlink()
        fail(15010, "cannot connect to server head (errno=15010)")
    for id in arguments:
        if (job := load(id))["state"] == "R":
            os.killpg(job["pid"], signal.SIGKILL)
        save(id, job | {"held": False, "stuck": False})


if (spool / "down").exists():
    fail(15010, "cannot connect to server head (errno=15010)")
{"qsub": qsub, "qselect": qselect, "qstat": qstat, "qdel": qdel}[command]()
