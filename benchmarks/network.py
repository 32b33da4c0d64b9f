"""A private network, in which each machine is a namespace and all addresses are loopback ones.

Peers open ports besides SSH, so the delay is put on packets and not on one connection. Nothing in
here has a route to the outside, and every process ends with the benchmark.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import fcntl
import math
import os
import select
import shutil
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

NEAR = "127.0.0.2"
"""The dispatcher's address. Ray would replace 127.0.0.1 by an outside one."""

_CLONE_NEWNET = 0x40000000
_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001
_IP = shutil.which("ip", path=f"{os.environ.get('PATH')}:/usr/sbin:/sbin")


def _unshare() -> list[str]:
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    return ["unshare", *as_user, "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]


def obstacle() -> str | None:
    """Why this computer cannot make the network."""
    if not (_IP and shutil.which("unshare")):
        return "it needs Linux, with `unshare` (util-linux) and `ip` (iproute2)"
    trial = "ip link add name near type veth peer name far && ip tuntap add name slow mode tun"
    environ = {"PATH": f"{os.path.dirname(_IP)}:{os.environ['PATH']}"}
    tried = subprocess.run(
        [*_unshare(), "sh", "-c", trial], env=environ, capture_output=True, text=True
    )
    if tried.returncode:
        return f"it may not make namespaces and devices ({tried.stderr.strip()}). Try as root"
    return None


def isolate(module: str, arguments: Sequence[str]) -> None:
    """Starts `module` again as the first process of new namespaces, unless this is that one."""
    if os.getpid() != 1 or os.environ.get("BENCHMARKS_ISOLATED") != "1":
        argv = [*_unshare(), sys.executable, "-m", module, *arguments]
        os.execvpe(argv[0], argv, {**os.environ, "BENCHMARKS_ISOLATED": "1"})
    _call("sethostname", b"localhost", len("localhost"))
    _prepare(NEAR)


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _ip(*lines: str, fds: Sequence[int] = ()) -> None:
    subprocess.run(
        [str(_IP), "-batch", "-"], input="\n".join(lines), text=True, check=True, pass_fds=fds
    )


def _prepare(address: str) -> None:
    """Leaves the rest of 127.0.0.0/8 to other namespaces."""
    Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
    own = [f"address add {each}/32 dev lo" for each in ("127.0.0.1", address)]
    _ip("link set lo up", "address delete 127.0.0.1/8 dev lo", *own)


def _route(device: str, here: str, there: str) -> None:
    _ip(f"link set {device} up", f"route add {there}/32 dev {device} src {here}")


def _tunnel(device: str) -> int:
    fd = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(fd, _TUNSETIFF, struct.pack("16sH22x", device.encode(), _IFF_TUN_NO_PI))
    return fd


@contextlib.contextmanager
def _new_namespace() -> Iterator[int]:
    """Moves this thread, and what it starts, for the length of the block. Gives the old one."""
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        _call("unshare", _CLONE_NEWNET)
        yield home
    finally:
        _call("setns", home, _CLONE_NEWNET)
        os.close(home)


@contextlib.contextmanager
def machine(
    number: int, round_trip: float, stack: contextlib.ExitStack, rate: float = math.inf
) -> Iterator[str]:
    """Gives a new machine's address. What the block starts runs there. `stack` keeps the link."""
    address, device = f"127.1.{number // 250}.{number % 250 + 1}", f"to{number}"
    with _new_namespace() as home:
        _prepare(address)
        if round_trip:
            far = _tunnel("link0")
        else:
            pair = f"link add name link0 type veth peer name {device} netns /proc/self/fd/{home}"
            _ip(pair, fds=[home])
        _route("link0", address, NEAR)
        yield address
    if round_trip:
        stack.enter_context(_delayed(_tunnel(device), far, round_trip / 2, rate))
    _route(device, NEAR, address)


@contextlib.contextmanager
def unplugged(addresses: Sequence[str]) -> Iterator[None]:
    """Nothing from this side reaches those machines, and so nothing tells them why."""
    _ip(*(f"rule add to {each} blackhole" for each in addresses))
    try:
        yield
    finally:
        _ip(*(f"rule delete to {each} blackhole" for each in addresses))


@contextlib.contextmanager
def _delayed(near: int, far: int, delay: float, rate: float) -> Iterator[None]:
    """`rate` is in bytes a second, for both directions together. It drops no packet."""
    stop, stopper = os.pipe()

    def carry() -> None:
        flying: collections.deque[tuple[float, int, bytes]] = collections.deque()
        free_at = 0.0
        while True:
            wait = max(0, flying[0][0] - time.monotonic()) if flying else None
            for fd in select.select([near, far, stop], [], [], wait)[0]:
                if fd == stop:
                    return
                packet = os.read(fd, 1 << 16)
                free_at = max(free_at, time.monotonic()) + len(packet) / rate
                flying.append((free_at + delay, near + far - fd, packet))
            while flying and flying[0][0] <= time.monotonic():
                with contextlib.suppress(OSError):  # a device that is not up yet drops the packet
                    os.write(*flying.popleft()[1:])

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield
    finally:
        os.close(stopper)
        thread.join()
        for fd in (stop, near, far):
            os.close(fd)
