"""The run's machines: which there are, which are on their way out, and which count as lost."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..config import dump_config
from ..hosts.attach import attach, runner_call
from ..hosts.link import SILENCE, Link
from ..model.machine import Machine
from ..model.settings import Config
from ..scheduler import MachineRemoved, MachineSet, SetAside
from ..transport import Connector, Prompt
from .host import Host, Listener
from .jobs import Job
from .run import Run


def named(machines: Iterable[Machine]) -> dict[str, Machine]:
    """A machine that is listed twice gets a number after its name."""
    found: dict[str, Machine] = {}
    for machine in machines:
        names = (machine.name + (f"#{n}" if n > 1 else "") for n in itertools.count(1))
        found[next(name for name in names if name not in found)] = machine
    return found


def dump_machines(machines: Iterable[Machine]) -> list[dict[str, Any]]:
    dumped: list[dict[str, Any]] = dump_config(Config(command="", machines=tuple(machines)))[
        "machines"
    ]
    return dumped


class Fleet:
    def __init__(self, run: Run, listener: Listener, prompt: Prompt | None) -> None:
        self.hosts: dict[str, Host] = {}
        self.lost_after = 600.0
        self._run = run
        self._listener = listener
        self._connector = Connector(run.notice, prompt)
        self._jobs: dict[int, Job] = {}  # those with unfinished trials
        self._generation = (run.reader.meta("generation") or 0) + 1
        self._connections = itertools.count()
        self._known: dict[str, Any] = run.reader.meta("known_machines") or {}
        run.journal.set_meta("generation", self._generation)

    def __iter__(self) -> Iterator[Host]:
        return iter(self.hosts.values())

    def set_machines(self, machines: Sequence[Machine]) -> None:
        """New machines join. The ones left out finish their trials, and then leave."""
        for machine in machines:
            self._run.secrets.resolve(machine.env)
        wanted, dumped = named(machines), dump_machines(machines)
        self._known.update(zip(wanted, dumped, strict=True))
        self._run.journal.set_meta("machines", dumped)
        self._run.journal.set_meta("known_machines", self._known)  # for `fetch`, `gc` and `resume`
        for name, machine in wanted.items():
            if (host := self.hosts.get(name)) and host.state != "failed":
                self._update(host, machine)
            else:
                self.add(name, machine)
        for name in self.hosts.keys() - wanted.keys():
            self.drain(self.hosts[name])

    def add(self, name: str, machine: Machine) -> Host:
        run, transport = self._run, self._connector.transport(machine)

        async def connect() -> Link:
            await transport.aclose()  # a connection that fell silent may still look open
            epoch = self._generation, next(self._connections)
            return await attach(transport, machine, runner_call(run.id, name, machine, epoch))

        host = self.hosts[name] = Host(run, name, machine, connect, self._listener, self._jobs)
        host.silence = self._silence()
        run.tell(MachineSet(name, machine))
        return host

    def _update(self, host: Host, machine: Machine) -> None:
        host.machine = machine
        self._run.tell(MachineSet(host.name, machine))
        if host.draining:
            host.draining = False
            self._run.tell(SetAside(host.name, None, None))
            for job in self._jobs.values():
                host.prepare(job)

    def drain(self, host: Host) -> None:
        host.draining = True
        self._run.tell(SetAside(host.name, None, "it was taken off the list", hopeless=True))

    def set_lost_after(self, seconds: float) -> None:
        self.lost_after = seconds
        for host in self:
            host.silence = self._silence()

    def _silence(self) -> float:
        return max(1.0, min(SILENCE, self.lost_after))

    def hold(self, job: Job) -> None:
        """Counts one more user of a job. Machines get ready for the jobs that have any."""
        job.unfinished += 1
        if job.unfinished == 1:
            self._jobs[job.number] = job
            for host in self:
                host.prepare(job)

    def let_go(self, job: Job) -> None:
        job.unfinished -= 1
        if not job.unfinished:
            del self._jobs[job.number]

    def lost(self, elapsed: float) -> Iterator[Host]:
        """The machines whose trials should run elsewhere, `elapsed` seconds after the last call.

        When no machine answers, the fault is probably on our side, and the time does not count.
        """
        any_up = any(host.state == "up" for host in self)
        for host in self:
            if host.state != "up":
                host.away += elapsed if any_up else 0
                if host.away >= self.lost_after or (host.state == "failed" and not any_up):
                    yield host

    def retire(self, is_busy: Callable[[Host], bool]) -> None:
        for host in [host for host in self if host.draining and not is_busy(host)]:
            del self.hosts[host.name]
            self._run.tell(MachineRemoved(host.name))
            self._run.spawn(host.aclose(dismiss=True))

    async def aclose(self, is_busy: Callable[[Host], bool]) -> None:
        closing = [self._run.spawn(host.aclose(dismiss=not is_busy(host))) for host in self]
        try:
            for task in closing:
                await task
        finally:
            await self._run.cancel_tasks()
            await self._connector.aclose()
