"""Where a machine is and how to log in to it, as the user's SSH config has it.

asyncssh misreads ordinary configs, so `ssh -G` does the reading wherever there is an `ssh`.
"""

from __future__ import annotations

import asyncio
import getpass
import hashlib
import importlib
import logging
import os
import re
import socket
import warnings
from collections import defaultdict
from pathlib import Path
from typing import TypeAlias

import attrs

from ... import system
from ...errors import MachineError, UnreachableError
from ...model.machine import Machine
from ..process import run

CONFIG_VARIABLE = "REMOTETRIAL_SSH_CONFIG"
PINNED_SUFFIX = ".known_hosts"
"""A file with this suffix beside `key_file` pins the machine: no SSH config or agent applies."""

_CONFIG_DEADLINE = 30.0
_LOGIN_DEADLINE = 30.0
_MOST_HOPS = 8
_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(.*)@)?(?:\[([^@]+)\]|([^:@[]+)|([^:@[]*:[^:@]*:[^@]*))(?::(\d{1,5}))?"
)
_PROGRAM_DATA = "__PROGRAMDATA__"  # Windows' `ssh -G` leaves it for us to fill in
_NEXT_FILE = re.compile(rf" (?=[/~%]|[A-Za-z]:[/\\]|\\\\|{_PROGRAM_DATA})")
_SSH = re.compile(r"""(?i)^(?:"(?:[^"]*[/\\])?ssh(?:\.exe)?"|(?:\S*[/\\])?ssh(?:\.exe)?)(?=\s)""")
_WITHOUT_SSH = (
    "Hostname User Port ProxyJump ProxyCommand IdentityFile CertificateFile IdentitiesOnly "
    "IdentityAgent UserKnownHostsFile GlobalKnownHostsFile HostKeyAlias ConnectTimeout"
)
_METHODS = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}

_Settings: TypeAlias = dict[str, list[str]]


@attrs.frozen(kw_only=True)
class Target:
    """One SSH server, and the way to it."""

    alias: str
    hostname: str
    port: int
    user: str
    arguments: tuple[str, ...] = ()
    """What `ssh` needs before `alias` to reach the same conclusions."""
    jump: Target | None = None
    proxy_command: str | None = None
    shared_proxy: str | None = None
    """The proxy command before its tokens were filled in, alike for all hosts behind a gateway."""
    family: socket.AddressFamily = socket.AF_UNSPEC
    deadline: float = _LOGIN_DEADLINE
    methods: tuple[str, ...] = tuple(_METHODS)
    key_file: Path | None = None
    identity_files: tuple[Path, ...] = ()
    certificate_files: tuple[Path, ...] = ()
    identities_only: bool = False
    agent: str | None = None
    user_known_hosts: tuple[Path, ...] = ()
    global_known_hosts: tuple[Path, ...] = ()
    host_key_alias: str | None = None
    strict: bool = False
    hash_known_hosts: bool = False
    control_path: str | None = None

    @property
    def address(self) -> str:
        return f"{self.hostname} port {self.port}"

    @property
    def account(self) -> str:
        return f"{self.user}@{self.hostname}" + (f":{self.port}" if self.port != 22 else "")

    @property
    def known_as(self) -> str:
        """Its name in a known_hosts file."""
        plain = self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}"
        return self.host_key_alias or plain

    @property
    def entrance(self) -> str:
        """The first server on the way, whose `MaxStartups` a login counts against."""
        return self.jump.entrance if self.jump else self.shared_proxy or self.address


def split_address(text: str) -> tuple[str | None, str, int | None]:
    """The parts of `user@host:port`. An IPv6 address needs brackets only before a port."""
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match[5] or 22) < 65536:
        raise MachineError(f"{text!r} is not a host. Write an SSH alias, or user@host:port.")
    return match[1], match[2] or match[3] or match[4], int(match[5]) if match[5] else None


