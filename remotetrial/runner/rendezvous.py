"""Where the ranks of one trial meet: a free port, and an address that the others can reach."""

from __future__ import annotations

import contextlib
import os
import socket
import sys

from .children import Failure
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Reach

_PORTS = range(20000, 30000)  # below the range from which the kernel picks outgoing ports


class Port:
    """A port that is free now, and that no other trial on this machine will be given."""

    def __init__(self) -> None:
        self._listening: tuple[Loop, socket.socket] | None = None
        for _ in range(1000):
            self.number = _PORTS[int.from_bytes(os.urandom(4), "big") % len(_PORTS)]
            self.lease = socket.socket(socket.AF_UNIX)
            with contextlib.suppress(OSError), socket.socket() as trial:
                if sys.platform == "linux":  # rank 0 may take a minute to bind the port itself
                    self.lease.bind(f"\0remotetrial-port-{self.number}")
                trial.bind(("", self.number))
                return
            self.lease.close()
        raise Failure(f"no free port from {_PORTS[0]} to {_PORTS[-1]}")

    def greet(self, loop: Loop, token: str) -> None:
        """Answers callers with `token` until `close`, so they can tell that they reached us."""
        listener = socket.create_server(("", self.number))
        listener.setblocking(False)

        def answer() -> None:
            with contextlib.suppress(OSError), listener.accept()[0] as caller:
                caller.send(token.encode())

        loop.on_readable(listener.fileno(), answer)
        self._listening = loop, listener

    def hush(self) -> None:
        if self._listening:
            loop, listener = self._listening
            loop.on_readable(listener.fileno(), None)
            listener.close()
            self._listening = None

    def close(self) -> None:
        self.hush()
        self.lease.close()


def own_addresses() -> list[str]:
    """This machine's IPv4 addresses and its name, the likeliest first."""
    found = [*os.environ.get("SSH_CONNECTION", "").split()[2:3], *_interfaces()]
    found.append(socket.gethostname())
    return [each for each in dict.fromkeys(found) if ":" not in each and each[:4] != "127."]


def _interfaces() -> dict[str, str]:
    """The names of the network interfaces, by their IPv4 addresses."""
    import fcntl

    found = {}
    with socket.socket() as sock:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(sock, 0x8915, name.encode().ljust(256, b"\0"))  # SIOCGIFADDR
                found[socket.inet_ntoa(answer[20:24])] = name
    return found


def gloo_variables(master: str) -> dict[str, str]:
    """Gloo offers its peers the address of the host's name, which Ubuntu sets to 127.0.1.1.

    Where that is no address of this machine's, it is told the interface that leads to `master`.
    """
    if master.startswith("127."):
        return {}
    interfaces = _interfaces()
    with contextlib.suppress(OSError):
        named = socket.gethostbyname(socket.gethostname())
        if named in interfaces and not named.startswith("127."):
            return {}
    with contextlib.suppress(OSError, KeyError), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.connect((master, 1))  # picks the route, and sends nothing
        return {"GLOO_SOCKET_IFNAME": interfaces[sock.getsockname()[0]]}
    return {}


def first_reachable(request: Reach) -> str:
    port, token = request["port"], request["token"]
    for address in request["addresses"]:
        with contextlib.suppress(OSError), socket.create_connection((address, port), 2) as sock:
            if sock.recv(len(token)) == token.encode():
                return address
    return ""
