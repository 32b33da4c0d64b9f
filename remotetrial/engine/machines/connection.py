"""Stays connected to one machine's runner, through cuts and refusals."""

from __future__ import annotations

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from ...errors import ConfigError, MachineError, UnreachableError
from ...model.machine import Machine
from ...model.results import Event
from ...remote.link import SILENCE, Link
from ...runner.protocol import News, Order
from ...scheduler import Event as SchedulerEvent
from ...scheduler import MachineDown, MachineUp
from ..events import Events
from ..turns import Turns
from .exclusions import Cause, Exclusions
from .states import NEVER_UP, Change, Contact

_LONGEST_PAUSE = 15.0
_FIRST_TRIES = 3  # after these, a machine that never answered is not waited for
_FIRST_PATIENCE = 10.0
_STEADY = 2.0  # a link that lasted this long is tried again at once
_MOST_MISUNDERSTOOD = 3  # links in a row that a bad message ended
_GOODBYE = 15.0
_LAST_TRY = 5.0  # for how long a run that is stopping waits for a machine that was cut off
# A machine that has just booted may refuse logins for a while. So few tries lock no account.
_SECOND_CHANCES = (60.0, 1000.0)

Connect: TypeAlias = Callable[[], Awaitable[Link]]


class Connection:
    """What a host and a Slurm login node have in common. `reason` says why it is not up."""

    def __init__(
        self, name: str, machine: Machine, connect: Connect, turns: Turns, events: Events
    ) -> None:
        self.name = name
        self.machine = machine
        self.state = Contact.CONNECTING
        self.reason: str | None = None
        self.exclusions = Exclusions(name, self._tell)
        self.away = 0.0  # seconds out of reach, while other machines were not
        self.link: Link | None = None
        self._connect = connect
        self._turns = turns
        self._events = events
        self._silence = SILENCE
        self._is_closing = False
        self._hurry = asyncio.Event()  # ends the pause between two tries
        self._last_try_until: float | None = None
        self._task = turns.spawn(self._stay_connected())

    @property
    def is_up(self) -> bool:
        return self.state is Contact.UP

    @property
    def is_connecting(self) -> bool:
        return self.state in (Contact.CONNECTING, Contact.RECONNECTING)

    @property
    def has_failed(self) -> bool:
        return self.state is Contact.FAILED

    @property
    def is_hopeless(self) -> bool:
        """No trial should wait for it."""
        return self.state in (Contact.ABSENT, Contact.FAILED)

    @property
    def is_leaving(self) -> bool:
        return self.exclusions.has(Cause.LEAVING)

    @property
    def may_answer_soon(self) -> bool:
        is_trying = self.state is Contact.CUT_OFF and time.monotonic() < (self._last_try_until or 0)
        return self.is_up or self.is_connecting or is_trying

    def try_once_more(self) -> None:
        """For a run that is stopping: the network may be back, as when a laptop has just woken."""
        self._last_try_until = time.monotonic() + _LAST_TRY
        self._hurry.set()

    def expect(self) -> None:
        self.state = self.state.after(Change.EXPECTED)

    def drain(self, why: str = "it was taken off the list, and finishes its trials") -> None:
        self.exclusions.add(Cause.LEAVING, why)

    def tolerate(self, silence: float) -> None:
        """Sets after how many quiet seconds a link counts as dead."""
        self._silence = silence
        if self.link:
            self.link.tolerate(silence)

    def send(self, message: Order, blob: bytes = b"") -> None:
        """With no link the message is dropped. The next `sync` makes up for it."""
        if self.link:
            self.link.send(message, blob)

    async def _stay_connected(self) -> None:
        failures, misunderstood, began = 0, 0, time.monotonic()
        chances: list[float] = []
        while True:
            self._hurry.clear()
            try:
                link = await self._connect()
            except UnreachableError as error:
                self._last_try_until = self._last_try_until if self._hurry.is_set() else None
                failures += 1
                tired = failures >= _FIRST_TRIES or time.monotonic() - began > _FIRST_PATIENCE
                self._down(Change.TIRED if tired else Change.DROPPED, str(error))
            except (MachineError, ConfigError) as error:
                self._down(Change.REFUSED, str(error))
            else:
                since, link.may_send = time.monotonic(), self._turns.commit
                self._turns.log.debug("connected", machine=self.name, runner=link.hello["pid"])
                reason = await self._serve(link)
                if link.misunderstanding:
                    self._turns.log.debug("bad_message", exc_info=link.misunderstanding)
                if self._is_closing:
                    return
                if self._last_try_until:
                    self.try_once_more()
                failures = 0 if time.monotonic() - since > _STEADY else failures + 1
                misunderstood = misunderstood + 1 if link.misunderstanding else 0
                is_sane = misunderstood < _MOST_MISUNDERSTOOD
                chances = list(_SECOND_CHANCES) if is_sane else chances
                self._down(Change.DROPPED if is_sane else Change.REFUSED, reason)
            if self.has_failed:
                if not chances:
                    return
                await asyncio.sleep(chances.pop(0))
            if failures:
                pause = min(_LONGEST_PAUSE, 0.1 * 2 ** min(failures - 1, 10))
                with contextlib.suppress(TimeoutError):
                    # Not `wait_for`, which in Python 3.11 can swallow the cancel of `aclose`.
                    async with asyncio.timeout(pause * random.uniform(0.7, 1)):
                        await self._hurry.wait()

    async def _serve(self, link: Link) -> str:
        self.link = link
        try:
            self._linked(link)
            return await link.serve(self._handle, self._silence)
        finally:
            self.link = None
            self._unlinked()
            await link.aclose()

    def _linked(self, link: Link) -> None:
        """It must lead to `agreed`."""
        raise NotImplementedError

    def _unlinked(self) -> None:
        pass

    def _handle(self, message: News, blob: bytes) -> None:
        if message["op"] == "fault":
            self._events.notice(f"{self.name}: the runner met a fault: {message['text']}")

    def _tell(self, event: SchedulerEvent) -> None:
        """The scheduler knows only the machines that take trials."""
        self._turns.wake()

    def agreed(self) -> None:
        """Both sides now know what runs there."""
        assert self.link is not None
        if self.reason:
            again = "reachable now" if self.state in NEVER_UP else "back"
            self._announce(f"{self.name} is {again}.")
        self.state, self.reason, self.away = self.state.after(Change.AGREED), None, 0
        self._tell(MachineUp(self.name, self.link.hello["cores"]))

    def _down(self, change: Change, reason: str) -> None:
        self._turns.log.debug("down", machine=self.name, reason=reason)
        before, self.state, self.reason = self.state, self.state.after(change), reason
        if self.state.word != before.word:
            then = "It is left out." if self.has_failed else "Trying again."
            gap = "\n" if "\n" in reason else " "  # its last line may be quoted output
            self._announce(f"{self.name}: {reason}{gap}{then}")
        self._tell(MachineDown(self.name, reason, self.is_hopeless))

    def _announce(self, text: str) -> None:
        self._events.emit(Event(kind="machine", machine=self.name, message=text))

    async def aclose(self, *, dismiss: bool) -> None:
        """With `dismiss`, waits until the runner has ended. Otherwise it stays for `resume`."""
        self._is_closing = True
        if dismiss and self.link:
            self.send({"op": "close"})
            hurry = self._turns.spawn(self._turns.hurried.wait())
            either = [self._task, hurry]
            await asyncio.wait(either, timeout=_GOODBYE, return_when=asyncio.FIRST_COMPLETED)
            hurry.cancel()
        self._task.cancel()
        await asyncio.wait([self._task])
