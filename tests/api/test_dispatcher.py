import asyncio

import pytest

import remotetrial as rt
from remotetrial.api import threads
from tests.api.trials import gated
from tests.support.waiting import eventually


async def test_the_verbs(hosts):
    before = asyncio.all_tasks()
    async with rt.Dispatcher(hosts) as dispatcher:

        async def listen():
            return [event async for event in dispatcher.events()]

        listener = asyncio.create_task(listen())
        trials = [dispatcher.submit(lambda x: [x], {"x": x}, gpus=1) for x in range(3)]
        assert [each.value for each in await asyncio.gather(*trials)] == [[0], [1], [2]]
        with pytest.raises(rt.TrialError, match="ZeroDivisionError"):
            await dispatcher.submit(lambda: 1 / 0, gpus=0)
        search = await dispatcher.search(lambda x: x, {"x": [1, 2]}, goal="maximize", gpus=1)
        assert search.best.value == 2 and len(search.trials) == 2
        assert await dispatcher.slots(gpus=1) == 4 and len(await dispatcher.gpus()) == 2
    own = [event for event in await listener if event.trial == 1]
    assert [event.kind for event in own] == ["started", "ended"] and own[1].result.value == [1]
    assert asyncio.all_tasks() == before


async def test_cancelling_a_wait_leaves_the_trial(hosts, tmp_path):
    dispatcher = await rt.Dispatcher(hosts[0])
    try:
        kept, dropped = (
            dispatcher.submit(gated, {"gate": str(tmp_path / name)}, gpus=1) for name in "ab"
        )
        await eventually(lambda: kept.state == dropped.state == "running")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(kept, 0.01)
        with pytest.raises(rt.Error, match="still running"):
            await kept.result(timeout=0.01)
        dropped.cancel()
        (tmp_path / "a").touch()
        assert (await kept).value == 1
        with pytest.raises(rt.TrialError, match="cancelled"):
            await dropped
    finally:
        await dispatcher.aclose()


async def test_its_executor_serves_the_loop_and_refuses_to_block_it(hosts):
    async with rt.Dispatcher(hosts[0]) as dispatcher:
        executor = dispatcher.executor(gpus=1)
        assert await asyncio.get_running_loop().run_in_executor(executor, pow, 2, 5) == 32
        future = executor.submit(abs, -3)
        for blocking in (future.result, future.exception, executor.shutdown):
            with pytest.raises(rt.Error, match="wrap_future"):
                blocking()
        assert await asyncio.wrap_future(future) == 3


async def test_it_must_be_opened(home):
    with pytest.raises(rt.ConfigError, match="async with"):
        rt.Dispatcher().submit("true")
    assert not list(home.iterdir())


def test_a_reader_that_falls_behind_is_told(monkeypatch):
    monkeypatch.setattr(threads, "KEPT", 2)
    events = threads.EventLog()
    for trial in range(5):
        events.add(rt.Event(kind="started", trial=trial))
    (gap, *kept), position, news = events.since(0)
    assert gap.message.startswith("3 earlier") and [each.trial for each in kept] == [3, 4]
    assert not news and events.since(position)[0] == []
