"""Lets tests in the Windows Python use programs of the Linux around it, such as sshd.

Both sides see the same files, and `/tmp/x` names the same one while Z: is the current drive.
"""

import contextlib
import os
import pickle
import re
import secrets
import socket
import socketserver
import subprocess
import threading
from pathlib import Path, PurePath

VARIABLE = "REMOTETRIAL_TEST_BRIDGE"  # a port on loopback, and a token


def for_linux(value):
    if isinstance(value, dict):
        return {key: for_linux(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_linux(item) for item in value]
    if isinstance(value, PurePath | str):
        path = r"(?:[Zz]:)?[\\/]+tmp[\\/][^\n\"]*"
        return re.sub(path, lambda m: re.sub(r"^[Zz]:", "", re.sub(r"\\+", "/", m[0])), str(value))
    return value


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        return (Path, (value.as_posix(),)) if isinstance(value, PurePath) else NotImplemented


@contextlib.contextmanager
def connected(name, *arguments, **keywords):
    """In Windows: gives what `name` yields in Linux, and the socket. Leaving ends it there."""
    port, token = os.environ[VARIABLE].split("-")
    with socket.create_connection(("127.0.0.1", int(port))) as sock:
        sock.sendall(token.encode() + pickle.dumps(for_linux([name, arguments, keywords])))
        with sock.makefile("rb", buffering=0) as answers:
            yield pickle.load(answers), sock


@contextlib.contextmanager
def in_linux(name, *arguments, **keywords):
    with connected(name, *arguments, **keywords) as (value, sock):
        try:
            yield value
        finally:
            sock.shutdown(socket.SHUT_WR)
            sock.recv(1)  # until it has ended


def run(argv, **variables):
    """In Windows: a Linux program's status, output and errors."""
    with in_linux("run", argv, **variables) as done:
        return done


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        token = self.server.token.encode()
        if not secrets.compare_digest(self.request.recv(len(token), socket.MSG_WAITALL), token):
            return
        with self.request.makefile("rb", buffering=0) as file:
            name, arguments, keywords = pickle.load(file)
        if name == "talk":
            self._talk(*arguments)
            return
        with _offers()[name](*arguments, **keywords) as value:
            self._answer(value)
            with contextlib.suppress(OSError):
                self.request.recv(1)

    def _answer(self, value):
        with self.request.makefile("wb") as file:
            _Pickler(file, 4).dump(value)

    def _talk(self, argv, notes):
        """The socket becomes a program's input and output. Its errors and status go to files."""
        self._answer(None)
        stdio = self.request.fileno()
        with open(f"{notes}/errors", "ab") as errors:
            done = subprocess.run(argv, stdin=stdio, stdout=stdio, stderr=errors)
        with contextlib.suppress(OSError):
            Path(notes, "status").write_text(str(done.returncode))


def _offers():
    from tests.support import sshd

    def run(argv, **variables):
        done = subprocess.run(argv, env={**os.environ, **variables}, capture_output=True, input=b"")
        return contextlib.nullcontext((done.returncode, done.stdout, done.stderr))

    @contextlib.contextmanager
    def agent(path):
        with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            try:
                yield
            finally:
                process.terminate()

    @contextlib.contextmanager
    def ask_agent(path, request):
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(path)
            sock.sendall(request)
            size = sock.recv(4, socket.MSG_WAITALL)
            yield size + sock.recv(int.from_bytes(size), socket.MSG_WAITALL)

    offers = {"sshd": sshd.sshd, "hosts": sshd.hosts}
    return offers | {"run": run, "agent": agent, "ask_agent": ask_agent}


@contextlib.contextmanager
def serving():
    """In Linux: gives the value for `VARIABLE`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.token, server.daemon_threads = secrets.token_hex(16), True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{server.server_address[1]}-{server.token}"
        finally:
            server.shutdown()
