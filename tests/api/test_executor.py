import concurrent.futures as futures
import threading

import pytest

import remotetrial as rt
from tests.api.trials import gated
from tests.support.waiting import until


def test_results_come_in_order_and_every_keyword_is_the_functions(pool):
    with pool.executor(gpus=1) as executor:
        assert isinstance(executor, futures.Executor)
        assert list(executor.map(pow, range(6), [2] * 6)) == [0, 1, 4, 9, 16, 25]
        echo = executor.submit(dict, fn=1, gpus=7, self=None)
        silent = executor.submit(lambda: rt.report(1.0))
    assert (echo.result(0), silent.result(0)) == ({"fn": 1, "gpus": 7, "self": None}, None)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)
    assert pool.executor(gpus=0).submit(int, "3").result() == 3


def test_the_functions_own_exception_is_raised(pool):
    class Mine(Exception):
        pass

    class Unloadable(Exception):
        def __init__(self, one, other):
            super().__init__(one)

    def fail(kind, *args):
        raise kind(*args)

    executor = pool.executor(gpus=0)
    error = executor.submit(fail, Mine, "why").exception()
    assert type(error) is Mine and error.args == ("why",)
    assert isinstance(error.__cause__, rt.TrialError) and "in fail" in str(error.__cause__)
    assert f'File "{__file__}"' in str(error.__cause__)
    with pytest.raises(rt.TrialError, match="Unloadable: 1"):
        executor.submit(fail, Unloadable, 1, 2).result()
    with pytest.raises(rt.TrialError, match="exit status 7"):
        executor.submit(fail, SystemExit, 7).result()


def test_only_a_future_that_waits_can_be_cancelled(hosts, tmp_path):
    with rt.Pool(hosts, concurrency=1) as pool:
        executor = pool.executor(gpus=1)
        running = executor.submit(gated, tmp_path / "gate")
        second, third = (executor.submit((tmp_path / "ran").touch) for _ in range(2))
        until(running.running)
        assert not running.cancel() and not second.running()
        assert second.cancel() and second.cancelled() and second.cancel()
        assert futures.wait([second], timeout=60).done == {second}
        with pytest.raises(TimeoutError):
            running.result(0)
        executor.shutdown(wait=False, cancel_futures=True)
        assert third.cancelled()
        (tmp_path / "gate").touch()
        assert set(futures.as_completed([running, third], 60)) == {running, third}
        assert running.result() == 1 and not running.cancel()
    assert not (tmp_path / "ran").exists()


def test_a_callback_may_submit_and_block(pool, tmp_path):
    executor, seen, called = pool.executor(gpus=0), [], threading.Event()

    def callback(future):
        seen.append(executor.submit(abs, -future.result()))
        seen.append(pool.submit(lambda: 5, gpus=0).result().value)
        with pytest.raises(rt.Error, match="callback cannot wait"):
            seen[0].result(30)
        called.set()

    executor.submit(gated, tmp_path / "gate", 4).add_done_callback(callback)
    (tmp_path / "gate").touch()
    assert called.wait(60) and (seen[0].result(), seen[1]) == (4, 5)


def test_closing_the_pool_resolves_every_future(hosts, tmp_path):
    with rt.Pool(hosts[0], concurrency=1) as pool:
        executor = pool.executor(gpus=1)
        both = [executor.submit(gated, tmp_path / "no") for _ in range(2)]
        until(both[0].running)
    for future in both:
        with pytest.raises(rt.TrialError, match="its pool was closed"):
            future.result(0)
    with pytest.raises(RuntimeError):
        executor.submit(int)
