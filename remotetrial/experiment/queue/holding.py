"""Holds a queue: gives its jobs to one engine, and keeps each job's own folder up to date."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable

import attrs

from ...config import read_machines
from ...config.settings import Config
from ...engine import Engine, GroupSpec, Hook
from ...errors import ConfigError, RunError
from ...model.results import Event
from ...record import Reader, Record, RunFolder, inbox
from ...record.folder import runs_home
from ...record.inbox import InboxRequest
from ...transport import Prompt
from .joining import fingerprint, try_door
from .mirror import STOPPED, Mirror

MOST_JOBS = 500  # each keeps a few files open
_ROUND = 0.1
_STOP_PATIENCE = 40.0
_ROUNDS_FOR_ALL = 5  # between two looks at the jobs of which there is no news


@contextlib.asynccontextmanager
async def holding(
    folder: RunFolder,
    config: Config | None,
    prompt: Prompt | None,
    listener: Callable[[Event], None],
    *,
    paused: bool = False,
) -> AsyncIterator[Queue]:
    """`config` is that of the job which is about to join. Leaving lets running jobs carry on."""
    engine = Engine(record := Record(folder), prompt)
    queue = Queue(engine, record)
    try:
        engine.listen(listener)
        if paused:
            engine.pause()
        else:
            queue.take_variables()
        await queue.open(config)
        yield queue
    finally:
        await engine.aclose(detach=True)
        await queue.aclose()


async def stop_job(
    job: RunFolder, queue: RunFolder, prompt: Prompt | None, listener: Callable[[Event], None]
) -> None:
    """For one that no process holds. Call it `in_turn`. The queue's other jobs stay as they are."""
    if not queue.is_live():
        async with holding(queue, None, prompt, listener, paused=True) as held:
            await held.stop(job.path.name)
    with Reader(job) as reader:
        has_strays = bool(reader.meta.strays)
    if has_strays and not job.is_live():
        with contextlib.closing(Record(job)) as record, contextlib.ExitStack() as stack:
            is_there = queue.journal.exists()
            strays = stack.enter_context(Reader(queue)).meta.strays if is_there else []
            record.meta.strays = [name for name in record.meta.strays if name in strays]
            record.journal.commit()


