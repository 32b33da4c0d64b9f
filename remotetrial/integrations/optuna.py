"""Runs an unchanged Optuna `objective(trial)` on a pool's machines, which need no Optuna."""

from __future__ import annotations

import contextlib
import functools
import json
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import optuna
from optuna.trial import FrozenTrial, TrialState

from ..api.client import parts_of
from ..api.keywords import TrialKeys
from ..api.parameters import for_record
from ..api.pickling import Invocation
from ..api.pool import Pool
from ..api.threads import STOP_PATIENCE
from ..api.trials import Submission, cancel_all
from ..config import read_search
from ..engine import Question
from ..errors import ConfigError
from ..inside.optuna_trial import run_objective
from ..model.ranking import Goal
from ._optuna_answers import Answers, TrialOnMachine, as_builtin

__all__ = ["optimize"]

_LOOK_AGAIN = 0.25  # for slots that have appeared


def optimize(
    study: optuna.Study,
    objective: Callable[[optuna.Trial], float | Sequence[float]],
    pool: Pool,
    n_trials: int | None = None,
    *,
    duration: float | str | None = None,
    concurrency: int | None = None,
    catch: type[Exception] | Iterable[type[Exception]] = (),
    callbacks: Iterable[Callable[[optuna.Study, FrozenTrial], None]] | None = None,
    **keys: Unpack[TrialKeys],
) -> None:
    """Does what `study.optimize(objective, n_trials)` does, with a trial on each free slot.

    The study, its sampler and the `callbacks` stay in the calling thread. No trial starts after
    `duration`; `timeout`, like the other keywords, is a trial key. An error that `catch` does not
    name, or an interrupt, ends the running trials and is raised.
    """
    limits = {"trials": n_trials or None, "duration": duration, "concurrency": concurrency}
    if stray := keys.keys() - TrialKeys.__annotations__.keys():
        raise ConfigError(
            f"`optimize` has no keyword `{min(stray)}`. It takes `n_trials`, `duration`, "
            "`concurrency`, `catch`, `callbacks`, and the trial keys, such as `gpus`."
        )
    if keys.get("timeout") is not None and n_trials is None and duration is None:
        raise ConfigError(
            "Here `timeout` limits each trial, so this study would never end. For Optuna's "
            "`timeout` write `duration`; or add `n_trials`."
        )
    if n_trials != 0:
        caught = (catch,) if isinstance(catch, type) else tuple(catch)
        _Optimization(study, objective, pool, {**keys, **limits}, caught, callbacks).run()


class _Open:
    """An Optuna trial that has not been told its end."""

    submission: Submission

    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial
        self.answers = Answers(trial)
        self.pruned = False
        self.error: Exception | None = None  # of a message that waited for no answer


