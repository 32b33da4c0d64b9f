import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from remotetrial.errors import ConfigError, RunError
from remotetrial.record import inbox
from tests.support.waiting import until


def serve(folder, handle):
    async def later(request):
        handle(request)

    asyncio.run(inbox.serve(folder, later))


def exchange(folder, request, handle):
    with ThreadPoolExecutor() as threads, folder.locked():
        asked = threads.submit(inbox.ask, folder, request)
        until(lambda: serve(folder, handle) or asked.done())
    assert list(folder.inbox.iterdir()) == []
    asked.result()


def test_a_request_is_handled_once(folder):
    handled = []
    exchange(folder, {"stop": 3}, handled.append)
    assert handled == [{"stop": 3}]


def test_a_refusal_reaches_the_asker(folder):
    def refuse(request):
        raise ConfigError("There is no trial 3.")

    with pytest.raises(ConfigError, match="There is no trial 3"):
        exchange(folder, {"stop": 3}, refuse)


def test_without_an_answer_the_asker_says_why_and_withdraws(folder, monkeypatch):
    with pytest.raises(RunError, match="is not running"):
        inbox.ask(folder, {})
    monkeypatch.setattr(inbox, "_PATIENCE", 0)
    with folder.locked(), pytest.raises(RunError, match="did not answer"):
        inbox.ask(folder, {})
    assert list(folder.inbox.iterdir()) == []


def test_requests_to_an_earlier_dispatcher_are_dropped(folder):
    (folder.inbox / "1-1.request").write_text("{}")
    inbox.clear(folder)
    handled = []
    serve(folder, handled.append)
    assert handled == []
