"""The transport that runs the user's own `ssh`, and so shares its ControlMaster logins."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import re

from ... import system
from ...errors import MachineError, UnreachableError
from ...model.machine import Machine
from ..base import Channel
from ..buffered import printable
from ..process import Child, run
from . import failures
from .answers import Shared
from .target import Target, path_option, resolve

_SSH_FAILED = 255
_OPTIONS = (
    "BatchMode=yes",
    "ControlMaster=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ForwardX11=no",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)
_LOGGED_IN = b"Authenticated to "
_NEW_KEY = re.compile(r"Warning: Permanently added '(.+)' \((\w+)\).*")
_NO_GREETING = re.compile(
    r"(kex|ssh)_exchange_identification|Connection closed by UNKNOWN"
    r"|banner exchange: .*Broken pipe"  # the proxy ended before ssh had written to it
)
_MISSING = re.compile("not found|No such file")
# The farewell follows the command's last words on the same line, if those end in no newline.
_CHATTER = re.compile(
    r"(?m)(^Authenticated (to|using) |Transferred: sent |^Bytes per second: |^Warning: Permanently)"
    r".*\n?"
)


class _Ssh(Child):
    def __init__(self) -> None:
        super().__init__()
        self._settled = asyncio.Event()
        self._logged_in = False

    async def log_in(self) -> tuple[bool, str]:
        """Whether ssh logged in, and what it said on the way."""
        await self._settled.wait()
        return self._logged_in, printable(self._stderr)

    def on_stderr(self, data: bytes) -> None:
        if not self._logged_in and _LOGGED_IN in self._stderr + data:
            self._logged_in = True
            self._settled.set()
        super().on_stderr(data)

    def _on_exit(self, status: int) -> None:
        super()._on_exit(status)
        if self._stderr_ended:
            self._settled.set()
        else:
            asyncio.get_running_loop().call_later(0.1, self._settled.set)

    async def read(self) -> bytes:
        if data := await super().read():
            return data
        status, stderr = await self.ending()
        if status == _SSH_FAILED:
            last = stderr.rpartition("\n")[2].rstrip(".")
            if last.startswith("channel 0: open failed"):
                raise failures.no_sessions()
            raise UnreachableError(f"the connection was lost ({last or 'ssh ended'}).")
        return b""

    async def ending(self) -> tuple[int | None, str]:
        status, stderr = await super().ending()
        return status, _CHATTER.sub("", stderr).strip()

    def _close(self) -> None:
        self._terminate()  # On a silent link it would never end by itself.
        super()._close()


class OpensshTransport:
    """A transport that starts one `ssh` process for each channel."""

    def __init__(self, machine: Machine, shared: Shared) -> None:
        self._machine = machine
        self._shared = shared
        self._children: list[_Ssh] = []

    async def open(self, line: str) -> Channel:
        if not system.ssh_program():
            raise MachineError("`transport: openssh` needs `ssh` here. Install OpenSSH's client.")
        if self._machine.password is not None or self._machine.passphrase is not None:
            raise failures.no_secrets_for_ssh()
        target = await resolve(self._machine)
        if await _has_master(target):
            return await self._start(target, line)
        async with self._shared.turns[target.entrance]:
            ssh = await self._start(target, line, "-oControlPath=none", *await _way_to(target))
            try:
                await self._log_in(ssh, target)
            except BaseException:
                ssh.close()
                raise
        return ssh

    async def aclose(self) -> None:
        while self._children:
            self._children.pop().close()

    async def _start(self, target: Target, line: str, *options: str) -> _Ssh:
        # The lowest level at which ssh says that it has logged in.
        argv = [*_ssh(target, "VERBOSE"), "-T", *options]
        if target.key_file:
            argv.append(path_option("IdentityFile", target.key_file))
        # BatchMode does not reach an ssh that a ProxyCommand's script starts.
        env = {**os.environ, "SSH_ASKPASS_REQUIRE": "never"}
        ssh = await _Ssh().start([*argv, "--", target.alias, line], env=env)
        self._children = [*(old for old in self._children if not old.closed), ssh]
        return ssh

    async def _log_in(self, ssh: _Ssh, target: Target) -> None:
        try:
            async with asyncio.timeout(target.deadline + failures.LOGIN_PATIENCE):
                logged_in, words = await ssh.log_in()
        except TimeoutError:  # ssh itself keeps to `ConnectTimeout`
            raise failures.login_timed_out(target) from None
        for name, kind in _NEW_KEY.findall(words):
            self._shared.notify(f"New host key for {name} ({kind}), recorded by ssh.")
        if not logged_in:
            raise self._explain(target, _CHATTER.sub("", words).strip())
        self._shared.reached.add(target.hostname)

    def _explain(self, target: Target, words: str) -> MachineError:
        """Gateways write to the same stream, so first find out whom the words are about."""
        if target.proxy_command and (ended := _NO_GREETING.search(words)):
            said = words[: ended.start()].strip()
            return failures.proxy_ended(target, said, missing=bool(_MISSING.search(said)))
        hop = target.jump
        while hop:
            if _is_about(hop, words):
                error = self._cause(hop, words)
                return type(error)(f"its gateway {hop.alias}: {error}")
            hop = hop.jump
        return self._cause(target, words)

    def _cause(self, target: Target, words: str) -> MachineError:
        last = words.rpartition("\n")[2]
        if "REVOKED" in words:
            return failures.host_key_untrusted(target, "host key is revoked")
        if changed := re.search(r"Offending \w+ key in (.+):\d+", words):
            return failures.host_key_changed(target, changed[1])
        if "Host key verification failed" in words:
            return failures.host_key_unknown(target)
        if "Too many authentication failures" in words:
            return failures.too_many_keys(target)
        if "Permission denied (" in words:
            notes = re.findall(r"(?m)^(?:Load key|Permissions 0).*", words)
            return failures.login_refused(target, failures.way_to_log_in_with_ssh(target), notes)
        if "administratively prohibited" in words:
            return failures.no_forwarding()
        if re.search("Could not resolve hostname|open failed: .*(?i:name)", words):
            for_now = "Temporary" in words or target.hostname in self._shared.reached
            return failures.name_not_found(target, for_now=for_now)
        if "Connection refused" in words:
            return failures.refused(target)
        if "timed out" in words:
            return failures.timed_out(target)
        if route := re.search(r"(?:connect to host .*|connect failed): (.+)", words):
            return failures.no_route(target, route[1])
        if "Unable to negotiate" in words or _MISSING.search(words):
            return MachineError(f"ssh cannot log in. Correct the SSH config. It said: {words}")
        return failures.dropped(target, last)


def _ssh(target: Target, log_level: str) -> list[str]:
    checking = "StrictHostKeyChecking=" + ("yes" if target.strict else "accept-new")
    options = (
        *_OPTIONS,
        checking,
        f"ConnectTimeout={math.ceil(target.deadline)}",
        f"LogLevel={log_level}",
    )
    return [
        system.ssh_program() or "ssh",
        *target.arguments,
        *(f"-o{option}" for option in options),
    ]


async def _way_to(target: Target) -> list[str]:
    """Spells out a ProxyJump, because the ssh that it starts would get none of our options."""
    command = target.proxy_command
    if hop := target.jump:
        way = [] if await _has_master(hop) else await _way_to(hop)
        forward = f"-W[{target.hostname}]:{target.port}"
        command = system.command_line([*_ssh(hop, "INFO"), *way, forward, "--", hop.alias])
    return ["-oProxyCommand=" + command.replace("%", "%%")] if command else []


def _is_about(hop: Target, words: str) -> bool:
    signs = (
        f"connect to host {hop.address}:",
        f"resolve hostname {hop.hostname}:",
        f"Host key for {hop.known_as} has changed",
        f"host key is known for {hop.known_as} and",
    )
    # A refused login names no port; the tunnel's end shows that the gateway was the one.
    denied = f"{hop.user}@{hop.hostname}: Permission denied" in words
    return any(sign in words for sign in signs) or (denied and "Connection closed" in words)


async def _has_master(target: Target) -> bool:
    if target.control_path and (ssh := system.ssh_program()):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(target.deadline):
                status, _, _ = await run([ssh, "-Ocheck", *target.arguments, "--", target.alias])
                return status == 0
    return False
