"""`doctor`: checks that each machine of a config could run its trials."""

from __future__ import annotations

import asyncio
import tempfile
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import attrs

from ...code.objects import Objects
from ...code.snapshot import Scanner
from ...config import read_config
from ...config.settings import Config
from ...engine import Group, GroupSpec, Secrets
from ...errors import MachineError
from ...model.wording import count_text
from ..text import complain, say
from ..tools.checkup import Checkup, Finding
from ..tools.visiting import Visits

_ALL_IS_WELL = "All is well with the machines"


def doctor(arguments: Namespace) -> int:
    config = read_config(arguments.config, arguments.overrides)
    for note in config.notes:
        complain(note)
    with tempfile.TemporaryDirectory(prefix="remotetrial-") as folder:
        objects = Objects(Path(folder) / "objects")
        verdicts = asyncio.run(_examine(config, _group(config, objects), objects))
    failed = [name for name, found in verdicts.items() if "FAIL" in found]
    machines = count_text(len(config.machines), "machine")
    if failed:
        say(f"{len(failed)} of {machines} failed: {', '.join(failed)}.")
    else:
        has_doubts = any("warn" in found for found in verdicts.values())
        state = "The machines work, but see the warnings" if has_doubts else _ALL_IS_WELL
        say(f"{state}. `run --try` tests the script itself, and its imports.")
    return 1 if failed else 0


def _group(config: Config, objects: Objects) -> Group:
    spec, settings, snapshot = GroupSpec.of(config), config.environment, None
    if settings.code and spec.lacks_code_on(config.machines):
        snapshot = Scanner(
            settings.code,
            settings.ignore_files,
            objects,
            complain,
            data=settings.not_copied,
            setup=settings.setup,
        ).scan()
    spec = attrs.evolve(
        spec,
        environment=attrs.evolve(settings, reuse=True),  # or `setup` would wait for a trial
        snapshot=snapshot,
    )
    return Group(1, spec)


async def _examine(config: Config, group: Group, objects: Objects) -> dict[str, set[str]]:
    """Prints each machine's findings as they come, and returns their verdicts."""
    secrets = Secrets()
    async with Visits() as visits:
        envs = (config.trial.env, *(machine.env for machine in config.machines))
        await secrets.require(envs, visits.console.prompt)

        async def examine(name: str, checkup: Checkup) -> set[str]:
            findings = await checkup.run()
            visits.console.say("\n".join([name, *_lines(findings)]))
            return {each.verdict for each in findings}

        checkups = {m.name: Checkup(visits, m, group, objects, secrets) for m in config.machines}
        answers = await visits.each({name: examine(name, each) for name, each in checkups.items()})
    return {name: {"FAIL"} if isinstance(it, MachineError) else it for name, it in answers.items()}


def _lines(findings: list[Finding]) -> Iterator[str]:
    for each in findings:
        head = f"  {each.verdict:<4}  {each.check:<{max(10, *(len(f.check) for f in findings))}}  "
        yield head + textwrap.indent(each.text, " " * len(head)).lstrip()
