"""One login through asyncssh: the host key, then keys, passwords and codes."""

from __future__ import annotations

import asyncio
import contextlib
import re
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

import asyncssh

from ... import system
from ...errors import MachineError, UnreachableError
from ..buffered import printable
from . import failures
from .answers import PasswordRecord, Shared
from .hostkeys import HostKeys
from .identities import Keyring, offers
from .target import Target

KEEPALIVE_INTERVAL = 5.0

_TRIES = 3
_KEYS_BEFORE_PASSWORD = 3
_RSA_CERTIFICATE = b"ssh-rsa-cert-v01@openssh.com"
_PASSWORD_QUESTION = re.compile(r"(?i)^(?!.*(one.time|otp|new|token|code)).*password")


class Login(asyncssh.SSHClient):
    """One try at logging in.

    asyncssh calls these methods from its own tasks, where an exception would be lost.
    So each notes its problem and declines, and `run` tells the cause at the end.
    """

    def __init__(
        self,
        shared: Shared,
        keyring: Keyring,
        host_keys: HostKeys,
        target: Target,
        password: str | None,
        passphrase: str | None,
    ) -> None:
        self._target = target
        self._answers = shared.answers
        self._reached_before = target.hostname in shared.reached
        self._keyring = keyring
        self._host_keys = host_keys
        self._password = password
        self._passphrase = passphrase
        self._record = host_keys.record_of(target)
        self._agent = (
            asyncssh.SSHAgentClient(system.agent_address(target.agent)) if target.agent else None
        )
        self._has_greeted = False
        self._deadline = asyncio.timeout(target.deadline)
        self._running = False
        self._question = f"Password for {target.account}: "
        self._offered: list[asyncssh.SSHKeyPair] | None = None
        self._sent: PasswordRecord | None = None
        self._on_trial: asyncio.Lock | None = None
        self._passwords_tried = 0
        self._challenges = 0
        self._code_sent = False
        self._unanswered = False
        self._problem: MachineError | None = None
        self._banner = ""
        self._began = False
        self.dropped_early = False
        """Whether the server hung up before it asked who we are."""

    async def run(
        self, way: socket.socket | asyncssh.SSHClientConnection
    ) -> asyncssh.SSHClientConnection:
        """Logs in over a connected socket, or through a gateway."""
        target, record = self._target, self._record
        self._running = True
        try:
            async with self._deadline:
                connection = await asyncssh.connect(
                    target.hostname,
                    target.port,
                    sock=way if isinstance(way, socket.socket) else None,
                    tunnel=None if isinstance(way, socket.socket) else way,
                    config=None,
                    username=target.user,
                    client_factory=lambda: self,
                    client_keys=None,
                    preferred_auth=target.methods,
                    # Given the trusted keys, asyncssh 2.25 offers only their kinds, and a changed
                    # kind would look like another fault. The `validate_` methods judge instead.
                    known_hosts=([], [], record.revoked),
                    host_key_alias=target.host_key_alias,
                    server_host_key_algs=record.algorithms(),
                    encryption_algs="^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
                    gss_host=None,
                    x509_trusted_certs=None,
                    login_timeout=0,
                    keepalive_interval=KEEPALIVE_INTERVAL,
                    keepalive_count_max=3,
                )
        except asyncssh.ChannelOpenError as error:
            raise self._not_forwarded(error) from None
        except (OSError, ValueError, asyncssh.Error) as error:
            raise self._explain(error) from None
        else:
            self._verdict(accepted=True)
            return connection
        finally:
            self._running = False
            self._end_trial()
            if self._agent:
                self._agent.close()

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        try:
            if key not in self._record.keys:
                self._host_keys.admit(self._target, self._record, key)
        except MachineError as error:
            self._problem = error
            return False
        self._greeted()
        return True

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self._greeted()
        return key in self._record.authorities

    def _greeted(self) -> None:
        """As in ssh, `ConnectTimeout` ends here. A hardware key or a push may take longer."""
        if not self._has_greeted:  # the key is checked again whenever the session's keys change
            self._has_greeted = True
            self._set_deadline(asyncio.get_running_loop().time() + failures.LOGIN_PATIENCE)

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self._banner = printable(msg)

    async def public_key_auth_requested(self) -> Sequence[asyncssh.SSHKeyPair] | None:
        self._began = True
        if self._offered is not None:
            return None
        self._offered = await offers(self._target, self._agent, self._unlock)
        if self._password is not None:  # Leave the password one of the server's few tries.
            del self._offered[_KEYS_BEFORE_PASSWORD:]
        # asyncssh offers an RSA certificate under its modern name only if another key follows.
        return [*self._offered, *(k for k in self._offered[-1:] if k.algorithm == _RSA_CERTIFICATE)]

    async def password_auth_requested(self) -> str | None:
        self._began = True
        # Being asked again is the only sign that the last one was wrong.
        self._blame(denied=True)
        if self._out_of_passwords:
            return None
        try:
            with self._patience():
                return await self._next_password()
        except MachineError as error:
            self._problem = self._problem or error
            self._passwords_tried = _TRIES
            return None

    def kbdint_auth_requested(self) -> str | None:
        self._began = True
        self._challenges += 1
        if self._code_sent and self._proven:  # So the code was wrong: start afresh.
            self._sent, self._passwords_tried, self._code_sent = None, 0, False
        return "" if self._challenges <= _TRIES and not self._unanswered else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        responses = []
        for question, echo in prompts:
            if not echo and _PASSWORD_QUESTION.search(question):
                response = await self.password_auth_requested()
            else:
                response = await self._code([name, instructions, question], echo)
            if response is None:
                self._unanswered = True
                return None
            responses.append(response)
        return responses

    async def _code(self, lines: list[str], echo: bool) -> str | None:
        """A one-time answer, which is never remembered."""
        question = "\n".join(filter(None, map(printable, lines)))
        try:
            with self._patience():
                code = await self._answers.ask(
                    f"({self._target.account}) {question} ",
                    echo=echo,
                    otherwise=failures.no_terminal_for(question),
                )
        except MachineError as error:
            self._problem = self._problem or error
            return None
        self._code_sent = True
        return code

    async def _unlock(self, path: Path) -> asyncssh.SSHKey:
        try:
            with self._patience():
                return await self._keyring.unlock(path, self._passphrase)
        except MachineError as error:
            self._problem = self._problem or error
            raise

    @property
    def _out_of_passwords(self) -> bool:
        return self._passwords_tried >= (_TRIES if self._password is None else 1)

    async def _next_password(self) -> str:
        while not self._out_of_passwords:
            self._passwords_tried += 1
            if self._password is None:
                password = await self._answers.ask(
                    self._question, otherwise=str(self._refusal()), remember=True
                )
            else:
                password = await self._answers.secret(self._password, "password")
            record = self._answers.passwords[password]
            if not record.accepted:
                await record.first_use.acquire()
                self._on_trial = record.first_use
            if record.accepted:
                self._end_trial()
            if record.may_go_to(self._target.account):
                self._sent = record
                return password
            self._end_trial()
            self._answers.forget(self._question)
        raise failures.login_refused(
            self._target,
            "Check `user` and `password`.",
            ["The password was refused before. It is not sent again, to avoid a lock-out."],
        )

    @property
    def _proven(self) -> bool:
        return self._sent is not None and self._target.account in self._sent.accepted

    def _blame(self, *, denied: bool) -> None:
        """A password that worked here before is not blamed for a cut or a mistyped code.

        Any other is, even with no verdict, since some servers answer a wrong one by hanging up.
        """
        if not self._proven or (denied and not self._code_sent):
            self._verdict(accepted=False)

    def _verdict(self, *, accepted: bool) -> None:
        if self._sent:
            (self._sent.accepted if accepted else self._sent.refused).add(self._target.account)
            if not accepted:
                self._answers.forget(self._question)
        self._sent = None
        self._end_trial()

    def _end_trial(self) -> None:
        if self._on_trial:
            self._on_trial.release()
        self._on_trial = None

    @contextlib.contextmanager
    def _patience(self) -> Iterator[None]:
        """Stops the clock while a person may be typing."""
        self._set_deadline(None)
        try:
            yield
        finally:
            self._set_deadline(asyncio.get_running_loop().time() + failures.LOGIN_PATIENCE)

    def _set_deadline(self, when: float | None) -> None:
        if self._running and not self._deadline.expired():
            self._deadline.reschedule(when)

    def _explain(self, error: Exception) -> MachineError:
        target, words = self._target, printable(str(error))
        too_many = "too many authentication failures" in words.lower()
        denied = too_many or isinstance(error, asyncssh.PermissionDenied)
        self._blame(denied=denied)
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            reason = words.partition(" for host ")[0].lower()
            return self._problem or failures.host_key_untrusted(target, reason)
        if too_many and not self._passwords_tried:
            return failures.too_many_keys(target)
        if denied:
            return self._problem or self._refusal()
        if isinstance(error, TimeoutError):
            return (failures.login_timed_out if self._has_greeted else failures.timed_out)(target)
        if isinstance(error, asyncssh.KeyExchangeFailed | ValueError):
            return MachineError(
                f"cannot log in to {target.address}: {words}. Try `transport: openssh`."
            )
        if isinstance(error, OSError | asyncssh.ConnectionLost):
            self.dropped_early = not self._began
            return failures.dropped(target)
        return UnreachableError(f"{target.address} ended the login: {words}.")

    def _not_forwarded(self, error: asyncssh.ChannelOpenError) -> MachineError:
        target, words = self._target, printable(error.reason).lower()
        if error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
            return failures.no_forwarding()
        if "refused" in words:
            return failures.refused(target)
        if "name" in words:
            for_now = "temporary" in words or self._reached_before
            return failures.name_not_found(target, for_now=for_now)
        return failures.no_route(target, f"its gateway says {words!r}")

    def _refusal(self) -> MachineError:
        account = self._target.account
        notes = []
        if self._offered is not None:
            names = dict.fromkeys(key.get_comment(errors="replace") for key in self._offered)
            listed = ", ".join(name or "one in the agent" for name in names)
            notes.append(f"Keys offered: {listed}." if listed else "There was no key to offer.")
        if any(account in record.refused for record in self._answers.passwords.values()):
            notes.append("The password was refused, and will not be sent again.")
        if self._banner:
            notes.append(f"The server's banner ends: {self._banner.splitlines()[-1]!r}.")
        return failures.login_refused(self._target, failures.way_to_log_in(), notes)
