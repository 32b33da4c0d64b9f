"""Open attempts: starting them, following them through cuts, and noticing when they are over."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from ..errors import MachineError, UnreachableError
from ..hosts.download import download, remove_drafts
from ..hosts.link import Link, Message
from ..record.journal import writing
from ..record.rows import AttemptRow
from ..runner.shipping import WINDOW
from ..scheduler import Began, Place, Promoted, Released, SendAhead, Start
from .host import Host
from .launch import launch
from .rereading import reread
from .run import Run
from .streams import Streams
from .tally import Tally
from .trial import Attempt, Part, Trial


class Judge(Protocol):
    """Decides what an attempt's fate means for its trial."""

    def began(self, attempt: Attempt) -> None: ...

    def returned(self, attempt: Attempt, refusal: Message) -> None:
        """It never began, and is closed."""

    def over(self, attempt: Attempt) -> None:
        """Each part has an outcome. The attempt stays open until `Attempts.close`."""

    def found_again(self, attempt: Attempt) -> None:
        """Its machine is back before the trial started elsewhere."""


class Attempts:
    def __init__(self, run: Run, judge: Judge) -> None:
        self.hosts: dict[str, Host] = {}
        self.streams = Streams(run)
        self.open: dict[Attempt, None] = {}
        self._run = run
        self._judge = judge
        self._parts: defaultdict[str, dict[str, Part]] = defaultdict(dict)  # by machine and key
        self._ahead: dict[int, Attempt] = {}  # by booking
        self._owed: defaultdict[str, int] = defaultdict(int)  # bytes received and not credited
        self._strays: set[str] = set(run.reader.meta("strays") or ())

    def on(self, host: Host) -> Iterator[Attempt]:
        return (part.attempt for part in tuple(self._parts[host.name].values()))

    def is_busy(self, host: Host) -> bool:
        return bool(self._parts[host.name]) or (host.name in self._strays and not host.draining)

    def keep_strays(self) -> None:
        """Only those on the run's machines: nobody will ever visit the others."""
        self._set_strays(self._strays & self.hosts.keys())

    def note_stray(self, machine: str) -> None:
        """An attempt that was given up may run there until the next `sync`, or its job's end."""
        if (host := self.hosts.get(machine)) and not host.machine.slurm:
            self._set_strays(self._strays | {machine})

    def _set_strays(self, machines: set[str]) -> None:
        if machines != self._strays:
            self._strays = machines
            self._run.journal.set_meta("strays", sorted(machines))

    # Starting

    def start(self, trial: Trial, order: Start | SendAhead, what: Message) -> None:
        ahead = isinstance(order, SendAhead)
        places = (Place(order.machine),) if isinstance(order, SendAhead) else order.places
        row = AttemptRow(trial.row.number, trial.row.attempts + 1, list(map(self._record, places)))
        attempt = self._open(trial, row)
        attempt.booking = order.booking
        self._run.journal.save_attempt(row)
        what.update(
            key=attempt.key,
            lane=f"{trial.job.number}{'!' * trial.row.alone}",
            signal=os.urandom(12).hex(),
        )
        if isinstance(order, SendAhead):
            self._ahead[order.booking] = attempt
            row.places[0]["ahead"] = True
            orders = [what]
        else:
            orders = [{**what, "gpus": p.gpus, "cap": p.cap, "since": order.since} for p in places]
        hosts = [self.hosts[place.machine] for place in places]
        uploader = hosts[0].uploader
        if len(hosts) == 1 and uploader and uploader.push(trial.call.get("objects", ())):
            hosts[0].send({"op": "start", **orders[0]})
        else:
            attempt.unsent = True
            self._run.spawn(self._launch(attempt, hosts, orders))
        self._run.log.debug("start", attempt=attempt.key, machine=hosts[0].name, ahead=ahead)

    async def _launch(self, attempt: Attempt, hosts: list[Host], orders: list[Message]) -> None:
        refusal = await launch(attempt, hosts, orders)
        attempt.unsent = False
        if refusal is not None and attempt in self.open:
            self._take_back(attempt, refusal)

    def _record(self, place: Place, indices: Sequence[int | str] = ()) -> Message:
        """A resumed run has no reading of the GPUs yet, and needs the machine's `indices`."""
        host = self.hosts[place.machine]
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

    def _open(self, trial: Trial, row: AttemptRow) -> Attempt:
        attempt = trial.attempt = Attempt(trial, row, Tally.of(trial.job.spec))
        for place in row.places:
            attempt.parts.append(part := Part(attempt, place["machine"]))
            self._parts[part.machine][attempt.key] = part
        self.open[attempt] = None
        return attempt

    def restore(self, trial: Trial, row: AttemptRow) -> None:
        """Takes over an attempt that an earlier dispatcher left open."""
        attempt = self._open(trial, row)
        attempt.stopping = trial.row.stop
        self.streams.restore(attempt)
        if trial.job.spec.trial.artifacts:
            remove_drafts(self._run.folder.trial(row.trial) / "artifacts")
        if not row.places[0].get("ahead"):  # it may have begun without our hearing of it
            self._book_again(attempt)

    def _begin(self, attempt: Attempt, at: float) -> None:
        if not attempt.has_begun:
            attempt.row.started = at
            self.streams.begin(attempt)
            self._run.journal.save_attempt(attempt.row)
            self._judge.began(attempt)

    def _take_back(self, attempt: Attempt, refusal: Message) -> None:
        self._run.journal.drop_attempt(attempt.row)
        self._forget(attempt)
        self._judge.returned(attempt, refusal)

    # Bookings

    def release(self, attempt: Attempt) -> None:
        if attempt.booking is not None:
            self._ahead.pop(attempt.booking, None)
            self._run.tell(Released(attempt.booking))
            attempt.booking = None

    def _book_again(self, attempt: Attempt) -> None:
        self.release(attempt)
        trial = attempt.trial
        attempt.booking = self._run.scheduler.adopt(trial.job.number, trial.request, attempt.places)

    def recall(self, booking: int) -> None:
        if attempt := self._ahead.get(booking):
            self.hosts[attempt.parts[0].machine].send({"op": "recall", "key": attempt.key})

    # Stopping and closing

    def stop(self, attempt: Attempt, why: str) -> None:
        attempt.stopping = attempt.stopping or why
        for part in attempt.parts:
            if part.outcome is None and (host := self.hosts.get(part.machine)):
                host.send({"op": "stop", "key": attempt.key, "why": attempt.stopping})

    def give_up(self, attempt: Attempt, machine: str, outcome: Message) -> None:
        """Stops waiting for one part. If it still runs, the next `sync` ends it."""
        if part := self._parts[machine].pop(attempt.key, None):
            if part.outcome is None:
                self._ended(part, {"code": None, "ended": time.time(), **outcome})
            elif not part.complete:
                attempt.note = f"{machine} was lost before all its logs and artifacts were here"
            self._completed(part)

    def close(self, attempt: Attempt, outcome: str) -> None:
        attempt.row.outcome = outcome
        attempt.row.ended = attempt.row.ended or time.time()
        self._run.journal.save_attempt(attempt.row)
        self._forget(attempt)

    def _forget(self, attempt: Attempt) -> None:
        self.release(attempt)
        del self.open[attempt]
        attempt.trial.attempt = None
        for part in attempt.parts:
            self._parts[part.machine].pop(attempt.key, None)

    # Listening to machines

    def connected(self, host: Host, link: Link) -> None:
        known = [attempt for attempt in self.on(host) if not attempt.unsent]
        self._owed[host.name] = 0
        for attempt in known:
            if attempt.overdue:
                attempt.overdue = False
                self._book_again(attempt)
                self._judge.found_again(attempt)

        def compare(reply: Message, _: bytes) -> None:
            if reply["error"]:
                raise MachineError(reply["error"])
            for attempt in known:
                if attempt in self.open and (part := self._parts[host.name].get(attempt.key)):
                    self._agree(host, part, reply["value"].get(attempt.key))
            self._set_strays(self._strays - {host.name})
            host.agreed()

        offsets = {attempt.key: self.streams.offsets(attempt) for attempt in known}
        link.ask({"op": "sync", "attempts": offsets}, compare)

    def _agree(self, host: Host, part: Part, found: Message | None) -> None:
        attempt = part.attempt
        if found is None:
            if attempt.has_begun or len(attempt.parts) > 1:
                self.give_up(attempt, host.name, {"lost": True})
            else:
                self._take_back(attempt, {})
            return
        if not attempt.has_begun:
            if attempt.row.places[0].get("ahead"):  # and it took over a slot
                place = Place(host.name, tuple(found.get("gpus", ())), found.get("cap"))
                attempt.row.places = [self._record(place, found.get("indices", ()))]
            self._book_again(attempt)
            self._begin(attempt, found.get("at", time.time()) + host.clock)
        if attempt.stopping:
            self.stop(attempt, attempt.stopping)
        if attempt.answer is not None:
            self.answer(attempt, attempt.answer)

    def heard(self, host: Host, message: Message, blob: bytes) -> None:
        op = message["op"]
        if op == "data":
            self._credit(host, len(blob))
        part = self._parts[host.name].get(message["key"])
        if part is None:
            return
        attempt = part.attempt
        if op == "ended":
            self._ended(part, self._in_our_time(message["outcome"], host))
            if successor := self._parts[host.name].get(message["next"]):
                self._promote(successor.attempt, attempt, message["outcome"]["ended"])
            if message["shipped"]:
                self._shipped(host, part)
        elif op == "began":
            if attempt.booking is not None:
                self._run.tell(Began(attempt.booking))
            self._begin(attempt, message["at"] + host.clock)
        elif op == "data":
            self.streams.write(attempt, message["stream"], blob)
        elif op == "shipped":
            self._shipped(host, part)
        elif len(attempt.parts) > 1:  # returned, while the other ranks are starting
            self.give_up(attempt, host.name, {"lost": True})
        else:
            self._take_back(attempt, {"machine": host.name, **message})

    def _credit(self, host: Host, count: int) -> None:
        self._owed[host.name] += count
        if self._owed[host.name] >= WINDOW // 4:
            host.send({"op": "credit", "bytes": self._owed.pop(host.name)})

    def answer(self, attempt: Attempt, data: bytes) -> None:
        """Replies to what a function asked. After a cut the reply is sent again."""
        attempt.answer = data
        if host := self.hosts.get(attempt.parts[0].machine):
            host.send({"op": "answer", "key": attempt.key}, data)

    @staticmethod
    def _in_our_time(outcome: Message, host: Host) -> Message:
        if host.clock:
            for name in outcome.keys() & {"started", "ended", "failed_at"}:
                outcome[name] += host.clock
        return outcome

    def _promote(self, attempt: Attempt, before: Attempt, at: float) -> None:
        if attempt.booking is not None and attempt.booking in self._ahead:
            del self._ahead[attempt.booking]
            self._run.tell(Promoted(attempt.booking, before.places[0]))
        attempt.row.places = before.row.places
        self._begin(attempt, at)

    def _ended(self, part: Part, outcome: Message) -> None:
        attempt = part.attempt
        if part.outcome is not None:
            return
        part.outcome = outcome
        if all(each.outcome for each in attempt.parts):
            attempt.row.ended = outcome["ended"]
            self.release(attempt)
        elif outcome["code"] != 0 or "stopped" in outcome:
            self.stop(attempt, "another rank")

    def _shipped(self, host: Host, part: Part) -> None:
        assert part.outcome is not None
        if unwritten := part.outcome.pop("unwritten", None):
            self.streams.write_unwritten(part.attempt, part.outcome["sizes"], unwritten.encode())
        if part.complete:
            return
        runs_again = part.outcome.get("stopped") == "interrupted"
        has_work = part.attempt.trial.job.spec.trial.artifacts or part.attempt.row.changed_keys
        if has_work and host.link and not runs_again:
            self._run.spawn(self._collect(host.link, part))
        else:
            self._completed(part)

    async def _collect(self, link: Link, part: Part) -> None:
        attempt, outcome = part.attempt, part.outcome or {}
        spec = attempt.trial.job.spec
        if attempt.row.changed_keys and part is attempt.parts[0] and self._run.commit():
            attempt.reread = await reread(
                self._run,
                spec,
                attempt.row,
                outcome.get("warnings", ()),
                keys=attempt.row.changed_keys,
                link=link,
                has_succeeded=outcome["code"] == 0 and "stopped" not in outcome,
            )
        if link.broken:
            return  # after the next `sync` the machine reports the end again
        if spec.trial.artifacts:
            await self._fetch_artifacts(link, part)
        else:
            self._completed(part)

    async def _fetch_artifacts(self, link: Link, part: Part) -> None:
        attempt, folder = part.attempt, self._run.folder
        number, patterns = attempt.row.trial, attempt.trial.job.spec.trial.artifacts

        def may_place(path: Path) -> bool:
            if part is attempt.parts[0]:
                attempt.first_artifacts.add(path)
            return part is attempt.parts[0] or path not in attempt.first_artifacts

        try:
            with writing(folder):
                await download(
                    link, number, patterns, folder.trial(number) / "artifacts", may_place
                )
        except UnreachableError:
            return  # after the next `sync` the machine reports the end again
        except MachineError as error:
            attempt.note = f"not all its artifacts could be fetched from {part.machine}: {error}"
            self._run.notice(f"Trial {number}: {attempt.note}", ("artifacts", part.machine))
        self._completed(part)

    def _completed(self, part: Part) -> None:
        attempt, outcome = part.attempt, part.outcome
        if outcome and not part.complete and self.streams.lacks_value(attempt, outcome):
            outcome.update(code=None, lost=True, why=f"its result on {part.machine} was lost")
        part.complete = True
        if attempt.handed_over or attempt not in self.open:
            return
        if all(each.complete for each in attempt.parts):
            attempt.handed_over = True
            self._judge.over(attempt)
