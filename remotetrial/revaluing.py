"""Gives a run's ended trials new values, when `resume` changes how values are read."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .engine.core import Engine
from .engine.jobs import JobSpec
from .engine.rereading import Reread, needs_files, reread
from .engine.results import RUN, fill_in, why_no_value
from .errors import ConfigError, MachineError
from .hosts.link import Link
from .hosts.visit import visit
from .model.machine import Machine
from .record.rows import AttemptRow, TrialRow
from .whereabouts import machines_of

_PRUNED = "it was pruned by values that were read in another way."


async def revalue(
    engine: Engine,
    specs: Mapping[int, JobSpec],
    changed: Mapping[int, list[str]],
    machines: Sequence[Machine],
) -> None:
    """`changed` holds keys, by job. The journal gets all of the change, or none of it."""
    run = engine.run
    stored = run.reader.jobs()
    keys = {job: {key: stored[job]["config"].get(key) for key in changed[job]} for job in changed}
    attempts = {(each.trial, each.number): each for each in run.reader.attempts()}
    rows = {row.number: row for job in keys for row in run.reader.trials(job)}
    ended: defaultdict[str, list[tuple[TrialRow, AttemptRow]]] = defaultdict(list)  # by machine
    for row in rows.values():
        attempt = attempts.get((row.number, row.attempts))
        if attempt and row.state not in ("waiting", "running"):
            ended[attempt.places[0]["machine"]].append((row, attempt))
    found: list[tuple[TrialRow, AttemptRow, Reread]] = []

    async def read_on(name: str, machine: Machine | ConfigError) -> None:
        async with contextlib.AsyncExitStack() as stack:
            link = None
            if any(needs_files(specs[row.job], keys[row.job]) for row, _ in ended[name]):
                link = await _reach(engine, name, machine, stack)
            for row, attempt in ended[name]:
                again = await reread(
                    run,
                    specs[row.job],
                    attempt,
                    row.warnings or (),
                    keys=keys[row.job],
                    link=link,
                    has_succeeded=row.state == "succeeded",
                )
                found.append((row, attempt, again))

    with machines_of(run.reader, machines) as known:
        await asyncio.gather(*(read_on(name, known[name]) for name in ended))
    if any(row.value is not None for row, _, _ in found) and all(a.lacks_files for *_, a in found):
        raise ConfigError(
            "`metric_file` was not changed, because no finished trial's files could be read, and "
            "their values would be lost. Their machines are out of reach, or `gc` removed them."
        )
    for row, attempt, again in sorted(found, key=lambda each: each[0].number):
        _store(engine, specs[row.job], row, attempt, again)
    for attempt in attempts.values():
        if attempt.outcome is None and attempt.trial in rows:
            attempt.changed_keys = {**keys[rows[attempt.trial].job], **(attempt.changed_keys or {})}
            run.journal.save_attempt(attempt)
    for job in keys:
        run.journal.save_job(job, specs[job].to_json())
    if found:
        valued = sum(row.value is not None for row, _, _ in found)
        run.notice(f"Read the finished trials again: {valued} of {len(found)} have a value.")
        if any(specs[job].search and specs[job].to_config().search.storage for job in keys):
            run.notice("The study in `storage` keeps those trials' earlier values.")


async def _reach(
    engine: Engine, name: str, machine: Machine | ConfigError, stack: contextlib.AsyncExitStack
) -> Link | None:
    try:
        if isinstance(machine, ConfigError):
            raise machine
        transport = engine.trials.fleet.connector.transport(machine)
        return (await stack.enter_async_context(visit(transport, machine, run=engine.run.id))).link
    except (ConfigError, MachineError) as error:
        engine.run.notice(f"{name}: its trials' files cannot be read again: {error}")
        return None


def _store(
    engine: Engine, spec: JobSpec, row: TrialRow, attempt: AttemptRow, again: Reread
) -> None:
    run, before = engine.run, row.value
    again.store(run, attempt)
    fill_in(row, again.tally, again.warnings)
    if row.stop == "pruned" and row.value != before:
        fill_in(row, again.tally, [*again.warnings, (RUN, _PRUNED)])
    if row.state == "succeeded":
        reason = why_no_value(spec, again.tally)
        row.reason = reason or (row.reason if before is not None else None)
        if reason and not (again.tally.chosen() or again.lacks_files):
            engine.trials.advice.on_no_value(
                row.job, spec, row.number, reason, again.tally, again.files
            )
    run.journal.save_trial(row)
