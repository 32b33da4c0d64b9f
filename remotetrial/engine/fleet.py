"""The run's machines: which there are, which are on their way out, and which count as lost."""

from __future__ import annotations

import itertools
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from ..config import dump_machines
from ..hosts.attach import attach, runner_call
from ..hosts.link import SILENCE, Link
from ..model.machine import DEFAULT_WORK_DIR, Machine
from ..scheduler import MachineRemoved, MachineSet, Request, SetAside
from ..transport import Connector, Prompt
from .host import Host, Listener
from .jobs import Job
from .run import Run
from .slurm.allocation import Node
from .slurm.clusters import Clusters

_ENVIRONMENT_KEYS = ("env", "setup", "path", "cwd")
_IDLE_JOB = 10.0  # after this long with no trial, machines let go of a job

_Host = TypeVar("_Host", bound=Host)


class Books(Listener, Protocol):
    def is_busy(self, host: Host) -> bool: ...


def named(machines: Iterable[Machine], known: Mapping[str, Any]) -> dict[str, Machine]:
    """A machine that is listed twice gets a number after its name.

    So does a `known` one with a new `work_dir`: its old name still says where earlier trials are.
    """
    found: dict[str, Machine] = {}
    for machine in machines:
        names = (machine.name + (f"#{n}" if n > 1 else "") for n in itertools.count(1))
        for name in names:
            before = known.get(name)
            moved = before and before.get("work_dir", DEFAULT_WORK_DIR) != machine.work_dir
            if name not in found and not moved:
                found[name] = machine
                break
    return found


