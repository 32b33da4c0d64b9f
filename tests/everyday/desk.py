"""Jobs and runs as a person at a terminal starts and reads them."""

import json
import subprocess

from tests.support.sweeps import as_keys, processes_with
from tests.support.waiting import until


def defaults(project, *boxes, **keys):
    path = project.home / ".remotetrial/defaults.yml"
    path.parent.mkdir(exist_ok=True)
    keys["env"] = {"BOARD": str(project.board), **keys.get("env", {})}
    if boxes:
        keys["machines"] = [as_keys(each.machine) for each in boxes]
    path.write_text(json.dumps(keys))
    return path


def queue(project, *words, options=()):
    """Queues a job, and gives its id."""
    return project.call("exec", "--detach", *options, "--", *words).stdout.split()[-1]


def gated(project, count):
    """Jobs that each last until `open_gate(its id)`, or until the gate opens for all."""
    line = "REMOTETRIAL_TRIAL_ID=0 python clocked.py gate"
    project.write("clocked.py", (project.code / "clocked.py").read_text().replace(_TRIAL, _RUN))
    return [queue(project, line) for _ in range(count)]


_TRIAL, _RUN = (
    'gate + os.environ["REMOTETRIAL_TRIAL_ID"]',
    'gate + os.environ["REMOTETRIAL_RUN_ID"]',
)


def ask(project, *words):
    return json.loads(project.call(*words, "--json").stdout)


def latest(project):
    return ask(project, "ls")[-1]["id"]


def order(project):
    return [note["run"] for note in project.clock("start")]


def holders(project):
    """The processes that hold this user's queues."""
    found = []
    for pid in processes_with(f"HOME={project.home}\0"):
        words = subprocess.run(["ps", "-o", "args=", str(pid)], capture_output=True, text=True)
        found += [pid] * ("queue_holder" in words.stdout)
    return found


def all_gone(project):
    until(lambda: not holders(project))
    return [each.name for each in (project.home / ".remotetrial/queues").iterdir()] == ["door"]


def files(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def git(project, *words):
    who = "-c", "user.name=test", "-c", "user.email=test@localhost"
    ran = subprocess.run(["git", *who, *words], cwd=project.code, check=True, capture_output=True)
    return ran.stdout.decode().strip()
