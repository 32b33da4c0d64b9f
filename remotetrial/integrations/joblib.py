"""A joblib backend, through which scikit-learn's searches run on a pool's machines."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Unpack

from ..api.client import parts_of
from ..api.executor import TrialFuture
from ..api.keywords import TrialKeys
from ..api.pickling import Invocation
from ..api.pool import Pool
from ..api.trials import Submission, cancel_all
from ..code.snapshot import Snapshot
from ..config import read_trial
from ..errors import MissingExtra

try:
    from joblib.parallel import AutoBatchingMixin, ParallelBackendBase
except ImportError:
    raise MissingExtra("The joblib backend", "joblib") from None

__all__ = ["Backend"]

_FEWEST_JOBS = 2  # with one, joblib would do the work here and never call the backend


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """A backend for `joblib.parallel_config(backend=...)`. The keywords are the trial keys.

    Each batch of calls is one trial. The machines need joblib. `n_jobs` defaults to every slot,
    and `n_jobs=1` makes joblib work on this computer, as with any backend.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True
    MIN_IDEAL_BATCH_DURATION = 1.0  # a batch is a process, which may have to import much
    MAX_IDEAL_BATCH_DURATION = 20.0

    def __init__(self, pool: Pool, **keys: Unpack[TrialKeys]) -> None:
        super().__init__()
        self._pool = pool
        self._session, self._planner = parts_of(pool)
        self._keys = keys
        self._settings = read_trial(keys, self._session.notice)
        self._snapshot: Snapshot | None = None
        self._pending: set[TrialFuture] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        self._pool.slots(**self._keys)  # waits for the machines
        width = self._session.width(self._settings)
        return max(_FEWEST_JOBS, width + 1 + (n_jobs or -1))

    def start_call(self) -> None:
        self._snapshot = self._planner.snapshot()

    def submit(self, func: Any, callback: Callable[[Any], object] | None = None) -> Future[Any]:
        try:
            future = self._start(func)
        except Exception as error:  # joblib submits from callbacks, where it would be lost
            future = Future()
            future.set_exception(error)
        if callback:
            future.add_done_callback(callback)
        return future

    def _start(self, batch: Any) -> Future[Any]:
        parts = [each for f, args, kwargs in batch.items for each in (*args, *kwargs.values(), f)]
        invocation = Invocation(batch, kwargs={}, wants_error=True, parts=parts)
        task = self._planner.function(
            invocation, {"calls": len(batch)}, self._settings, self._snapshot
        )
        future = self._session.call(lambda: TrialFuture(Submission(self._session, task)))
        self._pending.add(future)
        future.add_done_callback(lambda _: self._pending.discard(future))
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        submissions = [future._submission for future in self._pending.copy()]
        cancel_all(self._session, submissions, "joblib gave up its call")

    def terminate(self) -> None:
        """The pool stays open."""
        self.reset_batch_stats()