class _Optimization:
    def __init__(
        self,
        study: optuna.Study,
        objective: Callable[[optuna.Trial], Any],
        pool: Pool,
        keys: Mapping[str, Any],
        catch: tuple[type[Exception], ...],
        callbacks: Iterable[Callable[[optuna.Study, FrozenTrial], None]] | None,
    ) -> None:
        self._session, self._planner = parts_of(pool)
        self._settings, self._limits = read_search(None, keys, self._session.notice)
        if self._settings.ranks * self._settings.nodes > 1:
            raise ConfigError("An Optuna objective runs as one process. Drop `ranks` and `nodes`.")
        self._study = study
        self._objective = objective
        self._catch = catch
        self._callbacks = list(callbacks or ())
        self._snapshot = self._planner.snapshot()  # once: a study's file may lie in `code`
        self._actions: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._open: set[_Open] = set()
        self._asked = 0
        self._began = time.monotonic()

    def run(self) -> None:
        with _stoppable(self._study) as is_stopped:
            try:
                while True:
                    while not is_stopped() and self._wants_more() and self._has_room():
                        self._start()
                    if not self._open:
                        return
                    with contextlib.suppress(queue.Empty):
                        self._actions.get(timeout=_LOOK_AGAIN)()
            finally:
                self._abandon()

    def _wants_more(self) -> bool:
        trials, duration = self._limits.trials, self._limits.duration
        in_time = duration is None or time.monotonic() - self._began < duration
        return in_time and (trials is None or self._asked < trials)

    def _has_room(self) -> bool:
        width = self._session.width(self._settings)
        return len(self._open) < min(width, self._limits.concurrency or width)

    def _start(self) -> None:
        self._asked += 1
        self._open.add(entry := _Open(self._study.ask()))
        arguments = TrialOnMachine(entry.trial), self._objective
        invocation = Invocation(run_objective, arguments, {}, wants_error=True, parts=arguments[1:])
        task = self._planner.function(invocation, {}, self._settings, self._snapshot, self._goal())

        def submit() -> None:
            on_ask = functools.partial(self._post, self._answer, entry)
            entry.submission = Submission(self._session, task, on_ask)
            entry.submission.over.then(lambda: self._post(self._finish, entry))

        self._session.call(submit)

    def _post(self, action: Callable[..., None], *arguments: Any) -> None:
        self._actions.put(functools.partial(action, *arguments))

    def _answer(self, entry: _Open, question: Question) -> None:
        if question.message is None:  # the objective's own use of the reserved key
            return
        method, *arguments = question.message
        answer: dict[str, Any] = {"value": None}
        try:
            if method == "pruned":
                entry.pruned = True
                entry.submission.stop("pruned", "its objective raised TrialPruned")
            else:
                answer["value"] = getattr(entry.answers, method)(*arguments)
        except Exception as error:
            answer = {"error": as_builtin(error)}
            if question.id is None:
                entry.error = entry.error or error
        if question.id is None:
            return
        data = json.dumps([question.id, answer]).encode()
        parameters = for_record(entry.trial.params) if method.startswith("suggest") else None
        self._session.order(lambda engine: engine.answer(question, data, parameters))

    def _finish(self, entry: _Open) -> None:
        result, error = entry.submission.record(), entry.error
        values, state = None, TrialState.PRUNED if entry.pruned else None
        if not (entry.pruned or error):
            try:
                values = entry.submission.returned()
            except Exception as raised:
                error = raised
        self._open.remove(entry)
        frozen = self._study.tell(entry.trial, values, TrialState.FAIL if error else state)
        _announce(frozen, result.machine, error)
        # One trial cancelled from outside is no reason to end the study. A closed pool is, and so
        # is a trial that no machine would start.
        if result.state == "cancelled":
            self._session.call(self._session.engine.check_open)
        elif error and not (result.attempts and isinstance(error, self._catch)):
            raise error
        for callback in self._callbacks:
            callback(self._study, frozen)

    def _goal(self) -> tuple[str, Goal] | None:
        """Stored with the trials, so that `status` can name the study's best."""
        first, *others = self._study.directions
        goal: Goal = "maximize" if first is optuna.study.StudyDirection.MAXIMIZE else "minimize"
        return None if others else (self._study.study_name, goal)

    def _abandon(self) -> None:
        """A trial left running in the study would keep the sampler away from its point."""
        entries = self._session.call(lambda: [e for e in self._open if hasattr(e, "submission")])
        submissions = [entry.submission for entry in entries]
        cancel_all(self._session, submissions, "its study ended")
        for entry in self._open:
            self._study.tell(entry.trial, state=TrialState.FAIL, skip_if_finished=True)
        deadline = time.monotonic() + STOP_PATIENCE
        for submission in submissions:
            submission.over.block(max(0, deadline - time.monotonic()))


@contextlib.contextmanager
def _stoppable(study: optuna.Study) -> Iterator[Callable[[], bool]]:
    """Outside its own loop, Optuna refuses `study.stop()`, which grid samplers and callbacks call.

    These two attributes are all that this module uses of Optuna's private names.
    """
    study._stop_flag, study._thread_local.in_optimize_loop = False, True
    try:
        yield lambda: study._stop_flag
    finally:
        study._thread_local.in_optimize_loop = False


def _announce(trial: FrozenTrial, machine: str | None, error: Exception | None) -> None:
    """On Optuna's logger, where `study.optimize` reports each trial."""
    logger = optuna.logging.get_logger("optuna.study")
    text = f"Trial {trial.number} with parameters {trial.params} on {machine or 'no machine'}"
    if trial.state is TrialState.COMPLETE:
        logger.info(f"{text} finished with {', '.join(map(str, trial.values))}.")
    elif trial.state is TrialState.PRUNED:
        logger.info(f"{text} was pruned.")
    else:
        logger.warning(f"{text} failed: {error or 'it gave no usable value'}")
