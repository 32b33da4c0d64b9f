"""A run's jobs on one Slurm cluster: asking for them while trials wait, and giving them back."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import Any, Protocol

from ...errors import MachineError, UnreachableError
from ...model.machine import Machine
from ...model.results import Event
from ...runner.protocol import Attach
from ...scheduler import Elastic, MachineSet, Request
from ...transport import Transport
from ..events import Events
from ..groups import Group
from ..machines.connection import Connect, Connection
from ..machines.exclusions import Cause
from ..machines.host import Host
from ..turns import Turns
from . import commands
from .allocation import Allocation, NodeHost
from .commands import Listing
from .login import Login
from .node_link import NodeLink
from .plan import Plan, plan
from .queue import Backoff, Queue
from .refusals import Refusals
from .script import batch_script
from .sizes import Size, settings

IDLE = 10.0  # for how long a job is kept that no trial needs
LINGER = 30.0  # for how long a job with no trial waits for its dispatcher to come back
_SILENT = 20.0  # for how long a node with no trial may fail to answer
_GOODBYE = 15.0
_HURRIED_GOODBYE = 2.0


class Owner(Protocol):
    """What a cluster needs of the fleet."""

    hosts: dict[str, Host]
    groups: dict[int, Group]
    lost_after: float

    def call(self, place: str, machine: Machine) -> Attach: ...

    def is_busy(self, host: Connection) -> bool: ...

    def add_node(self, name: str, machine: Machine, connect: Connect) -> NodeHost: ...


class Cluster:
    """One Slurm cluster. One task runs its commands, so no answer is older than a submission."""

    def __init__(
        self,
        name: str,
        machine: Machine,
        transport: Transport,
        stored: list[dict[str, Any]],
        fleet: Owner,
        turns: Turns,
        events: Events,
        save: Callable[[], None],
    ) -> None:
        self.name = name
        self.allocations = list(map(Allocation.from_json, stored))
        self._turns = turns
        self._events = events
        self._fleet = fleet
        self._save = save
        self._awake = asyncio.Event()
        self.login = Login(name, machine, transport, turns, events, fleet.call, self._awake.set)
        self._prefix = f"remotetrial-{self.login.call(name)['name']}-"
        self._queue = Queue(self.login, self._prefix, self._awake.set)
        self._refusals = Refusals()
        self._backoff = Backoff()
        self._failure: str | None = None
        self._offered: Elastic | None = None
        self._closing = False
        for allocation in self.allocations:
            if allocation.started:
                self._add_nodes(allocation)
        self._task = turns.spawn(self._work())
        self.offer()

    def update(self, machine: Machine) -> None:
        """Jobs that were already asked for keep their size."""
        self.login.machine = machine
        self.login.exclusions.lift(Cause.LEAVING)
        self._refusals, self._backoff, self._failure = Refusals(), Backoff(), None
        for node in (node for each in self.allocations for node in each.nodes):
            node.machine = machine
            if not node.is_leaving:
                self._turns.tell(MachineSet(node.name, machine))
        self.offer()

    def drain(self) -> None:
        self.login.drain()
        for allocation in self.allocations:
            self._give_back(allocation)
        self.offer()

    def abandon(self) -> list[dict[str, Any]]:
        """Hands the jobs over to a successor that logs in anew."""
        self._task.cancel()
        self._turns.spawn(self.login.aclose(dismiss=False))
        for node in (node for each in self.allocations for node in each.nodes):
            self._turns.spawn(node.aclose(dismiss=False))
        return [each.to_json() for each in self.allocations]

    # What the scheduler knows

    def offer(self) -> None:
        """Tells the scheduler how many machines may yet come, and why they are not here."""
        slurm, groups = settings(self.login.machine), self._fleet.groups
        never = self._refusals.none_for(groups) or self._failure
        if self.login.is_hopeless:
            never = self.login.reason
        if never or self.login.is_leaving:
            machines, reason = 0, never or ""
        else:
            machines = slurm.max_jobs * max((g.request.nodes for g in groups.values()), default=1)
            reason = self._wait_text()
        offer = Elastic(self.name, machines, slurm.gpus_per_job, slurm.cpus_per_job, reason)
        if offer != self._offered:
            self._offered = offer
            self._turns.tell(offer)

    def capacity_to_come(self, request: Request) -> int:
        machine = self.login.machine
        size = Size.of(machine, request)
        if self.login.is_leaving or self.login.is_hopeless or not size.holds(request):
            return 0
        nodes = sum(node.is_up for each in self.allocations for node in each.nodes)
        jobs = max(0, settings(machine).max_jobs - nodes // size.nodes)
        return jobs * size.trials(machine, request)

    def _wait_text(self) -> str:
        if not self.login.is_up:
            return self.login.reason or "connecting"
        texts = [text for each in self.allocations if (text := each.wait_text())]
        if len(texts) > 3:
            texts[3:] = [f"and {len(texts) - 3} more"]
        texts += filter(None, [self._queue.complaint, self._backoff.reason])
        texts += self._refusals.refused.values()
        return "; ".join(texts) or ("" if self.allocations else "asking Slurm for a job")

    # Deciding

    def tend(self) -> None:
        """Call it about once a second."""
        for allocation in self.allocations:
            self._refusals.judge(allocation, self._fleet.groups, self._turns.scheduler)
        now, wanted = time.monotonic(), self._plan()
        for allocation in self.allocations:
            if allocation in wanted.needed or self._is_busy(allocation):
                allocation.needed_at = now
            is_outdated = any(node.is_outdated for node in allocation.nodes)
            if now - allocation.needed_at >= IDLE or allocation is wanted.make_room or is_outdated:
                self._give_back(allocation)
        self.offer()
        self._awake.set()

    def _plan(self) -> Plan:
        groups, refused = self._fleet.groups, self._refusals.refused
        waiting = {
            groups[number]: count
            for number, count in self._turns.scheduler.unserved().items()
            if number in groups
        }
        spare = [
            each
            for each in self.allocations
            if not (each.leaving or self._is_busy(each))
            if not any(node.exclusions.reason() for node in each.nodes)
        ]
        live = [  # one that was out of reach may have left results, which a successor would repeat
            each
            for each in self.allocations
            if not each.over or (each.written_off and self._is_busy(each))
        ]
        wanted = plan(self.login.machine, waiting, live, spare, refused)
        return Plan() if self.login.is_leaving or self._closing else wanted

    def _is_busy(self, allocation: Allocation) -> bool:
        return any(map(self._fleet.is_busy, allocation.nodes))

    def _give_back(self, allocation: Allocation) -> None:
        """It takes no more trials, and is cancelled when the results of the last one are here."""
        if not allocation.leaving:
            allocation.leaving = True
            for node in allocation.nodes:
                node.drain("its Slurm job is ending")

    def _unanswered(self, allocation: Allocation, node: NodeHost, cause: str) -> None:
        """`srun` also fails while Slurm or the login node is overloaded, which harms no trial."""
        is_busy = self._fleet.is_busy(node)
        if node.away < (self._fleet.lost_after if is_busy else _SILENT):
            return
        allocation.written_off |= is_busy
        if not allocation.leaving:
            self._say(f"Slurm job {allocation.id} cannot be reached, and is given back: {cause}")
            if not allocation.judged:
                self._refusals.useless(self._fleet.groups, f"it could not be reached: {cause}")
            self._give_back(allocation)

    def _add_nodes(self, allocation: Allocation) -> None:
        fleet, login, allocation.started = self._fleet, self.login, True
        for n in range(allocation.size.nodes):
            way = NodeLink(login, self._queue, allocation, n, fleet.is_busy, self._unanswered)
            name = allocation.host_name(self.name, n)
            allocation.nodes.append(fleet.add_node(name, self.login.machine, way.connect))

    def _say(self, text: str) -> None:
        self._events.emit(Event(kind="machine", machine=self.name, message=f"{self.name}: {text}"))

    # Talking to Slurm

    async def _work(self) -> None:
        while not (self._closing and not self._to_close()):
            self._awake.clear()
            if self.login.link and not self._failure:
                try:
                    await self._round()
                except UnreachableError:
                    pass  # the login node's host says so, and connects again
                except MachineError as error:
                    self._failure = str(error)
            self.offer()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(max(self._look_in(), 0.1), 1)):
                    await self._awake.wait()

    def _look_in(self) -> float:
        if not self.allocations:
            return float("inf")
        settled = all(each.state == "RUNNING" and not each.leaving for each in self.allocations)
        return self._queue.due_in(waiting=not settled)

    async def _round(self) -> None:
        await self.login.find_slurm()
        await self._cancel()
        if self._look_in() <= 0 and (listed := await self._queue.ask()) is not None:
            await self._learn(listed)
        if gone := [each for each in self.allocations if each.over and self._is_empty(each)]:
            self.allocations = [each for each in self.allocations if each not in gone]
            self._save()
        while not (self._backoff.reason or self._queue.complaint) and (ask := self._plan().ask):
            await self._submit(*ask[0])

    def _is_empty(self, allocation: Allocation) -> bool:
        if self._closing:
            return not self._is_busy(allocation)
        return not any(node.name in self._fleet.hosts for node in allocation.nodes)

    async def _submit(self, group: Group, size: Size) -> None:
        login, machine = self.login, self.login.machine
        if trouble := await login.make_folder():
            self._refuse([group.number], trouble)
            return
        allocation = Allocation(self._prefix + os.urandom(4).hex(), size)
        self.allocations.append(allocation)
        self._save()  # committed before the command leaves
        calls: list[Attach] = [
            {
                **login.call(allocation.place(node)),
                "role": "job",
                "linger": LINGER,
                "has_gres": login.has_gres,
            }
            for node in range(size.nodes)
        ]
        pythons = [machine.python] if machine.python else [login.python, "python3"]
        argv = commands.sbatch(
            settings(machine), size, allocation.name, login.folder, has_gres=login.has_gres
        )
        answer = await login.run(argv, batch_script(calls, pythons))
        self._turns.log.debug("sbatch", argv=argv, answer=answer)
        if answer.complaint is None:
            allocation.id, allocation.unseen = commands.read_id(answer.output), True
            self._refusals.accepted.add(size)
            self._queue.stir()
        elif commands.may_pass(answer.complaint) or size in self._refusals.accepted:
            self._backoff.begin(answer.complaint)  # `squeue` will tell whether it was queued
            self._events.notice(f"{self.name}: {answer.complaint}. Trying again later.")
        else:
            self.allocations.remove(allocation)
            self._refuse([group.number], f"Slurm refused the job: {answer.complaint}")
        self._save()

    def _refuse(self, groups: list[int], reason: str) -> None:
        self._refusals.refuse(groups, reason)
        self._events.notice(f"{self.name}: {reason}.")

    async def _cancel(self) -> None:
        doomed = [
            each
            for each in self.allocations
            if each.leaving and each.id and not (each.cancelled or each.over)
            if each.written_off or self._is_empty(each)
        ]
        if doomed and not self._queue.complaint:
            answer = await self.login.run(["scancel", *(str(each.id) for each in doomed)])
            self._queue.complaint = answer.complaint
            for each in doomed:
                each.cancelled = not answer.complaint
            if not answer.complaint:
                self._queue.stir()

    async def _learn(self, listed: dict[str, Listing]) -> None:
        for name in listed.keys() - {each.name for each in self.allocations}:
            if not listed[name].has_ended:  # a submission that we took for lost arrived late
                self.allocations.append(Allocation(name, Size(1, 0, 0), leaving=True))
        useless = None
        for allocation in [each for each in self.allocations if not each.over]:
            listing, before = listed.get(allocation.name), allocation.to_json()
            if listing and listing.state != allocation.state:
                self._queue.stir()
            if allocation.unseen and allocation.id and not listing:  # or it would run unwatched
                await self.login.run(["scancel", allocation.id])
            allocation.listing, allocation.unseen = listing, allocation.unseen and not listing
            allocation.id = listing.id if listing else allocation.id
            if listing is None or listing.has_ended:
                useless = allocation if self._ended(allocation) else useless
            else:
                self._follow(allocation, listing, await self._fix_for(allocation, listing))
            if allocation.to_json() != before:
                self._save()
        if useless:  # counted once, since one long cut ends all idle jobs together
            log = await self.login.read_log(useless.name)
            self._refusals.useless(self._fleet.groups, useless.why_it_ended(log))

    async def _fix_for(self, allocation: Allocation, listing: Listing) -> str | None:
        """What to change, if Slurm would never start the job."""
        if listing.fix and listing.needs_a_look and not allocation.leaving:
            answer = await self.login.run(commands.sinfo(listing.partitions))
            if commands.fits(answer.output, listing.time, allocation.size.nodes):
                return None
        return listing.fix

    def _follow(self, allocation: Allocation, listing: Listing, fix: str | None) -> None:
        if allocation.leaving:
            return
        if fix:
            alike = [
                number
                for number, group in self._fleet.groups.items()
                if Size.of(self.login.machine, group.request) == allocation.size
            ]
            reason = f"Slurm would never start job {listing.id} ({listing.reason}). {fix}"
            self._refuse(alike, reason)
            self._give_back(allocation)
        elif listing.state == "RUNNING" and not allocation.started:
            self._say(f"Slurm job {listing.id} started on {listing.nodes}.")
            allocation.needed_at = time.monotonic()
            self._add_nodes(allocation)
        elif listing.state == "PENDING" and allocation.started:  # requeued after all
            self._give_back(allocation)
        elif listing.state == "COMPLETING":
            allocation.taken = True
            self._give_back(allocation)

    def _ended(self, allocation: Allocation) -> bool:
        """Says whether it ended by itself, before it was of any use."""
        unasked = allocation.id and (allocation.taken or not allocation.leaving)
        allocation.over = True
        self._give_back(allocation)
        if allocation.unseen:
            return True
        if unasked:
            self._say(f"Slurm job {allocation.id} has ended{allocation.ending}.")
        if allocation.started:  # that makes room under a limit on jobs
            self._backoff = Backoff()
        elif unasked and allocation.state == "CANCELLED":
            self._backoff.begin(f"Slurm job {allocation.id} was cancelled, so the next one waits")
        taken_away = allocation.state in (None, "CANCELLED", "PREEMPTED")
        return bool(unasked and not taken_away and not allocation.judged)

    # Closing

    def _to_close(self) -> list[Allocation]:
        return [each for each in self.allocations if not self._is_busy(each)]

    def wind_up(self) -> None:
        """The run is closing. Jobs with no trial are about to end, and that is no news."""
        for allocation in self._to_close():
            allocation.leaving = True

    async def aclose(self) -> None:
        """Gives back every job that has no trial, and waits until Slurm has let go of it."""
        self._closing = True
        self.wind_up()
        self._awake.set()
        deadline = time.monotonic() + _GOODBYE
        while not self._task.done() and time.monotonic() < deadline:
            if self._turns.fault or self._failure or self.login.reason:
                break
            if self._turns.hurried.is_set():
                deadline = min(deadline, time.monotonic() + _HURRIED_GOODBYE)
            await asyncio.wait([self._task], timeout=0.1)
        self._task.cancel()
        if left := [each for each in self._to_close() if not (each.cancelled or each.over)]:
            self._events.notice(
                f"{self.name}: Slurm may still hold {', '.join(e.id or e.name for e in left)}. "
                "Idle jobs end by themselves, and "
                f"`remotetrial stop {self._turns.run}` cancels them."
            )
        await self.login.aclose(dismiss=not self._turns.fault)
