"""Starting Python on a machine and feeding it a program, whatever the login shell does."""

from __future__ import annotations

import asyncio
import os
import re
import sys
import textwrap
import weakref
from collections.abc import Sequence

from ..errors import MachineError, RemoteError, UnreachableError
from .base import Channel, Transport
from .buffered import printable
from .process import LocalTransport
from .refusals import WINDOWS_HOST
from .ssh.transport import SshTransport
from .startup_files import ended_early, never_returned

# Longer than a silent link takes to show, so that it is not blamed on a start-up file.
DEADLINE = 45.0

_ON_WINDOWS, _NO_PYTHON = 96, 97
_MOST_NOISE = 2000
_BEGAN = "-began"  # printed after the token, to show that the start-up files let our line run
_CHECK = f"import sys;sys.hexversion<0x3080000 and sys.exit({_NO_PYTHON})"
# The token comes back reversed, which no echo can fake. Half a program is never run.
_LOADER = (
    f"{_CHECK};sys.platform in('win32','cygwin','msys')and sys.exit({_ON_WINDOWS});"
    "m=sys.argv[1];print(m[::-1],flush=True);i=sys.stdin.buffer;"
    "n=int(next(l for l in i if l.startswith(m.encode()))[len(m):]);"
    "s=i.read(n);len(s)==n and exec(s)"
)
_CANDIDATES = (
    "python3 python /usr/bin/python3 /usr/local/bin/python3 "
    + " ".join(f"python3.{minor}" for minor in range(15, 7, -1))
    + " /opt/conda/bin/python ~/miniconda3/bin/python ~/miniforge3/bin/python"
    + " ~/anaconda3/bin/python"
)
_SEARCH = (
    f'for p in {_CANDIDATES}; do "$p" -ISc "{_CHECK}" </dev/null >/dev/null 2>&1'
    f' && exec "$p" -ISc "{_LOADER}" $0; done; exit {_NO_PYTHON}'
)
_WINDOWS = re.compile("is not recognized as|CommandNotFoundException")

_proven: weakref.WeakSet[Transport] = weakref.WeakSet()
"""Transports on which Python has started, so that their start-up files are not to blame."""


class _EndedError(Exception):
    """The command ended before Python answered. `began`: the login shell did get to run it."""

    def __init__(self, status: int | None, words: str, began: bool) -> None:
        self.status = status
        self.words = words
        self.began = began


async def boot(
    transport: Transport, source: bytes, *, python: str | None = None, wrap: Sequence[str] = ()
) -> Channel:
    """Runs `source` under `python -IS`, with the name `i` bound to its buffered standard input.

    The channel's next byte is the first that the source writes. `wrap` are words put before the
    command, such as `srun` and its options.
    """
    usual = sys.executable if isinstance(transport, LocalTransport) else "python3"
    try:
        try:
            return await _start(transport, source, wrap, *_script_for(python or usual))
        except _EndedError as ended:
            if python or ended.status is None or ended.status < 0 or _is_windows(transport, ended):
                raise
        # The search starts Python twice, so only the machines that need it pay for it.
        return await _start(transport, source, wrap, _SEARCH)
    except _EndedError as ended:
        if _is_windows(transport, ended):
            raise MachineError(WINDOWS_HOST) from None
        # A `wrap` can fail before our line begins too, and `local` reads no start-up file.
        in_login = not (ended.began or wrap or isinstance(transport, LocalTransport))
        raise _explain(ended, python, in_login) from None


def _is_windows(transport: Transport, ended: _EndedError) -> bool:
    """Its shell may complain in any language. A Windows server may also lead into WSL."""
    is_served_by_it = isinstance(transport, SshTransport) and "Windows" in transport.server_version
    has_no_sh = is_served_by_it and not ended.began and (ended.status or 0) > 0
    return has_no_sh or ended.status == _ON_WINDOWS or bool(_WINDOWS.search(ended.words))


