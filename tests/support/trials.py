"""Runs a script as a trial would, with the library folder first in its path."""

import json
import os
import subprocess
import sys
from pathlib import Path

from remotetrial.code.library import library_files
from remotetrial.runner.metrics.calls import CallReader

BARE_PYTHON = (sys.executable, "-S")  # sees no installed package


class Bench:
    def __init__(self, folder: Path):
        self.library = folder / "library"
        self.output = folder / "output"
        self.output.mkdir(parents=True)
        for name, content in library_files().items():
            (self.library / name).parent.mkdir(parents=True, exist_ok=True)
            (self.library / name).write_bytes(content)
        self.environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": str(self.library),
            "REMOTETRIAL_METRICS": str(folder / "metrics"),
            "REMOTETRIAL_OUTPUT_DIR": str(self.output),
            "REMOTETRIAL_RUN_ID": "run1",
            "REMOTETRIAL_TRIAL_ID": "7",
        }

    def run(self, *argv, parameters=None):
        """Returns the standard output of a command, which must succeed."""
        environ = {**self.environ, "REMOTETRIAL_PARAMS": json.dumps(parameters or {})}
        done = subprocess.run(argv, env=environ, cwd=self.output, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def reports(self):
        return CallReader().feed(Path(self.environ["REMOTETRIAL_METRICS"]).read_bytes())
