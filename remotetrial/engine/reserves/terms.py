"""Tells each machine what it may do alone, and lets a trial start only once that is safe."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from types import NoneType

from ...errors import MachineError
from ...runner.protocol import Needs, Terms
from ..groups import Group
from ..machines.host import Host
from ..trials.states import Attempt
from ..turns import Turns
from .book import Book, Depot
from .obstacles import needs_dispatcher
from .shares import Scope, Shares

_PATIENCE = 1.0  # for a confirmation, beyond four round trips
_USERS_PATIENCE = 3.0  # for one that a user awaits; meanwhile the other machines get no ping
_OTHERS_GPU = 0.25  # of a slot on a GPU that someone else uses now, and may leave in the night
_CONTACT = 20.0  # `Depot.until` runs ahead by up to this, to spare the journal


class Treaty:
    """The terms under which machines go on alone."""

    def __init__(
        self, book: Book, turns: Turns, hosts: Mapping[str, Host], groups: Mapping[int, Group]
    ) -> None:
        self.shares = Shares(book, turns, groups)
        self.slots: dict[Depot, dict[int, float]] = {}  # likely ones by group, as last reviewed
        self.on_change: Callable[[], None] = lambda: None
        self._book = book
        self._turns = turns
        self._hosts = hosts
        self._groups = groups
        self._unconfirmed: dict[Depot, asyncio.Task[bool]] = {}

    def review(self) -> None:
        """Sends new terms to each machine in reach whose own are out of date."""
        book = self._book
        for name, host in self._hosts.items() if book.seconds else ():
            if host.is_up and not host.is_outdated:
                book.depot(name)
        self.shares.withhold()
        depots = [each for each in book.depots.values() if each.link and not each.is_slow]
        depots = [each for each in depots if not (each.is_unread and book.seconds)]
        slots = {depot: self._slots(depot) for depot in depots}
        self.slots = {}
        for depot, shares in self.shares.allot(slots).items():
            self.slots[depot] = {
                group: min(likely, shares.get(None, most), shares.get(group, most))
                for group, (likely, most) in slots[depot].items()
            }
            if (terms := self._terms(depot, shares)) != depot.terms:
                self._send(depot, terms, shares)

    @property
    def unconfirmed(self) -> list[asyncio.Task[bool]]:
        return list(self._unconfirmed.values())

    async def confirms(self, machine: str) -> bool:
        """Brings a machine's terms up to date. False if it may still go by the old ones."""
        self.review()
        if (depot := self._book.depots.get(machine)) is None:
            return True
        if task := self._unconfirmed.get(depot):
            await asyncio.wait([task], timeout=_USERS_PATIENCE)
            return task.done() and task.result()
        return not (depot.rows and depot.may_be_alone)

    def keep_in_touch(self) -> None:
        """Call it each second. A machine that hears nothing for a few goes on alone."""
        for depot in self._book.depots.values():
            if depot.link and depot.terms and (seconds := depot.terms["seconds"]):
                depot.link.ask({"op": "ping"}, NoneType, lambda _: None)
                if not 5 < depot.until - time.time() - seconds <= _CONTACT:
                    depot.until = time.time() + seconds + _CONTACT
                    self._book.save_depots()

    def _slots(self, depot: Depot) -> dict[int, tuple[float, int]]:
        """By group, how many trials it is likely to run at once, and the most that it could."""
        host, scheduler = depot.host, self._turns.scheduler
        assert host is not None
        if not self._book.seconds or host.exclusions.reason():
            return {}
        gpus = [gpu for gpu in host.gpus.values() if gpu.is_allowed_on(host.machine)]
        is_choosy = not host.machine.use_active_gpu
        taken = sum(bool((gpu.busy and is_choosy) or gpu.holders) for gpu in gpus)
        ours = 1 - (1 - _OTHERS_GPU) * taken / max(1, len(gpus))
        slots: dict[int, tuple[float, int]] = {}
        for number, group in self._groups.items():
            if not needs_dispatcher(group.spec):
                most = scheduler.capacity_on(depot.name, number, group.request)
                uses_gpus = scheduler.needs_on(depot.name, number, group.request)[0]
                slots[number] = most * (ours if uses_gpus else 1), most
        return slots

    def _terms(self, depot: Depot, shares: Mapping[Scope, int]) -> Terms:
        host, link = depot.host, depot.link
        assert host and link
        machine, is_on = host.machine, self._book.seconds and not host.is_leaving
        return {
            "op": "terms",
            "seconds": self._book.seconds or 0.0,
            "share": shares.get(None),
            "slots": machine.slots,
            "cores": link.hello["cores"],
            "trials_per_gpu": machine.trials_per_gpu,
            "use_active_gpu": bool(machine.use_active_gpu),
            "leave_free": machine.leave_free,
            "gpu_indices": machine.gpu_indices,
            "barred": [uuid for uuid in host.gpus if host.exclusions.reason(uuid)],
            "groups": [self._needs(host, each, shares) for each in self._groups.values() if is_on],
        }

    def _needs(self, host: Host, group: Group, shares: Mapping[Scope, int]) -> Needs:
        request, search = group.request, group.spec.search
        gpus, by_cores = self._turns.scheduler.needs_on(host.name, group.number, request)
        is_barred = needs_dispatcher(group.spec) or host.exclusions.reason()
        return {
            "group": group.number,
            "gpus": gpus,
            "memory": request.gpu_memory or 0,
            "cap": 1 if request.alone else request.cap,
            "cpus": request.cpus or 0,
            "by_cores": by_cores,
            "share": 0 if is_barred else shares.get(group.number),
            "until": host.in_its_time(group.ends_at),
            "needs_value": bool(search and search.goal),
        }

    def _send(self, depot: Depot, terms: Terms, shares: dict[Scope, int]) -> None:
        assert depot.link is not None
        depot.terms = terms
        for scope, share in shares.items():
            depot.shares[scope] = max(share, depot.shares.get(scope, 0))
        depot.until = max(depot.until, time.time() + terms["seconds"] + _CONTACT)
        self._book.save_depots()
        answer = depot.link.call(terms, NoneType)
        self._unconfirmed[depot] = self._turns.spawn(self._confirm(depot, terms, shares, answer))

    async def _confirm(
        self, depot: Depot, terms: Terms, shares: dict[Scope, int], answer: Awaitable[None]
    ) -> bool:
        try:
            await answer
        except MachineError:
            return False
        finally:
            depot.is_slow = False
            if self._unconfirmed.get(depot) is asyncio.current_task():
                del self._unconfirmed[depot]
        if depot.terms is terms and depot.shares != shares:
            depot.shares = shares
            self._book.save_depots()
            self.review()  # another may have that share now
            self.on_change()
        return True

    def clear(self, attempt: Attempt, *, is_sent_now: bool) -> Awaitable[bool] | None:
        """Makes way for an attempt. None if it may start, or else whether it may in the end."""
        book, number = self._book, attempt.row.trial
        if not (book.depots or book.seconds):
            return None
        self.on_change()
        waits: dict[asyncio.Task[bool], Depot] = {}
        is_passed = self.shares.is_passed(attempt.trial.group.number)
        if is_passed:
            self.review()
            waits = {task: depot for depot, task in self._unconfirmed.items()}
        if depot := book.holder(number):
            is_there = depot.name == attempt.parts[0].machine and is_sent_now and not is_passed
            if depot.is_lost or is_there:  # its own `start` takes it out of that reserve
                book.remove(book.rows[number])
            else:
                waits |= dict.fromkeys(book.withdraw(depot, [book.rows[number]]), depot)
        return self._turns.spawn(self._await(attempt, waits)) if waits or is_passed else None

    async def _await(self, attempt: Attempt, waits: dict[asyncio.Task[bool], Depot]) -> bool:
        trips = [link.round_trip for depot in waits.values() if (link := depot.link)]
        if waits:
            _, late = await asyncio.wait(waits, timeout=_PATIENCE + 4 * max(trips, default=0))
            for task in late:
                waits[task].is_slow = True
        self.shares.withhold()
        group, number = attempt.trial.group.number, attempt.row.trial
        return not (self._book.holder(number) or self.shares.is_passed(group))
