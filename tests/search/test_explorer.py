import asyncio
import logging
import subprocess
import sys
import threading
import warnings

import optuna
import pytest

from remotetrial.errors import ConfigError
from remotetrial.model.space import Choice, FloatRange
from remotetrial.search import explorer as explorer_module
from remotetrial.search.worker import Guest, Worker, settled
from tests.search.driving import explorer, run
from tests.support.needs import ROOT

LINE = {"x": FloatRange(0, 1)}

FRESH_PROCESS = """
import asyncio, sys, threading
from remotetrial.model.space import Choice, FloatRange
from tests.search.driving import explorer, run

space = {"x": FloatRange(0, 1), "c": Choice((1, [2]))}

async def main():
    for sampler in ("grid", "random", "hyperband"):
        search = explorer(space, sampler, compat=True, pruner="medianstop")
        await search.check()
        await run(search, lambda point: 1.0, 20)
        await search.aclose()
    tpe = explorer(space, "tpe")
    assert all(tpe.draw_now() for _ in range(50))
    assert not {"optuna", "numpy"} & sys.modules.keys()

    importers = set()
    def note(event, arguments):
        if event == "import" and arguments[0].startswith("optuna"):
            importers.add(threading.current_thread().name)
    sys.addaudithook(note)
    patient = {"name": "patient", "patience": 1}
    noisy = explorer(space, "nsgaiii", pruner=patient, storage="sqlite://")
    for search in (noisy, tpe):
        await run(search, lambda point: point["x"], 12)
        await search.aclose()
    print(importers, threading.active_count())

asyncio.run(main())
"""


def test_optuna_loads_on_use_on_its_own_thread_and_in_silence():
    done = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("{'remotetrial-search'} 1\n", "")


async def test_the_users_own_warnings_and_logs_get_through_while_ours_do_not(caplog):
    def speak(text):
        warnings.warn(text, stacklevel=1)
        logger.warning(text)

    def job(_):
        speak("ours")
        inside.set()
        leave.wait(60)

    logger = optuna.logging.get_logger("optuna.study.study")
    inside, leave, worker = threading.Event(), threading.Event(), Worker()
    logger.addHandler(caplog.handler)
    with warnings.catch_warnings(record=True, action="always") as shown:
        before = list(warnings.filters), list(logger.filters)
        done = Guest(worker, object).call(job)
        await asyncio.to_thread(inside.wait, 60)
        speak("theirs")
        leave.set()
        await settled(done)
        worker.stop()
        await worker.join()
        assert (warnings.filters, logger.filters) == before
    logger.removeHandler(caplog.handler)
    assert [str(each.message) for each in shown] == ["theirs"]
    assert set(caplog.messages) == {"theirs"}
    assert optuna.logging.get_verbosity() == logging.INFO


@pytest.mark.parametrize("cause", ["finish", "close"])
async def test_plain_tpe_holds_its_import_back_until_there_is_a_cause(explore, monkeypatch, cause):
    monkeypatch.setattr(explorer_module, "_HEAD_START", 3600)
    threads = set(threading.enumerate())
    search = explore(LINE, "tpe")
    checking = asyncio.create_task(search.check())
    point = await search.draw()
    await asyncio.sleep(0)
    assert set(threading.enumerate()) <= threads and not checking.done()
    if cause == "finish":
        search.finish(point.index, "succeeded", 1.0)
        await checking
        assert len(set(threading.enumerate()) - threads) == 1
    await search.aclose()
    await checking
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    "settings", [{"sampler": "tpe"}, {"sampler": "bohb"}, {"sampler": "random", "pruner": "median"}]
)
def test_learning_needs_a_goal(settings):
    with pytest.raises(ConfigError, match="Set `goal` to `maximize` or `minimize`"):
        explorer(LINE, goal=None, **settings)


def test_an_option_that_would_do_nothing_is_refused():
    with pytest.raises(ConfigError, match=r"grid has no option `shuffle`\. It takes none"):
        explorer({"x": Choice((1, 2))}, {"name": "grid", "shuffle": True})


async def test_a_pruner_and_a_sampler_share_one_thread(explore):
    threads = set(threading.enumerate())
    search = explore(LINE, "nsgaii", pruner="median")
    await run(search, lambda point: point["x"], 3)
    assert len(set(threading.enumerate()) - threads) == 1
