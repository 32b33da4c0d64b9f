"""The run's machines: which there are, which are on their way out, and which count as lost."""

from __future__ import annotations

import functools
import itertools
import os
import posixpath
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ...config import dump_machines, read_machines
from ...model.machine import DEFAULT_WORK_DIR, Machine
from ...record import Meta
from ...remote.attach import attach, runner_call
from ...remote.link import SILENCE, Link
from ...runner.protocol import Attach, Hello
from ...scheduler import MachineRemoved, MachineSet, Request
from ...transport import Connector, refuse_local
from ..events import Events
from ..groups import Group
from ..provisioning import Provisioner
from ..slurm.allocation import NodeHost
from ..slurm.clusters import Clusters
from ..turns import Turns
from .connection import Connect, Connection
from .exclusions import Cause
from .host import AttemptBooks, Host

_ENVIRONMENT_KEYS = ("env", "setup", "path", "cwd")
_IDLE_GROUP = 10.0  # after this long with no trial, machines let go of a group

_Host = TypeVar("_Host", bound=Host)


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
    """Keeps `hosts` and `groups`, which others read. A Slurm login node is no host."""

    def __init__(
        self,
        hosts: dict[str, Host],
        groups: dict[int, Group],
        meta: Meta,
        turns: Turns,
        events: Events,
        connector: Connector,
        provisioner: Provisioner,
        attempts: AttemptBooks,
    ) -> None:
        self.hosts = hosts
        self.groups = groups  # those with unfinished trials
        self.lost_after = 600.0
        self.is_busy = attempts.is_busy
        self._meta = meta
        self._turns = turns
        self._events = events
        self._connector = connector
        self._provisioner = provisioner
        self._attempts = attempts
        self._clusters = Clusters(self, meta, turns, events, connector)
        self._idle: dict[int, float] = {}  # since when, by group
        self._emptied: set[Host] = set()
        self._first_names: dict[tuple[str, str], str] = {}  # by what their runners see
        self._generation = meta.generation = meta.generation + 1
        if self._generation > 1:
            meta.lineage = [*meta.lineage, os.urandom(4).hex()]
        self._lineage = [meta.id, *meta.lineage]
        self._connections = itertools.count()
        self._known = meta.known_machines

    def __iter__(self) -> Iterator[Connection]:
        """Every connection, those to login nodes included."""
        logins = (cluster.login for cluster in self._clusters)
        return itertools.chain(logins, self.hosts.values())

    def set_machines(self, machines: Sequence[Machine]) -> None:
        """New machines join. The ones left out finish their trials, and then leave."""
        refuse_local(machines)
        for machine in machines:
            self._provisioner.secrets.resolve(machine.env)
            if machine.slurm:
                self._clusters.check(machine)
        wanted, dumped = named(machines, self._known), dump_machines(machines)
        self._known.update(zip(wanted, dumped, strict=True))
        self._meta.machines, self._meta.known_machines = dumped, self._known
        for name, machine in wanted.items():
            if machine.slurm:
                self._clusters.set(name, machine)
            elif (host := self.hosts.get(name)) and not host.has_failed:
                self._update(host, machine)
            else:
                if host:
                    self._turns.spawn(host.aclose(dismiss=False))
                self.add(name, machine)
        for name, host in self.hosts.items():
            if (name not in wanted or wanted[name].slurm) and not isinstance(host, NodeHost):
                host.drain()
        self._clusters.drain_unlisted(wanted)
        self.set_lost_after(self.lost_after)  # for the new login nodes

    def call(self, place: str, machine: Machine) -> Attach:
        """For a new connection, which a runner prefers to all earlier ones."""
        epoch = self._generation, next(self._connections)
        return runner_call(self._meta.id, place, machine, epoch, self._lineage)

    def add(self, name: str, machine: Machine) -> Host:
        transport = self._connector.transport(machine)

        async def connect() -> Link:
            nonlocal machine, transport
            await transport.aclose()  # a connection that fell silent may still look open
            if host.machine != machine:
                machine, transport = host.machine, self._connector.transport(host.machine)
            link = await attach(transport, machine, self.call(name, machine))
            self._notice_alias(name, link.hello)
            return link

        host = self._enrol(Host, name, machine, connect)
        return host

    def expect(self, name: str) -> None:
        """An earlier dispatcher left trials there. If it is no longer listed, it finishes them."""
        if name not in self.hosts:
            self.add(name, read_machines([self._known[name]])[0]).drain()
        self.hosts[name].expect()

    def has_own_disk(self, name: str) -> bool:
        """False for the nodes of Slurm jobs, which share `work_dir`."""
        return "slurm" not in self._known.get(name, {})

    def add_node(self, name: str, login: Machine, connect: Connect) -> NodeHost:
        """Its files are in the login node's `work_dir`, which is where `fetch` and `gc` go."""
        [self._known[name]] = dump_machines([login])
        self._meta.known_machines = self._known
        return self._enrol(NodeHost, name, login, connect)

    def _enrol(self, kind: type[_Host], name: str, machine: Machine, connect: Connect) -> _Host:
        if name in self.hosts:
            self.hosts[name].exclusions.clear()
        shared = self._turns, self._events, self._provisioner, self._attempts, self.groups
        host = self.hosts[name] = kind(name, machine, connect, *shared)
        host.tolerate(self._silence())
        host.on_disk = functools.partial(self._note_disk, name)
        self._turns.tell(MachineSet(name, machine))
        return host

    def _note_disk(self, name: str, disk: str) -> None:
        self._meta.disks = {**self._meta.disks, name: disk}

    def _notice_alias(self, name: str, hello: Hello) -> None:
        mark = hello["network"], posixpath.dirname(hello["sockets"])
        if (first := self._first_names.setdefault(mark, name)) != name:
            self._events.notice(
                f"{first} and {name} are the same machine. The cap on each GPU holds across "
                "both, but `slots` and `cpus` count for each name."
            )

    def _update(self, host: Host, machine: Machine) -> None:
        old, host.machine = host.machine, machine
        self._turns.tell(MachineSet(host.name, machine))
        if any(getattr(old, key) != getattr(machine, key) for key in _ENVIRONMENT_KEYS):
            for number in list(host.ready):
                host.unprepare(number)
        host.exclusions.lift(Cause.LEAVING)
        for group in self.groups.values():
            host.prepare(group)

    def set_lost_after(self, seconds: float) -> None:
        self.lost_after = seconds
        for host in self:
            host.tolerate(self._silence())

    def _silence(self) -> float:
        return max(1.0, min(SILENCE, self.lost_after))

    def capacity(self, request: Request) -> int:
        """How many such trials fit the machines that are here and those that Slurm may yet give."""
        to_come = sum(cluster.capacity_to_come(request) for cluster in self._clusters)
        return self._turns.scheduler.capacity(request) + to_come

    def hold(self, group: Group) -> None:
        """Counts one more trial or search. Machines get ready for the groups that have any."""
        group.unfinished += 1
        if group.unfinished == 1:
            self.groups[group.number] = group
            self._idle.pop(group.number, None)
            group.supplies = None
            for host in self.hosts.values():
                if group.spec.environment.data:  # which may have changed meanwhile
                    host.unprepare(group.number)
                host.prepare(group)
            for cluster in self._clusters:
                cluster.offer()

    def let_go(self, group: Group) -> None:
        group.unfinished -= 1
        if not group.unfinished:
            del self.groups[group.number]
            self._idle[group.number] = time.monotonic()
            for host in self.hosts.values():
                if host.ready.get(group.number) is False:  # the next trial gets a new try
                    host.unprepare(group.number)

    def _drop_idle_groups(self) -> None:
        for number, since in list(self._idle.items()):
            if time.monotonic() - since > _IDLE_GROUP:
                del self._idle[number]
                for host in self.hosts.values():
                    host.unprepare(number)
                    if not host.is_outdated:
                        host.send({"op": "undefine", "group": number})

    def lost(self, elapsed: float) -> Iterator[Host]:
        """The machines whose trials should run elsewhere, `elapsed` seconds after the last call.

        When no machine answers, the fault is probably on our side, and the time does not count.
        """
        any_up = any(host.is_up for host in self)
        all_failed = all(host.has_failed for host in self)
        for host in self.hosts.values():
            if not host.is_up:
                host.away += elapsed if any_up else 0
                if host.away >= self.lost_after or all_failed:
                    yield host

    def retire(self) -> None:
        """An emptied host stays until the next call, to be told which files it may delete."""
        self._drop_idle_groups()
        empty = {h for h in self.hosts.values() if h.is_leaving and not self.is_busy(h)}
        for host in empty & self._emptied:
            del self.hosts[host.name]
            self._turns.tell(MachineRemoved(host.name))
            host.exclusions.clear()
            self._turns.spawn(host.aclose(dismiss=True))
        self._emptied = empty
        self._clusters.tend()

    async def aclose(self) -> None:
        spawn, clusters = self._turns.spawn, list(self._clusters)
        try:
            for cluster in clusters:
                cluster.wind_up()
            idle = {h: not (self._turns.fault or self.is_busy(h)) for h in self.hosts.values()}
            for task in [spawn(host.aclose(dismiss=idle[host])) for host in idle]:
                await task
            for task in [spawn(cluster.aclose()) for cluster in clusters]:
                await task
        finally:
            await self._turns.cancel_tasks()
            await self._connector.aclose()
