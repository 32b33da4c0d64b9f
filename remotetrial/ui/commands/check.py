"""`check`: prints a config as it was understood, and connects to nothing."""

from __future__ import annotations

import asyncio
import json
from argparse import Namespace

import attrs

from ...config import dump_config, read_config, to_yaml
from ...config.settings import Config
from ...search import Explorer, WarmStart, read_lessons
from ..text import complain


def check(arguments: Namespace) -> None:
    config = read_config(arguments.config, arguments.overrides)
    asyncio.run(_check_search(config))
    for note in config.notes:
        complain(note)
    if config.run.unattended:
        from ...engine import GroupSpec, why_it_stalls

        if why := why_it_stalls(GroupSpec.of(config)):
            complain(why)
    keys = dump_config(config)
    print(json.dumps(keys, indent=2) if arguments.json else to_yaml(keys).rstrip("\n"))


async def _check_search(config: Config) -> None:
    """Only the sampler and the pruner themselves know their options."""
    search = attrs.evolve(config.search, storage=None)  # `check` connects to nothing
    if search.warm_start:
        complain(WarmStart(read_lessons(search), search).describe())
    explorer = Explorer(search, compat=bool(config.compat), label="check", notify=complain)
    try:
        await explorer.check(head_start=False)
    finally:
        await explorer.aclose()