class Queue:
    def __init__(self, engine: Engine, record: Record) -> None:
        self.engine = engine
        self._record = record
        self._jobs: dict[int, Mirror] = {}  # by their trials' numbers here
        self._news = collections.deque[tuple[float, str]](maxlen=10)
        self._hooks: set[asyncio.Task[None]] = set()
        engine.listen(self._hear)
        engine.on_submit = self._admit

    def take_variables(self) -> None:
        meta = self._record.meta
        assert meta.queue_key is not None
        terms, variables, before = meta.queue_key
        if (now := fingerprint(terms, variables)) != before:
            meta.queue_key = terms, variables, now
            self.engine.notice(
                "Warning: the variables of this terminal differ from those with which the jobs "
                "were queued. Jobs that have not started get this terminal's."
            )

    async def open(self, config: Config | None) -> None:
        meta, reader = self._record.meta, self._record.reader
        specs = {number: GroupSpec.from_json(each) for number, each in reader.groups().items()}
        if config:
            await self.engine.ask_for_secrets(config.trial)
        await self.engine.open(config.machines if config else read_machines(meta.machines), specs)
        for row in reader.trials():
            job = self._reopen(str(specs[row.group].job))
            if job:
                self._follow(job, row.number)
            else:
                self.engine.stop_trial(row.number, "cancelled")

    def _reopen(self, run: str) -> Record | None:
        """None if it was removed, or has left the queue."""
        folder = RunFolder(runs_home() / run)
        if not folder.journal.exists() or folder.is_live():
            return None
        with Reader(folder) as reader:
            queue, state = reader.meta.queue, reader.meta.state
        is_ours = queue == str(self._record.folder.path) and state == "running"
        return Record(folder) if is_ours else None

    def _admit(self, run: str) -> None:
        if len(self._jobs) >= MOST_JOBS:
            raise ConfigError(
                f"The queue has {MOST_JOBS} jobs, which is its limit. For more, list their "
                "settings as the `space` of a config, and use `remotetrial run`."
            )
        with contextlib.ExitStack() as undo:
            job = undo.enter_context(contextlib.closing(Record(RunFolder(runs_home() / run))))
            job.meta.queue = str(self._record.folder.path)
            job.journal.commit()
            own = GroupSpec.from_json(job.reader.groups()[1])
            spec = attrs.evolve(own, search=None, call=None, objective=(own.goal, own.metric))
            number = self.engine.submit(spec, own.call or {}, {}, lambda _: None).number
            undo.pop_all()
        self.engine.publish()  # which commits
        self._follow(job, number)

    def _follow(self, record: Record, number: int) -> None:
        job = self._jobs[number] = Mirror(record, self._record.reader, number)
        self.engine.set_lost_after(record.reader.groups()[1]["config"]["lost_after"])
        job.copy()

        async def await_place() -> None:
            await self.engine.placed(number)
            job.is_placed = job.is_behind = True

        self.engine.spawn(await_place())

    async def stop(self, run: str) -> None:
        """For a paused queue. It ends that job, and any attempt that was lost."""
        numbers = {number for number, job in self._jobs.items() if job.record.id == run}
        for number in numbers:
            self.engine.stop_trial(number, "cancelled", STOPPED)
        deadline, reader = time.monotonic() + _STOP_PATIENCE, self._record.reader
        while time.monotonic() < deadline and not self.engine.is_halted:
            await asyncio.sleep(_ROUND)
            await self._tend(is_for_all=True)
            states = {each.state for each in self.engine.status().machines}
            left = numbers & {*self._jobs, *(row.number for row in reader.reserves())}
            if "connecting" not in states and not (left and "up" in states):
                break
        if not self._jobs:
            await self._dissolve()

    async def _dissolve(self) -> None:
        await self.engine.aclose()
        with Reader(self._record.folder) as reader:
            if reader.meta.strays:  # `stop` needs it to end them
                return
        shutil.rmtree(self._record.folder.path, ignore_errors=True)

    def _hear(self, event: Event) -> None:
        if event.trial in self._jobs and event.kind != "report":
            self._jobs[event.trial].is_behind = True
        # Other messages use the queue's own numbers, which would mean nothing to a user.
        names = tuple(f"{name}:" for name in self._record.meta.known_machines if event.message)
        if event.kind == "machine" or event.message.startswith(names):
            self._news.append((time.time(), event.message))

    async def serve(self) -> None:
        """Until it is halted, or the last job has ended and no further one is at the door."""
        rounds = 0
        while not self.engine.is_halted:
            await self._tend(is_for_all=not rounds % _ROUNDS_FOR_ALL)
            if not self._jobs and (door := try_door()):
                with door:
                    await self._dissolve()
                return
            rounds += 1
            await asyncio.sleep(_ROUND)

    async def _tend(self, *, is_for_all: bool) -> None:
        status, news, ahead = self.engine.status(), list(self._news), 0
        for number, job in list(self._jobs.items()):
            try:
                if is_for_all or job.is_behind:
                    await inbox.serve(job.record.folder, functools.partial(self._obey, number))
                    job.record.check()
                    if job.is_behind or not job.is_waiting:
                        job.copy()
                    job.publish(status, self._why(number, ahead), news)
                if job.has_ended and not self.engine.is_recording:
                    self._release(number)
            except RunError:
                if job.record.folder.journal.exists():
                    raise
                self.engine.stop_trial(number, "cancelled")  # its user removed the folder
                self._jobs.pop(number).record.close()
            ahead += job.is_waiting

    def _why(self, number: int, ahead: int) -> str:
        why = re.sub(r"^Queued behind this run's [^.]*\. ", "", self.engine.why(number))
        if why and ahead and self._jobs[number].is_waiting:
            return f"{ahead} {'job is' if ahead == 1 else 'jobs are'} ahead of it. {why}"
        return why

    async def _obey(self, number: int, request: InboxRequest) -> None:
        if request["op"] == "stop":
            self.engine.stop_trial(number, "cancelled", STOPPED)
        elif request["op"] == "cancel" and request["trial"] == 0:
            self.engine.stop_trial(number, "cancelled")
        elif request["op"] == "release":
            await self.engine.release(request)
        elif request["op"] == "cancel":
            raise ConfigError("A job has only trial 0.")
        else:
            raise ConfigError("A queued job cannot be changed. Stop it, and use `resume --set`.")

    def _release(self, number: int) -> None:
        job = self._jobs[number]
        job.copy()
        job.finish()
        hook = Hook(job.record) if job.record.meta.on_end else None
        self._jobs.pop(number).record.close()
        if hook:
            self._hooks.add(task := asyncio.create_task(hook.run_in_background()))
            task.add_done_callback(self._hooks.discard)

    async def aclose(self) -> None:
        while self._jobs:
            self._jobs.popitem()[1].record.close()
        await asyncio.gather(*self._hooks)
