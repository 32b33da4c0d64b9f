"""Ends a live run: stops its trials, records how it turned out, and calls `on_end`."""

from __future__ import annotations

import asyncio
import contextlib

from ..errors import ConfigError, Error
from ..model.results import Event
from ..model.wording import going_on
from .hook import Hook
from .live_run import LiveRun

_LAST_DOWNLOADS = 3.0
_STOP_PATIENCE = 30.0  # after `grace`: for KILL to work, and for the last of the logs


class Closing:
    """The steps by which a run ends. `Engine` has the same methods, and says what they do."""

    def __init__(self, run: LiveRun) -> None:
        self.owns_state = False  # whether this process says how the run turned out
        self._run = run
        self._exit_status: int | None = None
        self._task: asyncio.Task[None] | None = None

    def pause(self) -> None:
        self._run.secrets.needed = False
        self._run.trials.pause()

    def halt(self, *, detach: bool = False, exit_status: int | None = None) -> None:
        run = self._run
        self._exit_status = exit_status or self._exit_status
        if detach:
            run.turns.hurried.set()
        self.pause()
        if not (run.turns.hurried.is_set() or run.turns.fault or run.turns.closed):
            run.is_stopping = True
            run.reserves.empty()
        run.turns.halted.set()
        run.turns.wake_waiters()

    async def aclose(self, *, detach: bool = False) -> None:
        self.halt(detach=detach)
        self._task = self._task or asyncio.create_task(self._close())
        await asyncio.shield(self._task)

    async def _close(self) -> None:
        run = self._run
        try:
            for search in run.searches.values():
                search.review()
            if not run.turns.fault:
                await self._stop_trials()
            for search in run.searches.values():
                await search.aclose()
            await run.cleanup.flush()
            await run.provenance.finish()
            await run.mover.finish(0 if run.turns.hurried.is_set() else _STOP_PATIENCE)
        except Exception as error:
            run.turns.crash(error)
        finally:
            is_over = self.owns_state and run.has_news and not run.turns.hurried.is_set()
            hook = Hook(run.record) if is_over and run.record.meta.on_end else None
            with contextlib.closing(run.record), contextlib.closing(run.turns):
                await run.fleet.aclose()
                if self.owns_state:
                    self._record_end()
                await asyncio.sleep(0)  # a last turn tells the listeners
            if hook:
                await self._call(hook)

    async def _call(self, hook: Hook) -> None:
        run = self._run

        def tell(text: str) -> None:
            run.events.deliver(Event(kind="notice", message=text))

        either = [asyncio.create_task(w) for w in (hook.run(tell), run.turns.hurried.wait())]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        for task in either:
            task.cancel()

    async def _stop_trials(self) -> None:
        run = self._run
        hurried, is_busy = run.turns.hurried, run.attempts.is_busy
        run.health.close()
        run.settler.carry_out_rulings()
        for trial in () if hurried.is_set() else tuple(run.trials.unfinished.values()):
            if trial.group.spec.search is None:
                run.trials.stop(trial, "cancelled", "its pool was closed")
            elif trial.attempt:
                run.attempts.stop(trial.attempt, "interrupted")

        def is_over(*, with_fetching: bool) -> bool:
            busy = (each for each in run.fleet if is_busy(each, with_fetching=with_fetching))
            return hurried.is_set() or not any(each.may_answer_soon for each in busy)

        for each in run.fleet:
            each.try_once_more()
        grace = max((group.spec.trial.grace for group in run.groups.values()), default=0)
        with contextlib.suppress(Error):
            await run.turns.until(lambda: is_over(with_fetching=False), grace + _STOP_PATIENCE)
            # A pool's trials cannot be resumed, so their artifacts come now or never.
            patience = _LAST_DOWNLOADS if run.record.meta.config else _STOP_PATIENCE
            await run.turns.until(lambda: is_over(with_fetching=True), patience)
        self._tell_what_is_left()
        run.reserves.forget_departed()

    def _tell_what_is_left(self) -> None:
        run, run_id, is_busy = self._run, self._run.record.id, self._run.attempts.is_busy
        run.reserves.homecoming.tell(is_last=True)
        if any(p.is_fetching and not p.complete for each in run.attempts.open for p in each.parts):
            run.events.notice(
                f"Some artifacts are not here yet. `remotetrial resume {run_id}` goes on."
            )
        if names := [host.name for host in run.fleet if is_busy(host, with_fetching=False)]:
            run.events.notice(
                f"Trials may still be running on {', '.join(names)}."
                f"{going_on(run.reserves.ends())} `remotetrial stop {run_id}` ends them, and "
                f"`remotetrial resume {run_id}` takes them back."
            )

    def _record_end(self) -> None:
        run = self._run
        meta, searches = run.record.meta, list(run.searches.values())
        whole = not run.trials.unfinished and all(each.done.is_set() for each in searches)
        whole = whole and bool(run.groups or not meta.config)
        meta.error = next((str(each.error) for each in searches[-1:] if each.error), None)
        is_refused = any(isinstance(each.error, ConfigError) for each in searches[-1:])
        meta.exit_status = self._exit_status or (2 if is_refused else None)
        failed = meta.error or any(each.gave_up for each in searches)
        meta.state = "failed" if failed else "finished" if whole else "stopped"
        if not run.turns.hurried.is_set():
            run.releases.end()
        run.board.publish(is_last=True)
        run.turns.commit()
