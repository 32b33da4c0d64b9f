"""Two network namespaces joined by a cable, and to nothing else."""

import contextlib
import os
import shutil
import subprocess
import sys

import attrs
import pytest

from tests.support.waiting import until

ADDRESSES = ("10.77.0.1", "10.77.0.2")
_IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


class Network:
    def __init__(self, pid):
        self.pid = pid
        self._enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]

    def ip(self, line):
        done = subprocess.run([*self._enter, _IP, *line.split()], capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"cannot wire network namespaces here: {done.stderr}")

    def hold(self, machine, folder):
        """The same machine, with its runner and so its trials inside this namespace."""
        python = folder / f"python-{self.pid}"
        python.write_text(f'#!/bin/sh\nexec {" ".join(self._enter)} {sys.executable} "$@"\n')
        python.chmod(0o755)
        return attrs.evolve(machine, python=str(python))


@contextlib.contextmanager
def two_networks():
    """Both also have one same address that leads nowhere, as Docker gives every machine."""
    tools = _IP and shutil.which("unshare") and shutil.which("nsenter")
    if not tools or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs ip, unshare, nsenter and the right to make network namespaces")
    with contextlib.ExitStack() as stack:
        networks = []
        for _ in ADDRESSES:
            holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
            stack.enter_context(holder)
            ours, its = "/proc/self/ns/net", f"/proc/{holder.pid}/ns/net"
            until(lambda ours=ours, its=its: os.readlink(its) != os.readlink(ours))
            networks.append(network := Network(holder.pid))
            network.ip("link set lo up")
            network.ip("link add decoy type veth peer name unplugged")
            network.ip("address add 172.17.0.1/16 dev decoy")
            network.ip("link set decoy up")
        networks[0].ip(f"link add cable type veth peer name cable netns {networks[1].pid}")
        for network, address in zip(networks, ADDRESSES, strict=True):
            network.ip(f"address add {address}/24 dev cable")
            network.ip("link set cable up")
        yield networks
