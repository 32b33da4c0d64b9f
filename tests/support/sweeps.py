"""Using the installed command as a person would, in a home and a project folder of its own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import attrs

from remotetrial.model.machine import Machine

COMMAND = str(Path(sys.executable).with_name("remotetrial"))

CLOCKED = """
import json, os, sys, time

def note(what):
    line = dict(
        what=what, at=time.time(), trial=int(os.environ["REMOTETRIAL_TRIAL_ID"]),
        attempt=int(os.environ["REMOTETRIAL_ATTEMPT"]), run=os.environ["REMOTETRIAL_RUN_ID"],
        gpus=os.environ.get("CUDA_VISIBLE_DEVICES"), home=os.environ["HOME"], pid=os.getpid(),
    )
    with open(os.environ["BOARD"] + "/clock", "a") as file:
        file.write(json.dumps(line) + "\\n")

def count(what):
    with open(os.environ["BOARD"] + "/clock") as file:
        return file.read().count('"what": "%s"' % what)

def wait(condition):
    deadline = time.time() + 120
    while not condition() and time.time() < deadline:
        time.sleep(0.01)

if __name__ == "__main__":
    note("start")
    if sys.argv[1:2] == ["gate"]:
        gate = os.environ["BOARD"] + "/open"
        gates = [gate, gate + os.environ["REMOTETRIAL_TRIAL_ID"]]
        wait(lambda: any(map(os.path.exists, gates)))
    elif sys.argv[1:]:
        wait(lambda: count("start") >= int(sys.argv[1]))
        time.sleep(0.1)  # the work, during which a trial too many would start
    note("end")
"""
"""`clocked.py`: a trial that notes its own start and end. With `gate` it lasts until
`Project.open_gate`, and with a number until that many trials have started."""


def as_keys(machine):
    if not isinstance(machine, Machine):
        return machine
    keys = attrs.asdict(machine, filter=lambda field, value: value not in (field.default, {}))
    return {key: os.fspath(v) if isinstance(v, Path) else v for key, v in keys.items()}


class Project:
    """The `project` fixture. `code` holds the config and `clocked.py`; `run_dir` the run."""

    def __init__(self, folder: Path):
        self.code, self.home, self.board = (folder / name for name in ("code", "home", "board"))
        self.run_dir = folder / "run"
        for each in (self.code, self.home, self.board):
            each.mkdir(parents=True)
        (self.board / "clock").touch()
        self._tmp = tempfile.TemporaryDirectory(prefix="rt-", ignore_cleanup_errors=True)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.environ = {
            **os.environ,
            "HOME": str(self.home),
            "TMPDIR": self._tmp.name,
            "PATH": path,
        }
        self._started = []
        self.write("clocked.py", CLOCKED)

    def write(self, name, text):
        path = self.code / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def set_waits(self, *lines):
        """Each command runs these lines of Python first, to change the product's constants."""
        (self.home / "sitecustomize.py").write_text("\n".join(lines))
        self.environ["PYTHONPATH"] = str(self.home)

    def config(self, command="true", *, machines=None, **keys):
        """Writes config.yml. Trials get BOARD, a folder that the test shares with them."""
        keys = {
            "command": command,
            **keys,
            "env": {"BOARD": str(self.board), **keys.get("env", {})},
        }
        if machines is not None:
            keys["machines"] = list(map(as_keys, machines))
        return self.write("config.yml", json.dumps(keys))

    def call(self, *words, expect=0, **options):
        """Runs the command to its end. The result's `said` is both of its streams."""
        done = subprocess.run(
            [COMMAND, *map(str, words)],
            **{"cwd": self.code, "env": self.environ, "stdin": subprocess.DEVNULL, **options},
            capture_output=True,
            text=True,
            errors="replace",
            start_new_session=True,
            timeout=150,
        )
        done.said = done.stdout + done.stderr
        assert expect is None or done.returncode == expect, done.said
        assert 'remotetrial/ui/cli.py", line' not in done.stderr, done.said
        assert "Task exception" not in done.stderr, done.said
        return done

    def run(self, *words, expect=0):
        return self.call("run", "config.yml", "--dir", self.run_dir, *words, expect=expect)

    def start(self, *words):
        """Starts the command, by default a run. `said()` gives its output so far."""
        words = words or ("run", "config.yml", "--dir", self.run_dir)
        log = self.home / f"output-{len(self._started)}"
        with log.open("w") as file:
            process = subprocess.Popen(
                [COMMAND, *map(str, words)],
                cwd=self.code,
                env=self.environ,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.said = lambda: log.read_text(errors="replace")
        self._started.append(process)
        return process

    def export(self):
        return json.loads(self.call("export", self.run_dir, "--format", "json").stdout)

    def status(self):
        """None until the run exists."""
        done = self.call("status", self.run_dir, "--json", expect=None)
        return json.loads(done.stdout) if done.returncode == 0 else None

    def log(self, trial, stream="stdout"):
        return (self.run_dir / f"trials/{trial}/{stream}.log").read_text()

    def clock(self, what=None):
        lines = (self.board / "clock").read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if what in (None, each["what"])]

    def open_gate(self, trial=""):
        (self.board / f"open{trial}").touch()

    def most_at_once(self, key=lambda note: None):
        """By the trials' own clocks: the most that ran together, for each value of `key`."""
        now, most = {}, {}
        for note in sorted(self.clock(), key=lambda note: note["at"]):
            group = key(note)
            now[group] = now.get(group, 0) + {"start": 1, "end": -1}.get(note["what"], 0)
            most[group] = max(most.get(group, 0), now[group])
        return most

    def close(self):
        self.open_gate()
        for process in self._started:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(20)
                process.kill()
                process.wait()
        self._tmp.cleanup()


def processes_with(text):
    """The live processes whose environment holds `text`, such as one machine's HOME."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(text) in (folder / "environ").read_bytes():
                found.append(int(folder.name))
    return found
