import time

from seqmill.cluster import State


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


def outcome(scheduler, job):
    return wait_until(lambda: (status := scheduler.status([job])[job]).state in (State.DONE, State.FAILED) and status)
