"""The command on a pseudo-terminal, and what a person would see there."""

import contextlib
import re

import pytest

from tests.support.sweeps import COMMAND
from tests.support.waiting import until

_TOKEN = re.compile(r"\x1b\[\??([0-9;]*)([A-Za-z])|(\x1b[^a-zA-Z]*$)|(.)", re.DOTALL)


def screen_of(output):
    """An endless screen without wrapping. An escape that the view does not use is an error."""
    lines, row, column = [""], 0, 0
    for number, order, _, character in _TOKEN.findall(output):
        if order == "A":
            row -= int(number)
            assert row >= 0
        elif order == "K":
            lines[row] = ""
        elif order == "J":
            lines[row:] = [lines[row][:column]]
        elif order:
            assert order in "mhl"
        elif character == "\r":
            column = 0
        elif character == "\n":
            row += 1
            lines += [""] * (row == len(lines))
        elif character:
            assert character.isprintable()
            line = lines[row].ljust(column)
            lines[row] = line[:column] + character + line[column + 1 :]
            column += 1
    return "\n".join(lines)


class Terminal:
    def __init__(self, child):
        self.child = child
        self.output = ""

    def screen(self):
        import pexpect

        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                self.output += self.child.read_nonblocking(1 << 16, timeout=0.01)
        return screen_of(self.output)

    def shows(self, pattern):
        """Waits for the pattern, and returns the whole screen."""
        try:
            return until(lambda: re.search(pattern, self.screen())).string
        except AssertionError:
            pytest.fail(f"{pattern!r} is not on the screen:\n{self.screen()}")

    def ends(self, status):
        until(lambda: (self.screen(), not self.child.isalive())[1])
        assert self.child.exitstatus == status, self.screen()
        return self.screen()


@contextlib.contextmanager
def on_terminal(project, *words, program=COMMAND, **variables):
    pexpect = pytest.importorskip("pexpect")
    usual = {name: value for name, value in project.environ.items() if "COLOR" not in name}
    env = {**usual, "TERM": "xterm", "PYTHONUTF8": "1", **variables}
    options = {"cwd": project.code, "env": env, "encoding": "utf-8", "dimensions": (24, 80)}
    with pexpect.spawn(program, list(map(str, words)), **options) as child:
        yield Terminal(child)
