"""Leaving machines alone with a run, and seeing what they do."""

import contextlib
import os
import signal

from remotetrial.errors import Error
from remotetrial.record import Reader, RunFolder
from tests.faults.lab import kill, started
from tests.support.waiting import until

GATED = "python clocked.py gate; echo v={{x}}"
KEYS = {"unattended": "1h", "metric_pattern": "v={{v}}"}


def reserves(project):
    """The journal's rows that some machine holds."""
    try:
        with Reader(RunFolder(project.run_dir)) as reader:
            return [row for row in reader.reserves() if row.machine]
    except Error:
        return []


def stocked(project, running, waiting):
    """Waits until the rest of the trials have reached their machines, in reserve or sent ahead."""

    def placed():
        with Reader(RunFolder(project.run_dir)) as reader:
            attempted = {each.trial for each in reader.attempts()}
        return len(attempted | {row.number for row in reserves(project)})

    started(project, running)
    until(lambda: placed() == running + waiting)
    settled(project)


def settled(project):
    """The dispatcher answers a request only after all that it had to send before."""
    project.call("set", project.run_dir, "unattended=1h")


def leave(project, running, waiting):
    """Starts a run, kills its dispatcher once the machines are stocked, and lets trials end."""
    run = project.start()
    stocked(project, running, waiting)
    kill(run)
    project.open_gate()


@contextlib.contextmanager
def asleep(run, boxes):
    """As a shut laptop: the dispatcher stands still, and nothing tells the machines."""
    os.kill(run.pid, signal.SIGSTOP)
    for each in boxes:
        each.relay.silence()
    try:
        yield
    finally:
        for each in boxes:
            each.relay.cut()
            each.relay.restore()
        os.kill(run.pid, signal.SIGCONT)


def finished(project, count):
    until(lambda: len(project.clock("end")) >= count)


def quiet(*boxes):
    """Waits until the runners have given up, so that nothing more can start."""
    until(lambda: not any(each.processes() for each in boxes))


def outcomes(project):
    return sorted((row["parameters"]["x"], row["state"], row["value"]) for row in project.export())


def all_succeeded(count):
    return [(x, "succeeded", x) for x in range(count)]
