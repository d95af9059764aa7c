"""Servers on loopback that a test starts and ends."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process):
    """With all that it started, as when its machine is lost."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill(process)