async def resolve(machine: Machine) -> Target:
    user, alias, port = split_address(machine.host)
    user, port = machine.user or user, machine.port or port
    if machine.key_file is None:
        return await _resolve(alias, user, port)
    key_file = Path(os.path.abspath(os.path.expanduser(machine.key_file)))
    if not (os.path.isfile(key_file) and os.access(key_file, os.R_OK)):
        problem = "cannot be read" if os.path.exists(key_file) else "does not exist"
        raise MachineError(f"the key file {key_file} {problem}. Correct `key_file`.")
    pinned = Path(f"{key_file}{PINNED_SUFFIX}")
    if pinned.exists():
        return _pinned(alias, user or _local_user(), port or 22, key_file, pinned)
    return attrs.evolve(await _resolve(alias, user, port), key_file=key_file)


def _pinned(host: str, user: str, port: int, key_file: Path, known_hosts: Path) -> Target:
    arguments = ["-F", os.devnull, "-l", user, "-p", str(port), "-oIdentityAgent=none"]
    arguments += [path_option("UserKnownHostsFile", known_hosts), "-oGlobalKnownHostsFile=none"]
    return Target(
        alias=host,
        hostname=host,
        port=port,
        user=user,
        arguments=tuple(arguments),
        key_file=key_file,
        user_known_hosts=(known_hosts,),
        strict=True,
    )


def path_option(name: str, path: Path) -> str:
    """An option for `ssh`, which would otherwise split the path and expand its tokens."""
    text = re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("%", "%%")
    return f'-o{name}="{text}"'


async def _resolve(
    alias: str, user: str | None, port: int | None, via: str | None = None, hops: int = 0
) -> Target:
    if hops > _MOST_HOPS:
        raise MachineError(f"ProxyJump goes in a circle through {alias}. Correct the SSH config.")
    config = os.environ.get(CONFIG_VARIABLE)
    arguments = [
        word
        for flag, value in [("-F", config), ("-l", user), ("-p", port)]
        if value
        for word in (flag, str(value))
    ]
    settings = await _ask_ssh(arguments, alias)
    if settings is None:
        settings = await asyncio.to_thread(_ask_asyncssh, config, alias, user, port)
    if via:
        settings = {**settings, "proxyjump": [via], "proxycommand": []}
    target, jumps = _interpret(alias, settings)
    jump = None
    if jumps:
        earlier, _, last = jumps.rpartition(",")
        jump_user, jump_alias, jump_port = split_address(last)
        jump = await _resolve(jump_alias, jump_user, jump_port, earlier, hops + 1)
    return attrs.evolve(target, arguments=tuple(arguments), jump=jump)


async def _ask_ssh(arguments: list[str], alias: str) -> _Settings | None:
    if not (ssh := system.ssh_program()):
        return None
    try:
        async with asyncio.timeout(_CONFIG_DEADLINE):
            status, output, stderr = await run([ssh, "-G", "-T", *arguments, "--", alias])
    except TimeoutError:
        raise UnreachableError(
            f"`ssh -G {alias}` took over {_CONFIG_DEADLINE:g} s. Check the SSH config's "
            "`Match exec` and `CanonicalizeHostname` lines."
        ) from None
    if "No user exists for uid" in stderr:  # In a container; `ssh` is of no use at all there.
        return None
    if status != 0:
        raise MachineError(f"ssh does not accept this host or the SSH config: {stderr}")
    settings: _Settings = defaultdict(list)
    for line in output.splitlines():
        key, _, value = line.partition(" ")
        # Lists of files come on one line without quotes, though a name may hold spaces.
        settings[key] += _NEXT_FILE.split(value) if key.endswith("hostsfile") else [value]
    return settings


def _ask_asyncssh(config: str | None, alias: str, user: str | None, port: int | None) -> _Settings:
    load_asyncssh()
    import asyncssh

    try:
        parsed = asyncssh.SSHClientConnectionOptions(
            config=[config] if config else (),
            host=alias,
            username=user or (),
            port=port or (),
            client_keys=None,
            client_certs=[],
        ).config
    except (OSError, ValueError) as error:
        raise MachineError(
            f"cannot read the SSH config: {error}. Install OpenSSH's `ssh`, which reads more forms."
        ) from None
    settings = {
        "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
        "userknownhostsfile": ["~/.ssh/known_hosts"],
        "globalknownhostsfile": [f"{system.SSH_FOLDER}/ssh_known_hosts"],
    }
    for key in _WITHOUT_SSH.split():
        if (value := parsed.get(key)) is not None:
            settings[key.lower()] = list(map(str, value if isinstance(value, list) else [value]))
    if len(words := settings.get("proxycommand", [])) > 1:  # asyncssh 2.25 splits the command
        settings["proxycommand"] = [system.command_line(words)]
    # asyncssh skips this setting, so any block that asks for it has to count for all hosts.
    path = Path(config or system.ssh_home() / ".ssh/config")
    if path.is_file() and re.search(rb"(?im)^\s*StrictHostKeyChecking[\s=]+yes", path.read_bytes()):
        settings["stricthostkeychecking"] = ["yes"]
    return settings