def _script_for(python: str) -> tuple[str, str]:
    """A script for `sh` that starts this interpreter, and its argument."""
    home = match[0] if (match := re.match(r"~[\w.-]*/", python, re.ASCII)) else ""
    return f'exec {home}"$1" -ISc "{_LOADER}" $0', python.removeprefix(home)


def _quote(word: str) -> str:
    """One word to sh, bash, zsh, fish and tcsh alike.

    Even inside single quotes fish halves backslashes and tcsh expands `!`.
    """
    if re.search(r"[\x00-\x1f\x7f]", word):
        raise MachineError(f"{word!r} holds a control character, which no command can carry.")
    if re.fullmatch(r"[\w/.,:-][\w/.,:=-]*", word, re.ASCII):
        return word
    return "'" + re.sub(r"['\\!]", lambda match: f"'\\{match[0]}'", word) + "'"


async def _start(
    transport: Transport, source: bytes, wrap: Sequence[str], script: str, *arguments: str
) -> Channel:
    token = "rt" + os.urandom(6).hex()
    script = f"echo $0{_BEGAN};{script}"
    line = " ".join(map(_quote, ["exec", *wrap, "sh", "-c", script, token, *arguments]))
    channel = await transport.open(line)
    try:
        # A start-up file that reads a line eats this one, and a shell that it starts runs it.
        channel.write(line.encode(errors="surrogateescape") + b"\n")
        await _await_python(token, channel, wrap, transport in _proven)
        _proven.add(transport)
        channel.write(f"{token}{len(source)}\n".encode() + source)
    except BaseException:
        await channel.aclose()
        raise
    return channel


async def _await_python(token: str, channel: Channel, wrap: Sequence[str], proven: bool) -> None:
    """Reads past whatever is printed before Python's answer."""
    answer, beginning = f"{token[::-1]}\n".encode(), f"{token}{_BEGAN}\n".encode()
    noise, began = b"", False
    try:
        async with asyncio.timeout(DEADLINE):
            while data := await channel.read():
                noise = noise[-_MOST_NOISE:] + data
                if answer in noise:
                    return
                began |= beginning in noise
                noise = noise.replace(beginning, b"")
    except TimeoutError:
        await channel.aclose()
        _, stderr = await channel.ending()
        late = f"Python did not start within {DEADLINE:g} s"
        words = _words(noise, stderr)
        said = _quoted(words)
        if wrap:
            raise UnreachableError(f"{late} under {wrap[0]}.{said}") from None
        if proven or began:
            raise UnreachableError(f"{late}. The machine may be overloaded.{said}") from None
        raise MachineError(f"logged in, but {late}. {never_returned(words)}{said}") from None
    status, stderr = await channel.ending()
    raise _EndedError(status, _words(noise, stderr), began)


def _words(noise: bytes, stderr: str) -> str:
    return f"{printable(noise[-_MOST_NOISE:])}\n{stderr[-_MOST_NOISE:]}".strip()


def _quoted(words: str) -> str:
    return " It printed:\n" + textwrap.indent(words, "  ") if words else ""


def _explain(ended: _EndedError, python: str | None, in_login: bool) -> MachineError:
    status, said = ended.status, _quoted(ended.words)
    if status is None or status < 0:
        return UnreachableError(f"the command was killed before Python started.{said}")
    opening = f"the command ended with status {status} before Python started."
    if in_login:
        return MachineError(f"{opening} {ended_early(ended.words)}{said}")
    if python and status in (_NO_PYTHON, 126, 127):
        problem = "is older than 3.8" if status == _NO_PYTHON else "cannot be run there"
        return RemoteError(
            f"`python: {python}` {problem}. Set it to the path of Python 3.8 or later.{said}",
            "python",
        )
    if status == _NO_PYTHON:
        return RemoteError(
            "no Python 3.8 or later was found. Install one, or give its path as this machine's "
            "`python:`. A command over SSH reads no profile, so its PATH may be shorter than "
            "yours.",
            "python",
        )
    suspect = f"`python: {python}` and " if python else ""
    fix = f"Check {suspect}that this account may run commands."
    return RemoteError(f"{opening} {fix}{said}", "python")
