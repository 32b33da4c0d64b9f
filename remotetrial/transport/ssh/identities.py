"""The keys to offer a server, from files and the agent."""

from __future__ import annotations

import asyncio
import contextlib
import copy
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import asyncssh

from ...errors import MachineError
from .answers import Answers
from .target import Target

_AGENT_DEADLINE = 10.0
_PASSPHRASE_TRIES = 3

Unlock: TypeAlias = Callable[[Path], Awaitable[asyncssh.SSHKey]]


class Keyring:
    """Private keys, each decrypted once."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._keys: dict[bytes, asyncssh.SSHKey] = {}
        self._locks: defaultdict[bytes, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._given_up: dict[bytes, str] = {}
        self._wrong: set[tuple[bytes, str]] = set()

    async def unlock(self, path: Path, passphrase: str | None) -> asyncssh.SSHKey:
        try:
            # Known by content, since short-lived keys are replaced under the same name.
            data = path.read_bytes()
        except OSError as error:
            raise MachineError(f"the key {path} cannot be read: {error.strerror}.") from None
        async with self._locks[data]:
            if data not in self._keys:
                if passphrase is None and data in self._given_up:
                    raise MachineError(self._given_up[data])
                try:
                    self._keys[data] = await self._decrypt(path, data, passphrase)
                except MachineError as error:
                    if passphrase is None:  # The next machine must not ask all over again.
                        self._given_up[data] = str(error)
                    raise
            return self._keys[data]

    async def _decrypt(self, path: Path, data: bytes, passphrase: str | None) -> asyncssh.SSHKey:
        try:
            return _import(data, None)
        except ValueError as error:
            if "Passphrase" not in str(error):
                raise MachineError(
                    f"{path} is not a private key that can be used ({error}). Name the private "
                    "half, in OpenSSH or PEM format, or add the key to ssh-agent."
                ) from None
        for _ in range(_PASSPHRASE_TRIES if passphrase is None else 1):
            if passphrase is None:
                text = await self._answers.ask(
                    f"Passphrase for {path}: ",
                    otherwise=f"the key {path} is encrypted. Add it to ssh-agent, or set "
                    "`passphrase: ${VARIABLE}`.",
                )
            else:
                text = await self._answers.secret(passphrase, "passphrase")
            if (data, text) not in self._wrong:
                with contextlib.suppress(ValueError):
                    return await asyncio.to_thread(_import, data, text)
                self._wrong.add((data, text))
        raise MachineError(f"the passphrase for {path} is wrong. Correct it, or use ssh-agent.")


def _import(data: bytes, passphrase: str | None) -> asyncssh.SSHKey:
    # Proving the user's own RSA key sound takes longer than the whole login, and ssh does not.
    return asyncssh.import_private_key(data, passphrase, unsafe_skip_rsa_key_validation=True)


class _FileKey(asyncssh.SSHKeyPair):
    """Offers a file's public half. The private one is unlocked only if the server wants it."""

    def __init__(self, path: Path, public: asyncssh.SSHKey, unlock: Unlock) -> None:
        kind, signatures = public.algorithm, public.sig_algorithms
        super().__init__(kind, kind, signatures, signatures, public.public_data, str(path))
        self._path = path
        self._unlock = unlock

    async def sign_async(self, data: bytes) -> bytes:
        try:
            key = await self._unlock(self._path)
        except MachineError as error:
            raise asyncssh.KeyImportError(str(error)) from None  # asyncssh goes to the next key.
        return await asyncio.to_thread(key.sign, data, self.sig_algorithm)


async def offers(
    target: Target, agent: asyncssh.SSHAgentClient | None, unlock: Unlock
) -> list[asyncssh.SSHKeyPair]:
    """Named keys go before the agent's others, which could use up the server's few tries.

    A key that needs its passphrase goes last, unless it is the machine's own `key_file`.
    """
    held = {key.public_data: key for key in await _agent_keys(agent)}
    paths = list(dict.fromkeys(filter(None, [target.key_file, *target.identity_files])))
    first: list[asyncssh.SSHKeyPair] = []
    last: list[asyncssh.SSHKeyPair] = []
    for path in filter(_exists, paths):
        public = _public_half(path)
        if public is None and (path == target.key_file or not (first or held)):
            with contextlib.suppress(MachineError):
                public = await unlock(path)
        if public is None:
            continue
        if public.public_data in held:
            first.append(held.pop(public.public_data))
        else:
            late = path != target.key_file and held and _is_encrypted(path)
            (last if late else first).append(_FileKey(path, public, unlock))
    named = {key.public_data for key in first + last}
    others = [
        key
        for key in held.values()
        # A certificate in the agent holds its key's numbers, after the kind's name and a nonce.
        if not target.identities_only or any(data[-32:] in key.public_data for data in named)
    ]
    certificates = _certificates(
        [*target.certificate_files, *(Path(f"{path}-cert.pub") for path in paths)]
    )
    return [offer for key in first + others + last for offer in _certified(key, certificates)]


async def _agent_keys(agent: asyncssh.SSHAgentClient | None) -> Sequence[asyncssh.SSHKeyPair]:
    if agent:
        with contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(_AGENT_DEADLINE):
                return await agent.get_keys()
    return []


def _exists(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.exists() or Path(f"{path}.pub").exists()
    return False


def _public_half(path: Path) -> asyncssh.SSHKey | None:
    with contextlib.suppress(OSError, ValueError):
        return _import(path.read_bytes(), None)
    for name in (path, f"{path}.pub"):
        with contextlib.suppress(OSError, ValueError):
            return asyncssh.read_public_key(name)
    return None


def _is_encrypted(path: Path) -> bool:
    try:
        _import(path.read_bytes(), None)
    except (OSError, ValueError):
        return True
    return False


def _certificates(paths: Iterable[Path]) -> list[asyncssh.SSHCertificate]:
    found = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            found.append(asyncssh.read_certificate(path))
    return found


def _certified(
    key: asyncssh.SSHKeyPair, certificates: Iterable[asyncssh.SSHCertificate]
) -> Iterable[asyncssh.SSHKeyPair]:
    """The key under each of its certificates, then bare."""
    for certificate in certificates:
        if certificate.key.public_data == key.public_data:
            certified = copy.copy(key)
            certified.set_certificate(certificate)
            yield certified
    yield key
