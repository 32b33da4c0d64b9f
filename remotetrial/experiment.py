"""Turns a config, or a run's folder, into a live engine. The command and the API share this."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Sequence

import attrs

from .config import dump_config, dump_machine_keys, read_machines, restore_config
from .engine.core import Engine, create_run
from .engine.jobs import JobSpec
from .engine.revision import Revision
from .errors import ConfigError
from .hosts.snapshot import Scanner, Snapshot
from .model.machine import Machine
from .model.results import Event
from .model.settings import Config, EnvironmentSettings
from .record import RunFolder
from .revaluing import revalue
from .simulation import simulated
from .transport import Prompt


def create(config: Config, path: str | os.PathLike[str] | None, *, simulate: bool) -> RunFolder:
    """From here on the run can be resumed, whatever happens."""
    meta = {"name": config.search.name, "config": dump_config(config), "simulated": simulate}
    source, keys = config.source and str(config.source), dump_machine_keys(config)
    return create_run(path, {**meta, "source": source, "machine_keys": keys})


@contextlib.asynccontextmanager
async def running(
    folder: RunFolder,
    config: Config | None = None,
    *,
    overrides: Sequence[str] = (),
    retry_failed: bool = False,
    paused: bool = False,
    prompt: Prompt | None = None,
    listener: Callable[[Event], None] | None = None,
) -> AsyncIterator[Engine]:
    """Starts the run that `create` made for `config`, or resumes one. Leaving stops it.

    A `paused` run starts nothing: it only finds its trials again, so that leaving can end them.
    """
    with contextlib.ExitStack() as stack:
        engine = Engine(folder, prompt)
        try:
            if listener:
                engine.run.listeners.append(listener)
            if paused:
                engine.trials.pause()
            if config or not engine.run.reader.jobs():
                await _start(engine, config or _stored_config(engine, overrides), stack)
            else:
                await _resume(engine, overrides, retry_failed, stack)
        except BaseException:
            await engine.aclose(detach=True)
            raise
        try:
            yield engine
        finally:
            await engine.aclose()


async def to_the_end(engine: Engine) -> None:
    """Waits until all work is done or the run is asked to stop. Raises what made it fail."""
    searches, unfinished = engine.searches.values(), engine.trials.unfinished.values()

    def is_over() -> bool:
        return all(each.done.is_set() for each in searches) and all(
            trial.job.spec.search for trial in unfinished
        )

    await engine.until(lambda: is_over() or engine.run.halted.is_set())
    if engine.run.fault:
        raise engine.end_error()
    for search in searches:
        if search.error:
            raise search.error


def _stored_config(engine: Engine, overrides: Sequence[str]) -> Config:
    if (stored := engine.run.reader.meta("config")) is None:
        raise ConfigError(f"Run {engine.run.id} has no trial and no search to carry on with.")
    return restore_config(stored | (engine.run.reader.meta("machine_keys") or {}), overrides)


async def _start(engine: Engine, config: Config, stack: contextlib.ExitStack) -> None:
    for note in config.notes:
        engine.run.notice(note)
    await engine.ask_for_secrets(config.trial)
    engine.run.journal.set_meta("machine_keys", dump_machine_keys(config))
    machines = _machines(engine, config, stack)
    await engine.open(machines)  # they connect while the code is read
    engine.search(await _with_code(engine, JobSpec.of(config), machines))


async def _with_code(engine: Engine, spec: JobSpec, machines: Sequence[Machine]) -> JobSpec:
    if not spec.lacks_code_on(machines):
        return spec
    return attrs.evolve(spec, snapshot=await _snapshot(engine, spec.environment))


async def _snapshot(engine: Engine, environment: EnvironmentSettings) -> Snapshot:
    assert environment.code is not None
    loop, run = asyncio.get_running_loop(), engine.run

    def notify(text: str) -> None:
        loop.call_soon_threadsafe(run.notice, text)

    scanner = Scanner(environment.code, environment.ignore_files, run.objects, notify)
    return await asyncio.to_thread(scanner.scan)


def _machines(engine: Engine, config: Config, stack: contextlib.ExitStack) -> Sequence[Machine]:
    if not engine.run.reader.meta("simulated"):
        return config.machines
    machines = stack.enter_context(simulated(engine.run.folder, config))
    engine.run.notice(
        f"Simulation: {len(machines)} SSH hosts on this computer stand in for the machines. "
        "Their GPUs are not real, so trials compute on the CPU."
    )
    return machines


async def _resume(
    engine: Engine, overrides: Sequence[str], retry_failed: bool, stack: contextlib.ExitStack
) -> None:
    run = engine.run
    specs = {number: JobSpec.from_json(stored) for number, stored in run.reader.jobs().items()}
    main = run.reader.main_job() or max(specs)
    config = specs[main].to_config(read_machines(run.reader.meta("machines")))
    revision = Revision(run, specs, main, config, overrides)
    config = revision.config
    machines = _machines(engine, config, stack)
    revised = revision.specs(retry_failed)
    for number, spec in revised.items():
        specs[number] = await _with_code(engine, spec, machines)
    # First, because a refusal must leave the run as it was.
    await engine.ask_for_secrets(*machines, *(spec.trial for spec in specs.values()))
    if keys := {job: given for job in revised if (given := revision.reading_keys(job))}:
        await revalue(engine, specs, keys, machines)
    revision.record()
    if retry_failed:
        await _reopen_failed(engine, specs)
    await engine.open(machines, specs)
    if (search := engine.searches.get(main)) and revision.changes("trials"):
        search.tell_of_a_small_space()


async def _reopen_failed(engine: Engine, specs: dict[int, JobSpec]) -> None:
    """Failed trials wait again, and their jobs get today's code."""
    run = engine.run
    rows = [row for row in run.reader.trials(state="failed") if not specs[row.job].transient]
    if not rows:
        run.notice("No trial has failed, so `--retry-failed` changes nothing.")
    for job in {row.job for row in rows if specs[row.job].snapshot}:
        snapshot = await _snapshot(engine, specs[job].environment)
        specs[job] = attrs.evolve(specs[job], snapshot=snapshot)
        run.journal.save_job(job, specs[job].to_json())
    for row in rows:
        row.state, row.failures, row.losses, row.stop, row.ended = "waiting", 0, 0, None, None
        run.journal.save_trial(row)
    run.journal.commit()
