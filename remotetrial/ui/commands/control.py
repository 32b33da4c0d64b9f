"""`stop`, `set` and `release`: acting on a run from another terminal."""

from __future__ import annotations

import json
import os
import time
from argparse import Namespace

from ...errors import ConfigError, RunError
from ...model.results import Event
from ...model.wording import duration_text, going_on
from ...record import Reader, RunFolder, inbox
from ...record.finding import find_run
from ..text import complain, say

_PATIENCE = 90.0
_LISTS = (".yml", ".yaml", ".json")


def stop(arguments: Namespace) -> int:
    try:
        folder = find_run(arguments.run)
    except ConfigError as error:
        if (arguments.run or "").isdigit():
            raise ConfigError(f"{error} To stop one trial: --trial {arguments.run}") from None
        raise
    with Reader(folder) as reader:
        run, number = reader.meta.id, arguments.trial
        has_orphans = bool(reader.left_on()) or reader.state() == "interrupted"
    if number is not None:
        inbox.ask(folder, {"op": "cancel", "trial": number})
        say(f"Trial {number} is being stopped.")
        return 0
    if not (folder.is_live() or has_orphans):
        say(f"Run {run} is not running, and has no trial left on any machine.")
        return 0
    try:
        if not folder.is_live():
            _stop_orphans(folder)
    except RunError:
        if not folder.is_live():  # or else a `resume` has just come first
            raise
    if folder.is_live():
        inbox.ask(folder, {"op": "stop"})
        _wait_for_end(folder)
    with Reader(folder) as reader:
        if names := reader.left_on():
            raise RunError(
                f"Run {run} has stopped, but trials may still be running on "
                f"{', '.join(sorted(names))}.{going_on(reader.reserve_ends())} "
                "Call `stop` again when they can be reached."
            )
    say(f"Run {run} has stopped. Carry on with: remotetrial resume {run}")
    return 0


def _wait_for_end(folder: RunFolder) -> None:
    with Reader(folder) as reader:
        graces = (each["config"].get("grace", 0) for each in reader.groups().values())
        patience = _PATIENCE + max(graces, default=0)
    deadline = time.monotonic() + patience
    while folder.is_live():
        if time.monotonic() > deadline:
            raise RunError(f"The run has not stopped in {patience:.0f} s. See `status` for why.")
        time.sleep(0.05)


def _stop_orphans(folder: RunFolder) -> None:
    """The dispatcher is gone, so this process takes its place for a moment."""
    import asyncio

    from ...experiment import running
    from ...transport import terminal_prompt

    def hear(event: Event) -> None:
        if event.kind == "machine":
            complain(event.message)

    async def visit() -> None:
        async with running.running(folder, paused=True, prompt=terminal_prompt(), listener=hear):
            pass

    if queue := running.queue_of(folder):
        from ...experiment.queue import holding, joining

        with joining.in_turn(complain):
            asyncio.run(holding.stop_job(folder, queue, terminal_prompt(), hear))
        if running.is_queued(folder):
            raise RunError("The job may still run. Call `stop` again when its machine is in reach.")
    else:
        asyncio.run(visit())


def change(arguments: Namespace) -> None:
    run, changes = arguments.run, arguments.changes
    if "=" in run and not changes:
        run, changes = None, [run]
    elif "=" in run and not os.path.dirname(run.partition("=")[0]):
        run, changes = None, [run, *changes]
    if not changes:
        raise ConfigError("Say what to change, as in `remotetrial set RUN concurrency=4`.")
    folder = find_run(run)
    if not folder.is_live():
        raise ConfigError(
            f"The run in {folder.path} is not running. Use `remotetrial resume --set KEY=VALUE`."
        )
    inbox.ask(folder, {"op": "set", "changes": list(map(_from_here, changes))})
    say("Changed.")
    with Reader(folder) as reader:
        reached = {each["name"] for each in reader.meta.live["machines"] if each["state"] == "up"}
        ends = {name: end for name, end in reader.reserve_ends().items() if name not in reached}
    if text := going_on(ends):
        complain(f"A machine that is out of reach keeps the old limits.{text}")


def release(arguments: Namespace) -> None:
    from ...config import read_time

    seconds = None if arguments.time is None else read_time(arguments.time, "--for")
    folder, when_done = find_run(arguments.run), arguments.when_done
    with Reader(folder) as reader:
        is_unattended, alone = bool(reader.meta.unattended), going_on(reader.reserve_ends())
    if not folder.is_live():
        raise ConfigError(
            f"The run in {folder.path} is not running.{alone} `resume --detach` it and release "
            "again, or end what it left with `stop`."
        )
    target = arguments.target
    inbox.ask(
        folder, {"op": "release", "target": target, "seconds": seconds, "when_done": when_done}
    )
    trials = "finish first" if when_done else "are being paused, and queue again"
    until = f"for {duration_text(seconds)}" if seconds else "until it ends"
    say(f"The run leaves {target} alone {until}. Its trials there {trials}.")
    if seconds and is_unattended:
        complain(f"If you are away by then, the run leaves {target} alone until you are back.")


def _from_here(change: str) -> str:
    """The dispatcher would look for a file of machines in the folder where it was started."""
    key, _, value = change.partition("=")
    if key.lower() == "machines" and value.endswith(_LISTS) and os.path.isfile(value):
        return f"{key}={json.dumps(os.path.abspath(value), ensure_ascii=False)}"
    return change
