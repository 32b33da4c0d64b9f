"""The rate at which Slurm is asked."""

import types

import pytest

from remotetrial.engine.slurm import queue
from remotetrial.engine.slurm.login import Answer


@pytest.mark.parametrize(("waiting", "most"), [(True, 200), (False, 60)])
async def test_questions_thin_out_in_an_hour_without_news(monkeypatch, waiting, most):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(queue, "time", clock)
    asked = []

    async def run(_):
        asked.append(clock.now)
        return Answer("", None)

    watch = queue.Queue(types.SimpleNamespace(run=run), "ours-", lambda: None)
    while clock.now < 3600:
        await watch.ask()
        clock.now += watch.due_in(waiting=waiting)
    assert asked[:3] == [0, 1, 2]
    assert 30 < len(asked) <= most


def test_submissions_thin_out_while_they_come_to_nothing(monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(queue, "time", clock)
    pause, submitted = queue.Backoff(), []
    while clock.now < 1100:
        if not pause.reason:
            submitted.append(clock.now)
            pause.begin("one job")
            pause.begin("another job")
        clock.now += 1
    assert submitted == [0, 30, 90, 210, 450, 750, 1050]
