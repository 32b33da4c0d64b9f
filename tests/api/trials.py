"""What the tests run as trials, and how they look at processes."""

import os
import time


def gated(gate, value=1):
    """Runs until the file `gate` exists."""
    print("pid", os.getpid())
    deadline = time.monotonic() + 120
    while not os.path.exists(gate) and time.monotonic() < deadline:
        time.sleep(0.01)
    return value


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def pid_in(log):
    return int(log.split()[1]) if log.endswith("\n") else None