def _interpret(alias: str, settings: _Settings) -> tuple[Target, str | None]:
    """The target without its gateways, and its `ProxyJump`."""

    def one(key: str) -> str | None:
        return next((value for value in settings.get(key, []) if value != "none"), None)

    def flag(key: str, default: str = "no") -> bool:
        return (one(key) or default).lower() not in ("no", "false")

    def fill(text: str) -> str:
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def paths(key: str) -> tuple[Path, ...]:
        return tuple(_path(fill(name)) for name in settings.get(key, []) if name != "none")

    hostname, port = one("hostname") or alias, one("port") or "22"
    user, here = one("user") or _local_user(), socket.gethostname()
    tokens = {
        "%": "%",
        "C": hashlib.sha1(f"{here}{hostname}{port}{user}".encode()).hexdigest(),
        "d": str(system.ssh_home()),
        "h": hostname,
        "i": str(system.user_id()),
        "k": one("hostkeyalias") or alias,
        "L": here.partition(".")[0],
        "l": here,
        "n": alias,
        "p": port,
        "r": user,
        "u": _local_user(),
    }
    agent = settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    if agent == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", agent):
        agent = os.environ.get(agent.lstrip("$")) or system.USUAL_AGENT or ""
    else:
        agent = "".join(map(str, paths("identityagent")))
    proxy, jumps = one("proxycommand"), one("proxyjump")
    preferred = (one("preferredauthentications") or ",".join(_METHODS)).split(",")
    families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
    target = Target(
        alias=alias,
        hostname=hostname,
        port=int(port),
        user=user,
        proxy_command=proxy and _in_batch_mode(fill(proxy)),
        shared_proxy=proxy,
        family=families.get(one("addressfamily") or "", socket.AF_UNSPEC),
        deadline=float(one("connecttimeout") or 0) or _LOGIN_DEADLINE,
        methods=tuple(m for m in preferred if m in _METHODS and flag(_METHODS[m], "yes")),
        identity_files=paths("identityfile"),
        certificate_files=paths("certificatefile"),
        identities_only=flag("identitiesonly"),
        agent=agent or None,
        user_known_hosts=paths("userknownhostsfile"),
        global_known_hosts=paths("globalknownhostsfile"),
        host_key_alias=one("hostkeyalias"),
        strict=one("stricthostkeychecking") in ("yes", "true"),
        hash_known_hosts=flag("hashknownhosts"),
        control_path=one("controlpath"),
    )
    return target, jumps and fill(jumps)


def _in_batch_mode(command: str) -> str:
    """With no terminal to ask on, `ssh` would send the gateway three empty passwords."""
    return _SSH.sub(r"\g<0> -oBatchMode=yes", command)


def _path(name: str) -> Path:
    name = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: os.environ.get(m[1] or m[2], m[0]), name)
    if name.startswith(_PROGRAM_DATA):
        name = os.environ.get("PROGRAMDATA", "") + name.removeprefix(_PROGRAM_DATA)
    return system.ssh_home() / name[2:] if name.startswith("~/") else Path(os.path.expanduser(name))


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return str(system.user_id())


def load_asyncssh() -> None:
    """Safe in a thread, which `warnings.catch_warnings` is not."""
    warnings.filterwarnings("ignore", module=r"asyncssh\.")
    logger = logging.getLogger("asyncssh")
    if logger.level == logging.NOTSET:
        # It narrates each connection at INFO, the level at which many programs log.
        logger.setLevel(logging.ERROR)
    importlib.import_module("asyncssh")
