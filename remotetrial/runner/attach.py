"""The program's entry: hands this command's pipes to the runner, starting it if need be.

The command itself then becomes `cat`, which only keeps the SSH channel open. No byte of the
link passes through it.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import socket
import time

from . import children, socket_folder, wire
from .peer import send_fds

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
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):  # a runner that ends removes the folder
                os.makedirs(sockets, 0o700, exist_ok=True)
                os.chdir(sockets)
                if call["role"] == "job":
                    _serve(call, socket_folder.listen(SOCKET), home)
                    return
                _join(call)
                if call["role"] == "host" and _start(call, home):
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


def _start(call: Attach, home: str) -> bool:
    # The lock elects one runner. It also keeps systemd-tmpfiles out of the folder.
    lock = os.open(".", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with socket_folder.listen(SOCKET) as listener:

            def detach() -> None:
                os.setsid()
                null = os.open(os.devnull, os.O_RDWR)
                for fd in (0, 1, 2):  # sshd keeps a channel open while anyone holds these
                    os.dup2(null, fd)
                os.close(null)
                _serve(call, listener, home)

            from . import server  # noqa: F401 - an import error must reach the dispatcher

            children.fork(detach, [lock, listener.fileno()])
    except BlockingIOError:
        return False
    finally:
        os.close(lock)
    return True


def _serve(call: Attach, listener: socket.socket, home: str) -> None:
    from . import server, session

    if call["role"] == "job":
        session.enter_slurm_job()
    else:
        session.outlive_logout(call["name"])
    sockets = os.getcwd()
    try:
        server.Runner(call, listener, home).serve()
    finally:
        socket_folder.leave(sockets, SOCKET)