class Fleet:
    """`hosts` take trials. A Slurm login node is not one of them, but each node of its jobs is."""

    def __init__(self, run: Run, listener: Books, prompt: Prompt | None) -> None:
        self.hosts: dict[str, Host] = {}
        self.jobs: dict[int, Job] = {}  # those with unfinished trials
        self.lost_after = 600.0
        self.is_busy = listener.is_busy
        self._run = run
        self._listener = listener
        self.connector = Connector(run.notice, prompt)
        self._clusters = Clusters(run, self, self.connector)
        self._idle: dict[int, float] = {}  # since when, by job
        self._emptied: set[Host] = set()
        self._generation = (run.reader.meta("generation") or 0) + 1
        self._connections = itertools.count()
        self._known: dict[str, Any] = run.reader.meta("known_machines") or {}
        run.journal.set_meta("generation", self._generation)

    def __iter__(self) -> Iterator[Host]:
        """Every connection, those to login nodes included."""
        logins = (cluster.login for cluster in self._clusters)
        return itertools.chain(logins, self.hosts.values())

    def set_machines(self, machines: Sequence[Machine]) -> None:
        """New machines join. The ones left out finish their trials, and then leave."""
        for machine in machines:
            self._run.secrets.resolve(machine.env)
            if machine.slurm:
                self._clusters.check(machine)
        wanted, dumped = named(machines, self._known), dump_machines(machines)
        self._known.update(zip(wanted, dumped, strict=True))
        self._run.journal.set_meta("machines", dumped)
        self._run.journal.set_meta("known_machines", self._known)  # for `fetch`, `gc` and `resume`
        for name, machine in wanted.items():
            if machine.slurm:
                self._clusters.set(name, machine)
            elif (host := self.hosts.get(name)) and host.state != "failed":
                self._update(host, machine)
            else:
                if host:
                    self._run.spawn(host.aclose(dismiss=False))
                self.add(name, machine)
        for name, host in self.hosts.items():
            if (name not in wanted or wanted[name].slurm) and not isinstance(host, Node):
                self.drain(host)
        self._clusters.drain_unlisted(wanted)
        self.set_lost_after(self.lost_after)  # for the new login nodes

    def epoch(self) -> tuple[int, int]:
        return self._generation, next(self._connections)

    def add(self, name: str, machine: Machine) -> Host:
        run, transport = self._run, self.connector.transport(machine)

        async def connect() -> Link:
            nonlocal machine, transport
            await transport.aclose()  # a connection that fell silent may still look open
            if host.machine != machine:
                machine, transport = host.machine, self.connector.transport(host.machine)
            call = runner_call(run.id, name, machine, self.epoch())
            return await attach(transport, machine, call)

        host = Host(run, name, machine, connect, self._listener, self.jobs)
        return self._enrol(host)

    def add_node(self, name: str, login: Machine, connect: Callable[[], Awaitable[Link]]) -> Node:
        """Its files are in the login node's `work_dir`, which is where `fetch` and `gc` go."""
        [self._known[name]] = dump_machines([login])
        self._run.journal.set_meta("known_machines", self._known)
        return self._enrol(Node(self._run, name, login, connect, self._listener, self.jobs))

    def _enrol(self, host: _Host) -> _Host:
        self.hosts[host.name] = host
        host.silence = self._silence()
        self._run.tell(MachineSet(host.name, host.machine))
        return host

    def _update(self, host: Host, machine: Machine) -> None:
        old, host.machine = host.machine, machine
        self._run.tell(MachineSet(host.name, machine))
        if any(getattr(old, key) != getattr(machine, key) for key in _ENVIRONMENT_KEYS):
            for number in list(host.ready):
                host.unprepare(number)
        if host.draining:
            host.draining = False
            self._run.tell(SetAside(host.name, None, None))
        for job in self.jobs.values():
            host.prepare(job)

    def drain(self, host: Host, why: str = "it was taken off the list") -> None:
        host.draining = True
        self._run.tell(SetAside(host.name, None, why, hopeless=True))

    def set_lost_after(self, seconds: float) -> None:
        self.lost_after = seconds
        for host in self:
            host.silence = self._silence()

    def _silence(self) -> float:
        return max(1.0, min(SILENCE, self.lost_after))

    def capacity(self, request: Request) -> int:
        """How many such trials fit the machines that are here and those that Slurm may yet give."""
        to_come = sum(cluster.capacity_to_come(request) for cluster in self._clusters)
        return self._run.scheduler.capacity(request) + to_come

    def hold(self, job: Job) -> None:
        """Counts one more user of a job. Machines get ready for the jobs that have any."""
        job.unfinished += 1
        if job.unfinished == 1:
            self.jobs[job.number] = job
            self._idle.pop(job.number, None)
            for host in self.hosts.values():
                host.prepare(job)
            for cluster in self._clusters:
                cluster.offer()

    def let_go(self, job: Job) -> None:
        job.unfinished -= 1
        if not job.unfinished:
            del self.jobs[job.number]
            self._idle[job.number] = time.monotonic()
            for host in self.hosts.values():
                if host.ready.get(job.number) is False:  # the next trial gets a new try
                    host.unprepare(job.number)

    def _drop_idle_jobs(self) -> None:
        for number, since in list(self._idle.items()):
            if time.monotonic() - since > _IDLE_JOB:
                del self._idle[number]
                for host in self.hosts.values():
                    host.unprepare(number)
                    host.send({"op": "undefine", "job": number})

    def lost(self, elapsed: float) -> Iterator[Host]:
        """The machines whose trials should run elsewhere, `elapsed` seconds after the last call.

        When no machine answers, the fault is probably on our side, and the time does not count.
        """
        any_up = any(host.state == "up" for host in self)
        all_failed = all(host.state == "failed" for host in self)
        for host in self.hosts.values():
            if host.state != "up":
                host.away += elapsed if any_up else 0
                if host.away >= self.lost_after or all_failed:
                    yield host

    def retire(self) -> None:
        """An emptied host stays until the next call, to be told which files it may delete."""
        self._drop_idle_jobs()
        empty = {host for host in self.hosts.values() if host.draining and not self.is_busy(host)}
        for host in empty & self._emptied:
            del self.hosts[host.name]
            self._run.tell(MachineRemoved(host.name))
            self._run.spawn(host.aclose(dismiss=True))
        self._emptied = empty
        self._clusters.tend()

    async def aclose(self) -> None:
        spawn, clusters = self._run.spawn, list(self._clusters)
        try:
            for cluster in clusters:
                cluster.wind_up()
            idle = {h: not (self._run.fault or self.is_busy(h)) for h in self.hosts.values()}
            for task in [spawn(host.aclose(dismiss=idle[host])) for host in idle]:
                await task
            for task in [spawn(cluster.aclose()) for cluster in clusters]:
                await task
        finally:
            await self._run.cancel_tasks()
            await self.connector.aclose()
