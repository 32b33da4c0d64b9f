import pytest

from remotetrial.engine.trials.verdict import judge
from tests.engine.attempts import new_attempt, new_trial


def verdict(*outcomes, stop=None, **spec):
    trial = new_trial(settings={"nodes": len(outcomes)}, **spec)
    trial.row.stop = stop
    attempt = new_attempt(trial, *"ab"[: len(outcomes)])
    for part, outcome in zip(attempt.parts, outcomes, strict=True):
        part.outcome = {"ended": 9.0, "sizes": {}, **outcome}
    return judge(attempt)


@pytest.mark.parametrize(
    ("outcome", "kind", "reason"),
    [
        ({"code": 0}, "succeeded", None),
        ({"code": 3}, "failed", "exit status 3"),
        ({"code": 255}, "failed", "exit status 255"),
        ({"code": -11}, "failed", "killed by SIGSEGV"),
        ({"code": -40}, "failed", "killed by signal 40"),
        ({"code": 137}, "failed", "exit status 137 (killed by SIGKILL)"),
        ({"code": 1, "gpu_oom": True}, "failed", "out of GPU memory"),
        ({"code": 2, "rank": -1}, "failed", "`setup` failed with exit status 2"),
        ({"code": None, "error": "no room"}, "failed", "it could not start: no room"),
        ({"code": 0, "stopped": "timeout"}, "failed", "it passed its timeout"),
        ({"code": 0, "stopped": "timeout", "timeout": 9}, "failed", "it passed its timeout of 9 s"),
        ({"code": 0, "stopped": "interrupted"}, "interrupted", "the run was stopped"),
        ({"code": -15, "stopped": "evicted"}, "lost", "a shut down, or its job ended"),
        ({"code": None, "lost": True}, "lost", "its processes on a vanished"),
    ],
)
def test_one_machine(outcome, kind, reason):
    found = verdict(outcome)
    assert (found.kind, found.reason) == (kind, reason)


@pytest.mark.parametrize("stop", ["pruned", "cancelled"])
def test_a_stop_decides_unless_the_trial_had_succeeded(stop):
    assert verdict({"code": 0}, stop=stop).kind == "succeeded"
    assert verdict({"code": 0, "stopped": stop}, stop=stop).kind == stop
    assert verdict({"code": None, "lost": True}, stop=stop).kind == stop


def test_the_rank_that_failed_first_is_the_cause():
    late, first = {"code": 1, "rank": 0, "failed_at": 5}, {"code": 7, "rank": 1, "failed_at": 4}
    stopped = {"code": -15, "rank": 0, "failed_at": 1, "stopped": "another rank"}
    for other in (late, stopped, {"code": 0}):
        assert verdict(other, first).reason == "rank 1 on b: exit status 7"


def test_a_lost_machine_explains_the_other_ranks_failure():
    assert verdict({"code": 1, "failed_at": 1}, {"code": None, "lost": True}).kind == "lost"
