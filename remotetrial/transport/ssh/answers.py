"""What all the logins of one dispatcher share: secrets, typed answers, and turns to log in."""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable

import attrs

from ...errors import MachineError
from ...model.secrets import variable_in
from ..base import Prompt

# Machines often share their accounts, and the usual lock-out comes with the third failure.
_MOST_REFUSALS = 2


@attrs.define
class PasswordRecord:
    """Which accounts took one password, and which refused it."""

    accepted: set[str] = attrs.Factory(set)
    refused: set[str] = attrs.Factory(set)
    first_use: asyncio.Lock = attrs.Factory(asyncio.Lock)
    """Held while the password is on trial, so that a wrong one is not sent everywhere at once."""

    def may_go_to(self, account: str) -> bool:
        trusted = bool(self.accepted) or len(self.refused) < _MOST_REFUSALS
        return trusted and account not in self.refused


class Answers:
    def __init__(self, prompt: Prompt | None) -> None:
        self._prompt = prompt
        self._turn = asyncio.Lock()
        self._remembered: dict[str, str] = {}
        self.passwords: defaultdict[str, PasswordRecord] = defaultdict(PasswordRecord)

    async def ask(
        self, question: str, *, otherwise: str, echo: bool = False, remember: bool = False
    ) -> str:
        """Asks one question at a time. With nobody to ask, `otherwise` is the error's text."""
        if self._prompt is None:
            raise MachineError(otherwise)
        # Looked up first without the lock: a reconnect must not queue behind an open question.
        if question not in self._remembered:
            async with self._turn:
                if question not in self._remembered:
                    answer = await self._prompt(question, echo)
                    if remember:
                        self._remembered[question] = answer
                        if answer in self.passwords:  # Typing it again is a choice to try again.
                            self.passwords[answer].refused.clear()
                    return answer
        return self._remembered[question]

    def forget(self, question: str) -> None:
        self._remembered.pop(question, None)

    async def secret(self, value: str, key: str) -> str:
        """The text of a machine's `key`, whose value may be written `${VARIABLE}`."""
        variable = variable_in(value)
        if variable is None:
            return value
        if variable in os.environ:
            return os.environ[variable]
        return await self.ask(
            f"{variable} is not set. Its value: ",
            otherwise=f"`{key}` is read from the variable {variable}, which is not set. Export it.",
            remember=True,
        )


# sshd starts to drop connections at ten unfinished logins, and other people log in too.
_LOGINS_AT_ONCE = 6


@attrs.frozen
class Shared:
    notify: Callable[[str], None]
    answers: Answers
    turns: defaultdict[str, asyncio.Semaphore] = attrs.Factory(
        lambda: defaultdict(lambda: asyncio.Semaphore(_LOGINS_AT_ONCE))
    )
    """For each server, the right to be logging in to it."""
    reached: set[str] = attrs.Factory(set)
    """Host names that have worked, and so are not misspelt."""
