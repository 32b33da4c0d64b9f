"""Which host keys are on record, and recording new ones."""

from __future__ import annotations

import base64
import binascii
import contextlib
import hmac
import os
import re
from collections.abc import Callable
from pathlib import Path

import asyncssh
import attrs

from . import failures
from .target import Target

# Ed25519 goes before RSA: Dropbear crashes on an RSA-first offer when it has no such key.
_ALGORITHMS = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
    "ssh-rsa",
)
_PLAIN_HOSTS = re.compile(r"[][\w.:,-]+")


@attrs.define
class KnownKeys:
    """What the known_hosts files say about one server."""

    keys: list[asyncssh.SSHKey] = attrs.Factory(list)
    authorities: list[asyncssh.SSHKey] = attrs.Factory(list)
    revoked: list[asyncssh.SSHKey] = attrs.Factory(list)
    file: Path | None = None
    """The first file with a key under the server's very name. Any other key is a changed one."""

    def algorithms(self) -> list[str]:
        """The recorded kinds first. The rest follow, so that a change of kind shows as such."""
        recorded = {name.decode() for key in self.keys for name in key.sig_algorithms}
        plain = sorted(_ALGORITHMS, key=lambda name: name not in recorded)
        return [f"{name}-cert-v01@openssh.com" for name in plain if self.authorities] + plain


class HostKeys:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._admitted: set[tuple[str, bytes]] = set()

    def record_of(self, target: Target) -> KnownKeys:
        record = KnownKeys()
        # As in ssh, an entry without the port can vouch for a key, but not speak against one.
        names = {target.known_as, target.host_key_alias or target.hostname}
        for path in (*target.user_known_hosts, *target.global_known_hosts):
            entries = _read(path, names)
            for name in names:
                keys, authorities, revoked, *_ = entries.match(name, "", None)
                record.keys += keys
                record.authorities += authorities
                record.revoked += revoked
                if keys and name == target.known_as:
                    record.file = record.file or path
        return record

    def admit(self, target: Target, record: KnownKeys, key: asyncssh.SSHKey) -> None:
        """Records and announces a key that is not in `record`, or raises why it is refused."""
        if record.file:
            raise failures.host_key_changed(target, record.file)
        if target.strict:
            raise failures.host_key_unknown(target)
        if (target.known_as, key.public_data) in self._admitted:
            return
        self._admitted.add((target.known_as, key.public_data))
        outcome = "not recorded, as the SSH config names no file for it"
        if target.user_known_hosts:
            path = target.user_known_hosts[0]
            try:
                _append(path, _entry(target, key))
                outcome = f"recorded in {path}"
            except OSError as error:
                outcome = f"not recorded in {path}: {error.strerror}"
        fingerprint = f"{key.get_algorithm()} {key.get_fingerprint()}"
        self._notify(f"New host key for {target.known_as} ({fingerprint}), {outcome}.")


def _read(path: Path, names: set[str]) -> asyncssh.SSHKnownHosts:
    """The entries that may concern `names`. Parsing all the others would slow each login."""
    entries = asyncssh.SSHKnownHosts()
    with contextlib.suppress(OSError):
        for line in path.read_text(errors="replace").splitlines():
            try:
                if _may_concern(line, names):
                    entries.load(line)
            except ValueError:  # One broken line must not cost the rest.
                continue
    return entries


def _may_concern(line: str, names: set[str]) -> bool:
    hosts = line.partition(" ")[0]
    if hosts.startswith("|1|") and "\t" not in hosts:
        salt, digest = map(binascii.a2b_base64, hosts[3:].split("|"))
        return any(hmac.digest(salt, name.encode(), "sha1") == digest for name in names)
    plain = _PLAIN_HOSTS.fullmatch(hosts)
    return not plain or any(name in hosts for name in names)


def _entry(target: Target, key: asyncssh.SSHKey) -> bytes:
    name = target.known_as.encode()
    if target.hash_known_hosts:
        salt = os.urandom(20)
        name = b"|1|%b|%b" % tuple(map(base64.b64encode, [salt, hmac.digest(salt, name, "sha1")]))
    return b"%b %b %b\n" % (name, key.algorithm, base64.b64encode(key.public_data))


def _append(path: Path, line: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)
