"""Builds the components of a live run, and passes news between them."""

from __future__ import annotations

import time
from typing import assert_never

from ..code.objects import Objects
from ..errors import ConfigError, MachineError
from ..model.machine import Machine
from ..record import Record
from ..record.rows import ReserveRow
from ..runner.protocol import Begun
from ..scheduler import Claim, Order, Recall, Refuse, SendAhead, Start, Watch
from ..transport import Connector, Prompt
from .advice import Advice
from .events import Events
from .groups import Group, GroupSpec
from .machines.fleet import Fleet
from .machines.giving import Releases, Yielding
from .machines.health import Health
from .machines.host import Host
from .provenance import Provenance
from .provisioning import Provisioner
from .reserves.book import Book
from .reserves.reserves import Reserves
from .reserves.terms import Treaty
from .search import RunningSearch
from .secrets import Secrets
from .status import StatusBoard
from .trials.attempts import Attempts
from .trials.cleanup import Cleanup
from .trials.fetching import Fetcher
from .trials.moving import Mover
from .trials.pacing import Pacing
from .trials.queue import Trials
from .trials.revaluing import Revaluer
from .trials.settling import Settler
from .trials.states import Attempt, Step, Trial
from .trials.streams import Streams
from .turns import Turns


class LiveRun:
    """What lies behind `Engine`. No component gets this object, only the others that it needs."""

    def __init__(self, record: Record, prompt: Prompt | None) -> None:
        self.record = record
        self.groups: dict[int, Group] = {}
        self.searches: dict[int, RunningSearch] = {}
        self.is_stopping = False  # so a trial that a machine begins by itself is stopped too
        self.has_news = record.meta.state != "finished"  # its end is worth a call of `on_end`
        journal, meta = record.journal, record.meta
        hosts = self.hosts = dict[str, Host]()
        turns = self.turns = Turns(journal, self._turn)
        events = self.events = Events(turns)
        secrets = self.secrets = Secrets()
        connector = Connector(events.notice, prompt)
        provisioner = Provisioner(
            record.id, Objects(record.folder.objects), secrets, meta, events.notice
        )
        streams, fetch = Streams(record, turns, events), Fetcher(record, events, secrets).fetch
        live_groups = dict[int, Group]()
        book = self.book = Book(record, turns, hosts)
        treaty = Treaty(book, turns, hosts, live_groups)
        mover = self.mover = Mover(record, turns, events, hosts, connector)
        attempts = self.attempts = Attempts(
            journal, turns, hosts, streams, book, treaty, mover, self._claim, fetch, self._on_step
        )
        fleet = self.fleet = Fleet(
            hosts, live_groups, meta, turns, events, connector, provisioner, attempts
        )
        trials = self.trials = Trials(
            record, turns, events, fleet, attempts, book, mover, self._on_result
        )
        self.releases = Releases(meta, hosts, attempts)
        self._yielding = Yielding(hosts, attempts, events)
        health = self.health = Health(hosts, attempts.open, events)
        cleanup = self.cleanup = Cleanup(journal, turns, hosts, streams)
        advice = self._advice = Advice(record.folder, turns, events, hosts)
        self.settler = Settler(record, turns, events, trials, attempts, health, cleanup, advice)
        pacing = self._pacing = Pacing(hosts, turns.tell)
        self.reserves = Reserves(
            meta, book, treaty, turns, events, fleet, attempts, trials, pacing, self.searches
        )
        self.board = StatusBoard(
            meta, turns, events, fleet, trials, book, self.searches, attempts.open
        )
        self.provenance = Provenance(record, turns, hosts, self._hidden)
        self.revaluer = Revaluer(record, events, secrets, connector, advice, book)

    def add_group(self, number: int, spec: GroupSpec) -> Group:
        self.secrets.resolve(spec.trial.env)
        group = self.groups[number] = Group(number, spec)
        self.record.journal.save_group(number, spec.to_json())
        self.provenance.on_group(spec)
        return group

    def _hidden(self) -> set[str]:
        logins = (text for each in self.fleet for text in _login_secrets(each.machine))
        return self.secrets.hidden.union(logins)

    def begin_search(self, group: Group, restored: list[Trial]) -> None:
        needs = self.turns, self.events, self.trials, self.fleet, self._pacing, self._advice
        search = self.searches[group.number] = RunningSearch(
            group, self.record, *needs, self.book, self.mover
        )
        self.fleet.set_lost_after(search.settings.lost_after)
        search.begin(restored)

    def each_second(self) -> None:
        self.record.check()
        self.trials.end_long_waits()
        for host in list(self.fleet.lost(1.0)):
            self.trials.machine_lost(host)
            self.reserves.machine_lost(host)
        self.fleet.retire()
        self._yielding.each_second()
        for search in self.searches.values():
            if not search.done.is_set():
                search.each_second()
        self.reserves.each_second()
        self.board.publish()

    # News between the components

    def _turn(self) -> None:
        self.reserves.each_turn()
        self.releases.review()
        for order in self.turns.scheduler.decide(time.time()):
            self._carry_out(order)
        self.health.review()
        self.settler.carry_out_rulings()

    def _carry_out(self, order: Order) -> None:
        match order:
            case Start() | SendAhead():
                if order.demand < 0:
                    self.searches[-order.demand].serve(order)
                else:
                    self.trials.start(self.trials.unfinished[order.demand], order)
            case Recall(booking):
                self.attempts.recall(booking)
                for search in self.searches.values():
                    search.recall(booking)
            case Claim(machine, gpus, since, needs):
                host = self.hosts[machine]
                host.send(
                    {"op": "claim", "gpus": gpus, "since": host.in_its_time(since), "needs": needs}
                )
            case Watch(machine, waiting):
                self.hosts[machine].send({"op": "watch", "waiting": waiting})
            case Refuse():
                trial = self.trials.unfinished.get(order.demand)
                if refused := self.searches.get(trial.group.number if trial else -order.demand):
                    refused.fail((ConfigError if order.too_large else MachineError)(order.reason))
                elif trial:
                    self.trials.finish(trial, "failed", order.reason)
            case _:
                assert_never(order)

    def _on_step(self, attempt: Attempt, step: Step) -> None:
        try:
            match step:
                case Step.BEGIN:
                    if attempt.by_itself:
                        self.reserves.homecoming.note_start(attempt)
                        if self.is_stopping:
                            attempt.stopping = attempt.stopping or "interrupted"
                    self.trials.began(attempt)
                    self._advice.on_begin(attempt)
                    self.provenance.on_begin(attempt)
                    self.board.usage.on_begin(attempt.parts[0].machine)
                case Step.RETURN:
                    self.trials.returned(attempt)
                case Step.FIND:
                    self.trials.unqueue(attempt.trial)
                case Step.END:
                    self._learn_size(attempt)
                    self._advice.on_end(attempt)
                    self._pacing.note(attempt)
                    self.reserves.homecoming.note_end(attempt)
                    self.settler.over(attempt)
        except Exception as error:  # our own fault, which a new link to the machine would not mend
            self.turns.crash(error)

    def _learn_size(self, attempt: Attempt) -> None:
        group = attempt.trial.group
        if packer := group.packer:
            packer.see(attempt, self.hosts.get(attempt.parts[0].machine))
            has_changed, group.request = group.request != packer.request, packer.request
            self.trials.repack(group, has_changed=has_changed)
            if has_changed:
                self.events.notice(packer.lesson(), ("packing", group.number, packer.count))
                if search := self.searches.get(group.number):
                    search.ask_again()

    def _claim(self, row: ReserveRow, begun: Begun) -> Trial | None:
        return self.reserves.homecoming.claim(row, begun)

    def _on_result(self, trial: Trial) -> None:
        self.has_news = True
        if search := self.searches.get(trial.group.number):
            search.ended(trial)


def _login_secrets(machine: Machine) -> list[str]:
    return [text for text in (machine.password, machine.passphrase) if text]
