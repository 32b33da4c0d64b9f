import os
import random

from remotetrial.runner.reserve.shelf import Shelf


def order(trial, group, size):
    return {"key": f"{trial}.1", "work": {"group": group, "params": "é" * size}}


def test_it_keeps_each_groups_line_through_replacements_and_compaction(tmp_path):
    rng, shelf, expected = random.Random(0), Shelf(str(tmp_path)), {}
    for _ in range(1500):
        trials = rng.sample(range(40), 3)
        if rng.random() < 0.3:
            shelf.drop(trials)
            expected = {trial: each for trial, each in expected.items() if trial not in trials}
        else:
            orders = {trial: order(trial, trial % 3, rng.randrange(1000)) for trial in trials}
            shelf.add(orders.values())
            expected |= orders
        firsts = {trial % 3: trial for trial in reversed(expected)}
        assert {group: trial for trial, group in shelf.firsts()} == firsts
    assert {trial: shelf.get(trial) for trial in shelf.trials()} == expected
    assert os.fstat(shelf._fd).st_size < 2 << 20  # of about 9 MB that were written
    assert not list(tmp_path.iterdir())
    shelf.keep_groups({1})
    assert sorted(shelf.trials()) == sorted(trial for trial in expected if trial % 3 == 1)
    shelf.close()
