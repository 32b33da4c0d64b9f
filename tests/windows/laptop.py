"""The `project` fixture's twin, whose command is the Windows one."""

import contextlib
import io
import os
import re
import select
import signal
import subprocess
import threading
from pathlib import Path

import pexpect

from tests.support.sweeps import Project, processes_with
from tests.support.waiting import until
from tests.windows.wine import windows_path

_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Laptop(Project):
    """Paths among a command's words become Windows paths. Its home has a space and an accent."""

    def __init__(self, folder, wine):
        super().__init__(folder)
        self.wine = wine
        self.profile = folder / "Zoë Doe"
        self.profile.mkdir()
        self._mark = f"REMOTETRIAL_TEST_LAPTOP={folder}"
        self.variables = {**wine.variables(self.profile), "REMOTETRIAL_TEST_LAPTOP": str(folder)}

    def _argv(self, words, program=None):
        words = [windows_path(word) if isinstance(word, Path) else word for word in words]
        return self.wine.argv(program or self.wine.command, *words)

    def call(self, *words, expect=0, program=None):
        process = self.start(*words, program=program)
        process.wait(150)
        for reader in process.readers:
            reader.join()
        stdout, stderr = (each.getvalue().decode(errors="replace") for each in process.heard)
        done = subprocess.CompletedProcess(words, process.returncode, stdout, stderr)
        done.said = process.said()
        assert expect is None or done.returncode == expect, done.said
        assert "Traceback" not in stderr and "Exception ignored" not in stderr, done.said
        return done

    def python(self, source, **options):
        return self.call(self.write("driver.py", source), program=self.wine.python, **options)

    def start(self, *words, program=None):
        """Its streams are pipes: Wine cannot give Python a file of Linux's."""
        argv = self._argv(words or ("run", "config.yml", "--dir", self.run_dir), program)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            argv, cwd=self.code, env=self.variables, start_new_session=True, bufsize=0, **pipes
        )
        process.stdin.close()
        process.heard = io.BytesIO(), io.BytesIO()

        def listen(pipe, heard):
            """Not until its end: in Linux, Wine leaves it open in a detached run."""
            with pipe:
                while True:
                    has_ended = process.poll() is not None
                    is_ready = select.select([pipe], [], [], 0 if has_ended else 0.05)[0]
                    if (is_ready and not heard.write(pipe.read(1 << 16))) or (
                        has_ended and not is_ready
                    ):
                        return

        pairs = zip((process.stdout, process.stderr), process.heard, strict=True)
        process.readers = [threading.Thread(target=listen, args=p, daemon=True) for p in pairs]
        for reader in process.readers:
            reader.start()
        process.said = lambda: b"".join(map(io.BytesIO.getvalue, process.heard)).decode()
        self._started.append(process)
        return process

    def at_console(self, *words, program=None):
        """In a console of Wine's, which passes on keys as Windows' does."""
        wine, *rest = self._argv(words, program)
        options = {"cwd": self.code, "env": self.variables, "dimensions": (40, 250)}
        # Linux's hang-up would also reach a process that has left the console.
        return Console(pexpect.spawn(wine, rest, encoding="utf-8", ignore_sighup=True, **options))

    def on_linux(self, *words, expect=0):
        return Project.call(self, *words, expect=expect)

    def programs(self):
        """The Windows programs that were started from here and still run, as Linux's processes."""
        return processes_with(f"{self._mark}\0")

    def kill(self):
        for pid in self.programs():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        until(lambda: not self.programs())

    def close(self):
        self.kill()
        super().close()


class Console:
    def __init__(self, child):
        self.child = child
        self._raw = ""

    @property
    def shown(self):
        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                self._raw += self.child.read_nonblocking(1 << 16, 0)
        return _CODES.sub("", self._raw.replace("\x1b[1C", " "))

    def type(self, keys, after=""):
        try:
            until(lambda: after in self.shown)
        except AssertionError as error:
            raise AssertionError(self.shown) from error
        self.child.send(keys)

    def status(self):
        until(lambda: self.shown is not None and not self.child.isalive())
        assert "Traceback" not in self.shown, self.shown
        return self.child.exitstatus
