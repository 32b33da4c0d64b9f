"""How a `concurrency` is split, and how trials are dealt."""

import math
import random

from remotetrial.engine.reserves.dealing import Line, soonest, surplus
from remotetrial.engine.reserves.shares import split


def test_shares_cover_what_runs_and_use_the_limit_up():
    rng = random.Random(0)
    for _ in range(2000):
        most = {name: rng.randrange(9) for name in "abcd"}
        likely = {name: rng.uniform(0, size) for name, size in most.items()}
        running = {name: rng.randint(0, size) for name, size in most.items()}
        before = {name: rng.randrange(9) for name in most}
        limit = sum(running.values()) + rng.randrange(12)
        shares = split(limit, running, before, likely, most)
        assert sum(shares.values()) == min(limit, sum(most.values()))
        assert all(running[name] <= shares[name] <= most[name] for name in most)
        assert split(limit, running, shares, likely, most) == shares


def test_a_lowered_limit_is_never_passed():
    assert sum(split(3, {"a": 4, "b": 4}, {"a": 4, "b": 4}, {"a": 4, "b": 4}).values()) == 3


def line(name, cost, length=0.0, horizon=math.inf, room=999):
    return Line(name, {0: cost}, {0: horizon}, length, room)


def deal(lines, count):
    names = []
    while len(names) < count and (chosen := soonest(lines, 0)):
        chosen.change(0, 1)
        names.append(chosen.name)
    return [names.count(each.name) for each in lines]


def test_reserves_are_dealt_to_run_out_together():
    lines = [line("fast", 1), line("slow", 4), line("behind", 1, length=20)]
    assert deal(lines, 70) == [40, 10, 20]


def test_a_reserve_ends_at_its_horizon_or_its_cap():
    assert deal([line("a", 2, horizon=10), line("b", 1, room=3)], 99) == [5, 3]


def test_trials_move_only_when_that_is_worth_it():
    def moved(length):
        lines = [line("long", 1, length), line("short", 1, 100)]
        return len(list(surplus(lines[0], ((trial, 0) for trial in range(length)), lines)))

    assert (moved(104), moved(140)) == (0, 20)
