"""Starts a new run, or resumes one. The command and the API share this."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import attrs

from ..code.objects import Objects
from ..code.snapshot import Scanner
from ..config import dump_config, dump_machine_keys, read_machines, restore_config
from ..config.settings import Config, RunSettings
from ..engine import Engine, GroupSpec
from ..errors import ConfigError
from ..model.machine import Machine
from ..model.results import Event
from ..record import Meta, Reader, Record, RunFolder, create_run
from ..search import read_lessons
from ..transport import Prompt, refuse_local, refuse_simulation
from .machines import machines_of, simulated
from .revision import Revision

_FIRST_GROUP = 1


def create(config: Config, path: str | os.PathLike[str] | None, *, simulate: bool) -> RunFolder:
    """From here on the run can be resumed, whatever happens."""
    if simulate:
        refuse_simulation()
    refuse_local(config.machines)
    meta = Meta()
    meta.name, meta.config, meta.simulated = config.search.name, dump_config(config), simulate
    meta.source = str(config.source) if config.source else None
    meta.machine_keys, meta.is_job = dump_machine_keys(config), config.is_job
    meta.started_in = str(config.source.parent) if config.source else None
    meta.unattended, meta.on_end = config.run.unattended, config.run.on_end
    if config.search.warm_start:  # first, or its own name would mean this run
        meta.set_lessons(_FIRST_GROUP, read_lessons(config.search))
    return create_run(path, meta)


@contextlib.asynccontextmanager
async def running(
    folder: RunFolder,
    config: Config | None = None,
    *,
    spec: GroupSpec | None = None,
    overrides: Sequence[str] = (),
    retry_failed: bool = False,
    paused: bool = False,
    prompt: Prompt | None = None,
    listener: Callable[[Event], None] | None = None,
) -> AsyncIterator[Engine]:
    """Starts the run that `create` made for `config`, or resumes one. Leaving stops it.

    `spec` is for a new run whose group is not simply the config's.
    A `paused` run starts nothing: it only finds its trials again, so that leaving can end them.
    """
    folder.check_no_shell()
    if is_queued(folder):
        raise ConfigError("This job waits in a queue, which `remotetrial resume` starts again.")
    with contextlib.ExitStack() as stack:
        engine = Engine(record := Record(folder), prompt)
        record.meta.queue = None
        opening = _Opening(engine, record, stack)
        try:
            if listener:
                engine.listen(listener)
            if paused:
                engine.pause()
            if config or not record.reader.groups():
                await opening.start(config or opening.stored_config(overrides), spec)
            else:
                await opening.resume(overrides, retry_failed, needs_code=not paused)
        except BaseException:
            await engine.aclose(detach=True)
            raise
        try:
            yield engine
        finally:
            await engine.aclose()


def run_settings(meta: Meta) -> RunSettings:
    return RunSettings(unattended=meta.unattended, on_end=meta.on_end)


def with_todays_code(
    spec: GroupSpec, folder: RunFolder, notify: Callable[[str], None]
) -> GroupSpec:
    code, objects = spec.environment.code, Objects(folder.objects)
    assert code is not None
    # People type `exec` wherever they are, and keys must not travel to a shared machine.
    if is_home := bool(spec.job) and code == Path.home().resolve():
        notify("This is your home folder, so its hidden files are not copied.")
    scanner = Scanner(
        code,
        spec.environment.ignore_files,
        objects,
        notify,
        skips_dot_files=is_home,
        data=spec.environment.not_copied,
        setup=spec.environment.setup,
    )
    return attrs.evolve(spec, snapshot=scanner.scan())


def is_queued(job: RunFolder) -> bool:
    """Whether it is an unfinished job of a queue whose process has died."""
    with Reader(job) as reader:
        return reader.state() == "interrupted" and queue_of(job) is not None


def queue_of(job: RunFolder) -> RunFolder | None:
    """The queue that has this job, or a lost attempt of it. It may have no process."""
    with Reader(job) as reader:
        run, path = reader.meta.id, reader.meta.queue
    if path is None or not (queue := RunFolder(Path(path))).journal.is_file():
        return None
    with Reader(queue) as reader:
        return queue if any(each.get("job") == run for each in reader.groups().values()) else None


@attrs.frozen
class _Opening:
    """The steps before an engine runs, in which the record may still be changed from outside it."""

    engine: Engine
    record: Record
    stack: contextlib.ExitStack  # for simulated hosts

    def stored_config(self, overrides: Sequence[str]) -> Config:
        meta = self.record.meta
        if meta.config is None:
            raise ConfigError(f"Run {meta.id} has no trial and no search to carry on with.")
        return restore_config(meta.config | meta.machine_keys, overrides)

    async def start(self, config: Config, spec: GroupSpec | None) -> None:
        for note in config.notes:
            self.engine.notice(note)
        await self.engine.ask_for_secrets(config.trial)
        meta = self.record.meta
        meta.machine_keys = dump_machine_keys(config)
        meta.unattended, meta.on_end = config.run.unattended, config.run.on_end
        machines = self._machines(config)
        await self.engine.open(machines)  # they connect while the code is read
        spec = spec or attrs.evolve(GroupSpec.of(config), job=meta.id if meta.is_job else None)
        self.engine.search(await self._with_code(spec, machines))

    async def resume(
        self, overrides: Sequence[str], retry_failed: bool, *, needs_code: bool
    ) -> None:
        engine, reader = self.engine, self.record.reader
        specs = {number: GroupSpec.from_json(stored) for number, stored in reader.groups().items()}
        main = reader.main_group() or max(specs)
        config = specs[main].to_config(read_machines(reader.meta.machines or None))
        config = attrs.evolve(config, run=run_settings(reader.meta))
        revision = Revision(self.record, specs, main, config, overrides, engine.notice)
        machines = self._machines(revision.config)
        revised = revision.specs(retry_failed)
        for number, spec in revised.items():
            specs[number] = await self._with_code(spec, machines)
        busy = {row.group for row in reader.trials(state="waiting")}
        busy |= {row.group for row in reader.trials(state="running")}
        for number, spec in specs.items():
            if needs_code and (spec.search or number in busy) and not spec.transient:
                specs[number] = await self._with_whole_code(spec, retry_failed)
        # First, because a refusal must leave the run as it was.
        await engine.ask_for_secrets(*machines, *(spec.trial for spec in specs.values()))
        if keys := {group: given for group in revised if (given := revision.reading_keys(group))}:
            with machines_of(reader, machines) as known:
                await engine.revalue(specs, keys, known)
        revision.store()
        if retry_failed:
            await self._reopen_failed(specs)
        await engine.open(machines, specs)
        if revision.changes("trials"):
            engine.tell_of_a_small_space(main)

    async def _reopen_failed(self, specs: dict[int, GroupSpec]) -> None:
        """Failed trials wait again, and their groups get today's code."""
        journal, failed = self.record.journal, list(self.record.reader.trials(state="failed"))
        rows = [row for row in failed if not specs[row.group].transient]
        if len(rows) < len(failed):
            self.engine.notice(
                "Trials of an executor, Optuna, joblib or Hydra cannot run again without the "
                "program that submitted them. Run that program again."
            )
        if not failed:
            self.engine.notice("No trial has failed, so `--retry-failed` changes nothing.")
        if rows:
            self.record.meta.resolutions = {}  # `requirements` may lie outside the code
        for group in {row.group for row in rows if specs[row.group].snapshot}:
            specs[group] = await self._with_todays_code(specs[group])
            journal.save_group(group, specs[group].to_json())
        for row in rows:
            row.state, row.failures, row.losses, row.stop, row.ended = "waiting", 0, 0, None, None
            journal.save_trial(row)
        journal.commit()

    async def _with_code(self, spec: GroupSpec, machines: Sequence[Machine]) -> GroupSpec:
        return await self._with_todays_code(spec) if spec.lacks_code_on(machines) else spec

    async def _with_whole_code(self, spec: GroupSpec, may_change: bool) -> GroupSpec:
        """Stores again those files of its snapshot that are damaged, where their source allows."""
        objects, snapshot = Objects(self.record.folder.objects), spec.snapshot
        if not snapshot or await asyncio.to_thread(objects.is_whole, snapshot.manifest):
            return spec
        with contextlib.suppress(ConfigError):  # the source is gone too, which matters only later
            today = await self._with_todays_code(spec)
            if may_change and not await asyncio.to_thread(objects.is_whole, snapshot.manifest):
                self.engine.notice("The run's copy of its code was damaged, so it takes today's.")
                return today
        return spec

    async def _with_todays_code(self, spec: GroupSpec) -> GroupSpec:
        loop = asyncio.get_running_loop()

        def notify(text: str) -> None:
            loop.call_soon_threadsafe(self.engine.notice, text)

        return await asyncio.to_thread(with_todays_code, spec, self.record.folder, notify)

    def _machines(self, config: Config) -> Sequence[Machine]:
        if not self.record.meta.simulated:
            return config.machines
        machines = self.stack.enter_context(simulated(self.record.folder, config))
        self.engine.notice(
            f"Simulation: {len(machines)} SSH hosts on this computer stand in for the machines. "
            "Their GPUs are not real, so trials compute on the CPU."
        )
        return machines
