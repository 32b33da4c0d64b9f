"""Gives a run's ended trials new values, when `resume` changes how values are read."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping

import attrs

from ...errors import ConfigError, MachineError
from ...model.machine import Machine
from ...record import Record
from ...record.rows import AttemptRow, TrialRow
from ...remote.link import Link
from ...remote.visit import visit
from ...transport import Connector
from ..advice import Advice
from ..events import Events
from ..groups import GroupSpec
from ..reserves.book import Book
from ..secrets import Secrets
from .rereading import Reread, needs_files, reread
from .tally import RUN, fill_in, why_no_value

_PRUNED = "it was pruned by values that were read in another way."


@attrs.frozen
class Revaluer:
    record: Record
    events: Events
    secrets: Secrets
    connector: Connector
    advice: Advice
    book: Book

    async def run(
        self,
        specs: Mapping[int, GroupSpec],
        changed: Mapping[int, list[str]],
        machines: Mapping[str, Machine | ConfigError],
    ) -> None:
        """`changed` holds keys, by group. The journal gets all of the change, or none of it."""
        reader, journal = self.record.reader, self.record.journal
        stored = reader.groups()
        keys = {n: {key: stored[n]["config"].get(key) for key in changed[n]} for n in changed}
        attempts = {(each.trial, each.number): each for each in reader.attempts()}
        rows = {row.number: row for group in keys for row in reader.trials(group)}
        ended: defaultdict[str, list[tuple[TrialRow, AttemptRow]]] = defaultdict(list)  # by machine
        for row in rows.values():
            attempt = attempts.get((row.number, row.attempts))
            if attempt and row.state not in ("waiting", "running"):
                ended[attempt.places[0]["machine"]].append((row, attempt))
        found: list[tuple[TrialRow, AttemptRow, Reread]] = []

        async def read_on(name: str) -> None:
            async with contextlib.AsyncExitStack() as stack:
                link = None
                if any(needs_files(specs[row.group], keys[row.group]) for row, _ in ended[name]):
                    link = await self._reach(name, machines[name], stack)
                for row, attempt in ended[name]:
                    again = await reread(
                        self.record,
                        self.secrets,
                        specs[row.group],
                        attempt,
                        row.warnings or (),
                        keys=keys[row.group],
                        link=link,
                        has_succeeded=row.state == "succeeded",
                    )
                    found.append((row, attempt, again))

        await asyncio.gather(*map(read_on, ended))
        had_values = any(row.value is not None for row, _, _ in found)
        if had_values and all(again.lacks_files for _, _, again in found):
            raise ConfigError(
                "`metric_file` was not changed, because no finished trial's files could be read, "
                "and their values would be lost. Their machines are out of reach, or `gc` removed "
                "them."
            )
        for row, attempt, again in sorted(found, key=lambda each: each[0].number):
            self._store(specs[row.group], row, attempt, again)
        for each in attempts.values():
            if each.outcome is None and each.trial in rows:
                each.changed_keys = {**keys[rows[each.trial].group], **(each.changed_keys or {})}
                journal.save_attempt(each)
        for reserved in self.book.rows.values():  # a machine may have begun it in the old way
            if reserved.machine and reserved.group in keys:
                reserved.changed_keys = {**keys[reserved.group], **(reserved.changed_keys or {})}
                self.book.save(reserved)
        for group in keys:
            journal.save_group(group, specs[group].to_json())
        if found:
            valued, notice = sum(row.value is not None for row, _, _ in found), self.events.notice
            notice(f"Read the finished trials again: {valued} of {len(found)} have a value.")
            if any((search := specs[group].search) and search.storage for group in keys):
                notice("The study in `storage` keeps those trials' earlier values.")

    async def _reach(
        self, name: str, machine: Machine | ConfigError, stack: contextlib.AsyncExitStack
    ) -> Link | None:
        try:
            if isinstance(machine, ConfigError):
                raise machine
            stay = visit(self.connector.transport(machine), machine, run=self.record.id)
            return (await stack.enter_async_context(stay)).link
        except (ConfigError, MachineError) as error:
            self.events.notice(f"{name}: its trials' files cannot be read again: {error}")
            return None

    def _store(self, spec: GroupSpec, row: TrialRow, attempt: AttemptRow, again: Reread) -> None:
        before = row.value
        again.store(self.record.journal, attempt)
        fill_in(spec, row, again.tally, again.warnings)
        if row.stop == "pruned" and row.value != before:
            fill_in(spec, row, again.tally, [*again.warnings, (RUN, _PRUNED)])
        if row.state == "succeeded":
            reason = why_no_value(spec, again.tally)
            row.reason = reason or (row.reason if before is not None else None)
            if reason and not (again.tally.chosen() or again.lacks_files):
                self.advice.on_no_value(spec, row, reason, again.tally, again.files)
        self.record.journal.save_trial(row)
