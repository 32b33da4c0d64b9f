"""The program's entry: hands this command's pipes to the runner, starting it if need be.

The command itself then becomes `cat`, which only keeps the SSH channel open. No byte of the
link passes through it.
"""

from __future__ import annotations

import contextlib
import json
import os
import time

from . import children, disk, socket_folder, wire
from .layout import Layout
from .peer import send_fds
from .socket_folder import Listener

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Attach, Fault

SOCKET = "runner"
_PATIENCE = 20.0


def main(call: Attach) -> None:
    try:
        home = os.path.expanduser("~")
        # Slurm may give a job and its steps different values of TMPDIR.
        base = (os.environ.get("TMPDIR") if call["role"] == "host" else None) or "/tmp"
        sockets = os.path.join(socket_folder.private_folder(os.path.abspath(base)), call["name"])
        if call["role"] == "job":  # its call dates from its submission, so its `lineage` is old
            _serve(call, Listener(sockets, SOCKET, is_sole=True), home)
            return
        if call["lineage"]:
            disk.claim(Layout.of(call, home), call["lineage"])
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):  # a runner that ends removes the folder
                sockets = socket_folder.enter(sockets)
                _join(call)
                if call["role"] == "host" and _start(call, sockets, home):
                    continue
            time.sleep(0.02)
        raise children.Failure(f"the runner in {sockets} does not answer")
    except Exception as error:
        failure = children.Failure.of(error)
        fault: Fault = {"op": "fault", "text": str(failure), "code": failure.code}
        os.write(1, wire.encode(fault))


def _join(call: Attach) -> None:
    """Returns only if there is no runner, or one that is just ending."""
    sock = socket_folder.connect(SOCKET)
    if sock is None:
        return
    with sock, contextlib.suppress(ConnectionError):
        # A runner gives way to one of another protocol. A Slurm job would end with its runner, so
        # a step names the first protocol, whose messages are enough to collect running trials.
        protocol = 1 if call["role"] == "step" else wire.PROTOCOL
        send_fds(sock, json.dumps([protocol, call["epoch"]]).encode(), [0, 1])
        if sock.recv(1):
            os.dup2(sock.fileno(), 0)
            with contextlib.suppress(OSError):
                os.execvp("cat", ["cat"])
            sock.recv(1)
            os._exit(0)


def _start(call: Attach, sockets: str, home: str) -> bool:
    """False if another runner is starting or ending there."""
    try:
        listener = Listener(sockets, SOCKET, is_sole=True)
    except BlockingIOError:
        return False

    def detach() -> None:
        os.setsid()
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):  # sshd keeps a channel open while anyone holds these
            os.dup2(null, fd)
        os.close(null)
        _serve(call, listener, home)

    with contextlib.closing(listener):
        from . import server  # noqa: F401 - an import error must reach the dispatcher

        children.fork(detach, listener.fds)
    return True


def _serve(call: Attach, listener: Listener, home: str) -> None:
    from . import server, session

    if call["role"] == "job":
        session.enter_slurm_job(has_gres=call["has_gres"])
    else:
        session.outlive_logout(call["name"])
    try:
        server.Runner(call, listener, home).serve()
    finally:
        listener.leave()
