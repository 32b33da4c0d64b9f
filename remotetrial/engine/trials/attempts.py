"""Open attempts: starting them, following them through cuts, and noticing when they are over."""

from __future__ import annotations

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import RemoteError
from ...record import Journal
from ...record.rows import AttemptRow, ReserveRow, StoredPlace
from ...remote.link import Link
from ...runner import protocol
from ...runner.protocol import AttemptNews, Begun, Outcome, Slot, StopCause, Work
from ...runner.wire import WINDOW
from ...scheduler import Began, Place, Promoted, Released, SendAhead, Start
from ..machines.connection import Connection
from ..machines.host import Host
from ..reserves.book import Book
from ..reserves.terms import Treaty
from ..turns import Turns
from .launch import launch
from .moving import Mover
from .states import Attempt, Part, Phase, Refusal, Step, Trial
from .streams import Streams
from .tally import Tally


class Attempts:
    """Moves each attempt through `states.STEPS`, by what its machines say.

    `on_step` hears of an attempt's first BEGIN, and of RETURN, FIND and END. After END the attempt
    stays open until `close`. `claim` gives the trial that a machine has begun from its reserve.
    """

    def __init__(
        self,
        journal: Journal,
        turns: Turns,
        hosts: Mapping[str, Host],
        streams: Streams,
        book: Book,
        treaty: Treaty,
        mover: Mover,
        claim: Callable[[ReserveRow, Begun], Trial | None],
        fetch: Callable[[Link, Part], Awaitable[bool]],
        on_step: Callable[[Attempt, Step], None],
    ) -> None:
        self.open: dict[Attempt, None] = {}
        self._journal = journal
        self._turns = turns
        self._hosts = hosts
        self._streams = streams
        self._book = book
        self._treaty = treaty
        self._mover = mover
        self._claim = claim
        self._fetch = fetch
        self._on_step = on_step
        self._parts: defaultdict[str, dict[str, Part]] = defaultdict(dict)  # by machine and key
        self._ahead: dict[int, Attempt] = {}  # by booking
        self._owed: defaultdict[str, int] = defaultdict(int)  # bytes received and not credited
        self._strays: set[str] = set(journal.meta.strays)

    def on(self, host: Host) -> Iterator[Attempt]:
        return (part.attempt for part in tuple(self._parts[host.name].values()))

    def is_busy(self, host: Connection, *, with_fetching: bool = True) -> bool:
        depot = self._book.depots.get(host.name)
        # A reserve that we can withdraw at any time holds no machine, and no Slurm job.
        if depot and depot.rows and (depot.may_be_alone or host.is_leaving or self._turns.paused):
            return True
        parts = self._parts[host.name].values()
        has_parts = any(with_fetching or not each.is_fetching for each in parts)
        return has_parts or (host.name in self._strays and not host.is_leaving)

    def keep_strays(self) -> None:
        """Only those on the run's machines: nobody will ever visit the others."""
        self._set_strays(self._strays & self._hosts.keys())

    def note_stray(self, machine: str) -> None:
        """An attempt that was given up may run there until the next `sync`. Slurm ends its own."""
        if (host := self._hosts.get(machine)) and not host.machine.slurm:
            self._set_strays(self._strays | {machine})

    def _set_strays(self, machines: set[str]) -> None:
        if machines != self._strays:
            self._strays = machines
            self._journal.meta.strays = sorted(machines)

    # Starting

    def start(self, trial: Trial, order: Start | SendAhead, work: Work) -> None:
        ahead = isinstance(order, SendAhead)
        places = (Place(order.machine),) if isinstance(order, SendAhead) else order.places
        row = AttemptRow(trial.row.number, trial.row.attempts + 1, list(map(self._record, places)))
        attempt = self._open(trial, row, Phase.UNSENT)
        attempt.booking, attempt.reserved_mib = order.booking, trial.request.gpu_memory or 0
        self._journal.save_attempt(row)
        start = trial.group.order(attempt.key, work, trial.row)
        starts, hosts = [start], [self._hosts[place.machine] for place in places]
        if isinstance(order, SendAhead):
            self._ahead[order.booking] = attempt
            row.places[0]["ahead"] = True
        else:
            starts = [
                {
                    **start,
                    "slot": Slot(
                        gpus=p.gpus,
                        cap=p.cap,
                        since=host.in_its_time(order.since),
                        memory=attempt.reserved_mib,
                    ),
                }
                for p, host in zip(places, hosts, strict=True)
            ]
        uploader = hosts[0].uploader
        objects = trial.call.get("objects", ())
        is_simple = len(hosts) == 1 and uploader is not None and uploader.push(objects)
        is_simple = is_simple and not self._mover.must_move(trial, hosts[0].name)
        cleared = self._treaty.clear(attempt, is_sent_now=is_simple)
        if is_simple and cleared is None:
            hosts[0].send(starts[0])
            attempt.take(Step.SEND)
        else:
            self._turns.spawn(self._launch(attempt, hosts, starts, cleared))
        self._turns.log.debug("start", attempt=attempt.key, machine=hosts[0].name, ahead=ahead)

    async def _launch(
        self,
        attempt: Attempt,
        hosts: list[Host],
        starts: list[protocol.Start],
        cleared: Awaitable[bool] | None,
    ) -> None:
        if (refusal := await launch(attempt, hosts, starts, cleared, self._mover)) is None:
            attempt.take(Step.SEND)
        elif attempt in self.open:
            self._take_back(attempt, refusal)

    def _record(self, place: Place, indices: Sequence[int | str] = ()) -> StoredPlace:
        """A resumed run has no reading of the GPUs yet, and needs the machine's `indices`."""
        host = self._hosts[place.machine]
        gpus = [host.gpus.get(uuid) for uuid in place.gpus]
        return {
            "machine": place.machine,
            "uuids": list(place.gpus),
            "gpus": [
                gpu.label if gpu else name
                for gpu, name in zip(gpus, indices or place.gpus, strict=True)
            ],
            "model": ", ".join(dict.fromkeys(gpu.name for gpu in gpus if gpu)) or None,
            "cap": place.cap,
        }

    def _open(self, trial: Trial, row: AttemptRow, phase: Phase) -> Attempt:
        attempt = trial.attempt = Attempt(trial, row, Tally.of(trial.group.spec), phase)
        for place in row.places:
            attempt.parts.append(part := Part(attempt, place["machine"]))
            self._parts[part.machine][attempt.key] = part
        self.open[attempt] = None
        return attempt

    def restore(self, trial: Trial, row: AttemptRow) -> None:
        """Takes over an attempt that an earlier dispatcher left open."""
        attempt = self._open(trial, row, Phase.SENT)
        attempt.stopping = trial.row.stop
        self._streams.restore(attempt)
        if not row.places[0].get("ahead"):  # it may have begun without our hearing of it
            self._book_again(attempt)

    def _take_up(
        self, trial: Trial, number: int, host: str, keys: dict[str, Any] | None
    ) -> Attempt:
        """Opens an attempt that a machine has begun by itself."""
        row = AttemptRow(trial.row.number, number, [self._record(Place(host))], changed_keys=keys)
        attempt = self._open(trial, row, Phase.SENT)
        attempt.stopping = trial.row.stop
        return attempt

    def follow_retry(self, before: Attempt) -> bool:
        """Goes on to the attempt that the machine began after that closed one, if it did."""
        host = self._hosts.get(before.parts[0].machine)
        if not (host and before.retries):
            return False
        attempt = self._take_up(
            before.trial, before.row.number + 1, host.name, before.row.changed_keys
        )
        (found, *attempt.retries), before.retries = before.retries, []
        host.send({"op": "follow", "key": attempt.key})
        self._agree(host, attempt, found)
        return True

    def drop_retries(self, attempt: Attempt) -> None:
        """Its trial has a result, whatever they give."""
        if host := self._hosts.get(attempt.parts[0].machine):
            self._abandon(host, attempt.row.trial, attempt.row.number + 1, len(attempt.retries))

    def _abandon(self, host: Host, trial: int, first: int, count: int) -> None:
        for number in range(first, first + count):
            host.send({"op": "stop", "key": f"{trial}.{number}", "why": "abandoned"})

    def _begin(self, attempt: Attempt, at: float) -> None:
        attempt.take(Step.BEGIN)
        if not attempt.has_begun:
            attempt.row.started = at
            self._streams.begin(attempt)
            self._journal.save_attempt(attempt.row)
            self._on_step(attempt, Step.BEGIN)

    def _take_back(self, attempt: Attempt, refusal: Refusal) -> None:
        attempt.take(Step.RETURN)
        attempt.refusal = refusal
        self._journal.drop_attempt(attempt.row)
        self._forget(attempt)
        self._on_step(attempt, Step.RETURN)

    # Bookings

    def _release(self, attempt: Attempt) -> None:
        if attempt.booking is not None:
            self._ahead.pop(attempt.booking, None)
            self._turns.tell(Released(attempt.booking))
            attempt.booking = None

    def _book_again(self, attempt: Attempt) -> None:
        self._release(attempt)
        trial = attempt.trial
        scheduler = self._turns.scheduler
        attempt.booking = scheduler.adopt(trial.group.number, trial.request, attempt.places)

    def recall(self, booking: int) -> None:
        if attempt := self._ahead.get(booking):
            self._hosts[attempt.parts[0].machine].send({"op": "recall", "key": attempt.key})

    # Stopping and closing

    def stop(self, attempt: Attempt, why: StopCause) -> None:
        attempt.stopping = attempt.stopping or why
        for part in attempt.parts:
            if part.outcome is None and (host := self._hosts.get(part.machine)):
                host.send({"op": "stop", "key": attempt.key, "why": attempt.stopping})

    def pause(self, attempt: Attempt) -> None:
        """Its trial will queue again."""
        if not (attempt.stopping or attempt.is_over):
            self.stop(attempt, "paused")

    def lose(self, attempt: Attempt) -> None:
        """Frees its slot, and keeps it open in case its machine comes back."""
        attempt.take(Step.LOSE)
        self._release(attempt)

    def give_up(self, attempt: Attempt, machine: str, why: str = "") -> None:
        """Stops waiting for one part. If it still runs, the next `sync` ends it."""
        if part := self._parts[machine].pop(attempt.key, None):
            if part.outcome is None:
                lost = Outcome(code=None, ended=time.time(), sizes={}, lost=True, why=why)
                self._ended(part, lost)
            elif not part.complete:
                attempt.note = f"{machine} was lost before all its logs and artifacts were here"
            self._completed(part)

    def close(self, attempt: Attempt, outcome: str) -> None:
        attempt.take(Step.CLOSE)
        attempt.row.outcome, attempt.trial.last = outcome, attempt.row
        attempt.row.ended = attempt.row.ended or time.time()
        self._journal.save_attempt(attempt.row)
        self._forget(attempt)

    def _forget(self, attempt: Attempt) -> None:
        self._release(attempt)
        del self.open[attempt]
        attempt.trial.attempt = None
        for part in attempt.parts:
            self._parts[part.machine].pop(attempt.key, None)

    # Listening to machines

    def connected(self, host: Host, link: Link) -> None:
        known = [attempt for attempt in self.on(host) if attempt.phase is not Phase.UNSENT]
        self._owed[host.name] = 0
        reserved = self._book.relinked(host.name)
        for attempt in known:
            if attempt.phase is Phase.OVERDUE:
                attempt.take(Step.FIND)
                self._book_again(attempt)
                self._on_step(attempt, Step.FIND)

        def compare(found: dict[str, Begun] | RemoteError) -> None:
            if isinstance(found, RemoteError):
                raise found
            for attempt in known:
                if attempt in self.open and attempt.key in self._parts[host.name]:
                    attempt.retries = _retries(found, attempt.row.trial, attempt.row.number)
                    self._agree(host, attempt, found.get(attempt.key))
            unsent = {each.key: each for each in self.open if each.phase is Phase.UNSENT}
            for row in (row for row in reserved if row.key in found):
                if row.key in unsent:  # it was waiting to leave that reserve
                    self._take_back(unsent[row.key], Refusal())
                retries, keys = _retries(found, row.number, row.attempt), row.changed_keys
                if trial := self._claim(row, found[row.key]):
                    attempt = self._take_up(trial, row.attempt, host.name, keys)
                    attempt.retries = retries
                    self._agree(host, attempt, found[row.key])
                else:
                    self._abandon(host, row.number, row.attempt, 1 + len(retries))
            self._set_strays(self._strays - {host.name})
            host.agreed()
            self._treaty.on_change()

        offsets = {attempt.key: self._streams.offsets(attempt) for attempt in known}
        keys = [row.key for row in reserved]
        link.ask({"op": "sync", "attempts": offsets, "reserved": keys}, dict[str, Begun], compare)

    def _agree(self, host: Host, attempt: Attempt, found: Begun | None) -> None:
        if found is None:
            if attempt.has_begun or len(attempt.parts) > 1:
                self.give_up(attempt, host.name)
            else:
                self._take_back(attempt, Refusal())
            return
        if not attempt.has_begun:
            attempt.by_itself = found.get("by_itself", False)
            attempt.guess = json.loads(found["params"]) if "params" in found else None
            machine_chose_slot = attempt.by_itself or attempt.row.places[0].get("ahead")
            if machine_chose_slot:
                place = Place(host.name, tuple(found.get("gpus", ())), found.get("cap"))
                attempt.row.places = [self._record(place, found.get("indices", ()))]
        if attempt.retries or not attempt.has_begun:
            self._book_again(attempt)
        self._begin(attempt, found.get("at", time.time()) + host.clock)
        if attempt.stopping:
            self.stop(attempt, attempt.stopping)
        if attempt.answer is not None:
            self.answer(attempt, attempt.answer)

    def heard(self, host: Host, message: AttemptNews, blob: bytes) -> None:
        if message["op"] == "data":
            self._credit(host, len(blob))
        part = self._parts[host.name].get(message["key"])
        if part is None:
            return
        attempt = part.attempt
        if message["op"] == "ended":
            self._ended(part, _in_our_time(message["outcome"], host.clock))
            if successor := self._parts[host.name].get(message["next"] or ""):
                self._promote(successor.attempt, attempt, message["outcome"]["ended"])
            if message["shipped"]:
                self._shipped(host, part)
        elif message["op"] == "began":
            self._begin(attempt, message["at"] + host.clock)
            if attempt.booking is not None:
                self._turns.tell(Began(attempt.booking))
        elif message["op"] == "data":
            self._streams.write(attempt, message["stream"], blob)
        elif message["op"] == "shipped":
            self._shipped(host, part)
        elif len(attempt.parts) > 1:  # returned, while the other ranks are starting
            self.give_up(attempt, host.name)
        else:
            trouble, lacks = message.get("trouble"), message.get("lacks_files", False)
            self._take_back(attempt, Refusal(host.name, trouble, lacks_files=lacks))

    def _credit(self, host: Host, count: int) -> None:
        self._owed[host.name] += count
        if self._owed[host.name] >= WINDOW // 4:
            host.send({"op": "credit", "bytes": self._owed.pop(host.name)})

    def answer(self, attempt: Attempt, data: bytes) -> None:
        """Replies to what a function asked. After a cut the reply is sent again."""
        attempt.answer = data
        if host := self._hosts.get(attempt.parts[0].machine):
            host.send({"op": "answer", "key": attempt.key}, data)

    def _promote(self, attempt: Attempt, before: Attempt, at: float) -> None:
        if attempt.booking is not None and attempt.booking in self._ahead:
            del self._ahead[attempt.booking]
            self._turns.tell(Promoted(attempt.booking, before.places[0]))
        attempt.row.places = before.row.places
        self._begin(attempt, at)

    def _ended(self, part: Part, outcome: Outcome) -> None:
        attempt = part.attempt
        if part.outcome is not None:
            return
        part.outcome = outcome
        if all(each.outcome for each in attempt.parts):
            attempt.row.ended, attempt.heard_late = outcome["ended"], time.time() - outcome["ended"]
            if not attempt.retries:
                self._release(attempt)
        elif outcome["code"] != 0 or "stopped" in outcome:
            self.stop(attempt, "another rank")

    def _shipped(self, host: Host, part: Part) -> None:
        assert part.outcome is not None
        if unwritten := part.outcome.pop("unwritten", None):
            self._streams.write_unwritten(part.attempt, part.outcome["sizes"], unwritten.encode())
        if part.complete:
            return
        runs_again = part.outcome.get("stopped") in ("interrupted", "paused")
        has_work = part.attempt.trial.group.spec.trial.artifacts or part.attempt.row.changed_keys
        if has_work and host.link and not runs_again:
            part.is_fetching = True
            self._journal.save_attempt(part.attempt.row)  # with its end, for `stop`
            self._turns.spawn(self._collect(host.link, part))
        else:
            self._completed(part)

    async def _collect(self, link: Link, part: Part) -> None:
        # The journal must have its reports, in case they are read again.
        if self._turns.commit() and await self._fetch(link, part):
            self._completed(part)

    def _completed(self, part: Part) -> None:
        attempt, outcome = part.attempt, part.outcome
        if outcome and not part.complete and self._streams.lacks_value(attempt, outcome):
            why = f"its result on {part.machine} was lost"
            outcome.update({"code": None, "lost": True, "why": why})
        elif outcome and not part.complete and self._streams.lacks_logs(attempt, outcome):
            attempt.note = attempt.note or f"part of its log was removed from {part.machine}"
        elif outcome and (error := outcome.get("write_error")):
            attempt.note = attempt.note or f"part of its log may be lost on {part.machine}: {error}"
        part.complete = True
        if not attempt.is_over and all(each.complete for each in attempt.parts):
            attempt.take(Step.END)
            self._streams.end(attempt)
            attempt.row.started = attempt.outcomes[0].get("started", attempt.row.started)
            self._on_step(attempt, Step.END)


def _retries(found: Mapping[str, Begun], trial: int, attempt: int) -> list[Begun]:
    keys = (f"{trial}.{number}" for number in itertools.count(attempt + 1))
    return [found[key] for key in itertools.takewhile(found.__contains__, keys)]


def _in_our_time(outcome: Outcome, clock: float) -> Outcome:
    for name in ("started", "ended", "failed_at"):
        if name in outcome:
            outcome[name] += clock
    return outcome
