"""Which Slurm clusters a run uses, and the record of their jobs that a resumed run takes over."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...config import dump_machines, read_machines
from ...errors import ConfigError
from ...model.machine import Machine
from ...record import Meta
from ...transport import Connector
from ..events import Events
from ..turns import Turns
from .cluster import Cluster, Owner
from .sizes import overruled_options, settings, unworkable_options


class Clusters:
    def __init__(
        self, fleet: Owner, meta: Meta, turns: Turns, events: Events, connector: Connector
    ) -> None:
        self._fleet = fleet
        self._meta = meta
        self._turns = turns
        self._events = events
        self._connector = connector
        self._by_name: dict[str, Cluster] = {}
        self._left_over = meta.slurm_jobs

    def __iter__(self) -> Iterator[Cluster]:
        return iter(self._by_name.values())

    def check(self, machine: Machine) -> None:
        given = settings(machine).options
        if bad := unworkable_options(given):
            raise ConfigError(
                f"{machine.name}: remotetrial submits single jobs with a script of its own, so "
                f"`{bad[0]}` cannot work. Remove it from `options`."
            )
        for option in overruled_options(given):
            self._events.notice(
                f"{machine.name}: `{option}` in `options` has no effect, as remotetrial sets that."
            )

    def set(self, name: str, machine: Machine) -> None:
        stored = self._left_over.pop(name, [])
        if old := self._by_name.get(name):
            if not old.login.has_failed:
                old.update(machine)
                return
            stored = old.abandon()
        transport = self._connector.transport(machine)
        self._by_name[name] = Cluster(
            name, machine, transport, stored, self._fleet, self._turns, self._events, self._save
        )

    def drain_unlisted(self, listed: Mapping[str, Machine]) -> None:
        """That includes the clusters on which an earlier dispatcher left jobs."""
        for name in list(self._left_over):
            self.set(name, read_machines([self._left_over[name][0]["login"]])[0])
        for name, cluster in self._by_name.items():
            is_plain_now = name in listed and not listed[name].slurm
            if is_plain_now or name not in listed:
                cluster.drain()
            cluster.login.name = f"{name} (Slurm)" if is_plain_now else name

    def tend(self) -> None:
        for name, cluster in list(self._by_name.items()):
            cluster.tend()
            if cluster.login.is_leaving and not cluster.allocations:
                del self._by_name[name]
                self._turns.spawn(cluster.aclose())

    def _save(self) -> None:
        held = {}
        for name, cluster in self._by_name.items():
            if cluster.allocations:
                [login] = dump_machines([cluster.login.machine])
                held[name] = [{**each.to_json(), "login": login} for each in cluster.allocations]
        self._meta.slurm_jobs = held
        self._turns.wake()
