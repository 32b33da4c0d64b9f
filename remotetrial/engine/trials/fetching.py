"""Brings back what an ended attempt left on a machine beside its streams: files and values."""

from __future__ import annotations

from pathlib import Path

import attrs

from ...errors import MachineError, UnreachableError
from ...record import Record
from ...record.journal import writing
from ...remote.download import download
from ...remote.link import Link
from ..events import Events
from ..secrets import Secrets
from .rereading import reread
from .states import Part


@attrs.frozen
class Fetcher:
    record: Record
    events: Events
    secrets: Secrets

    async def fetch(self, link: Link, part: Part) -> bool:
        """False if the link broke. After the next `sync` the machine reports the end again."""
        attempt, outcome, spec = part.attempt, part.outcome, part.attempt.trial.group.spec
        assert outcome is not None
        if attempt.row.changed_keys and part is attempt.parts[0]:
            attempt.reread = await reread(
                self.record,
                self.secrets,
                spec,
                attempt.row,
                outcome.get("warnings", ()),
                keys=attempt.row.changed_keys,
                link=link,
                has_succeeded=outcome["code"] == 0 and "stopped" not in outcome,
            )
        return not link.broken and (not spec.trial.artifacts or await self._artifacts(link, part))

    async def _artifacts(self, link: Link, part: Part) -> bool:
        attempt, folder = part.attempt, self.record.folder
        number, patterns = attempt.row.trial, attempt.trial.group.spec.trial.artifacts
        target = folder.trial(number) / "artifacts"

        def may_place(path: Path) -> bool:
            if part is attempt.parts[0]:
                attempt.first_artifacts.add(path)
            return part is attempt.parts[0] or path not in attempt.first_artifacts

        def tell(text: str) -> None:
            self.events.notice(f"{part.machine}: {text}")

        folder.check_in_place()
        try:
            with writing(folder):
                drafts = folder.trial(number) / f".fetching-{attempt.parts.index(part)}"
                await download(link, number, patterns, target, may_place, attempt.key, tell, drafts)
        except UnreachableError:
            return False
        except MachineError as error:
            attempt.note = f"not all its artifacts could be fetched from {part.machine}: {error}"
            self.events.notice(f"Trial {number}: {attempt.note}", ("artifacts", part.machine))
        return True
