"""`repeat`, `goal`, `target` and `warm_start` as config keys, and what may grow on resume."""

import jsonschema
import pytest

from remotetrial.config import dump_config, read_config, read_search, restore_config, schema
from remotetrial.errors import ConfigError
from remotetrial.search.growth import obstacle

BOTH = {"acc": "maximize", "ms": "minimize"}


def search(space=None, **keys):
    return read_search(space or {"x": [1, 2]}, {"goal": "maximize", "trials": 4, **keys})[1]


def test_the_keys_are_stored_set_and_in_the_schema(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/journal.sqlite").touch()
    (tmp_path / "c.yml").write_text(
        "command: t {{flags}}\ngoal: {acc: Maximize}\nrepeat: {seed: [0]}\nwarm_start: [old, id]"
    )
    changes = ["goal.val.ms=minimize", "repeat.data.Fold=[a, b]", "target=9e-1"]
    config = read_config(tmp_path / "c.yml", changes)
    keys = dump_config(config)
    assert {name: keys[name] for name in ("goal", "repeat", "target", "warm_start")} == {
        "goal": {"acc": "maximize", "val.ms": "minimize"},
        "repeat": {"seed": [0], "data.Fold": ["a", "b"]},
        "target": 0.9,
        "warm_start": [str(tmp_path / "old"), "id"],
    }
    assert restore_config(keys) == config
    jsonschema.validate(keys, schema())


def test_one_objective_is_goal_and_metric():
    assert search(goal={"acc": "minimize"}) == search(goal="minimize", metric="acc")


def test_a_repeat_that_the_command_does_not_pass_is_noted(tmp_path):
    (tmp_path / "c.yml").write_text("command: t {{x}}\nspace: {x: [1]}\nrepeat: {seed: [0, 1]}")
    assert "varies `seed`, which `command` does not" in read_config(tmp_path / "c.yml").notes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(
            ({"goal": BOTH, "search": name, "resumable": True}, f"`{name}` search takes one obj")
            for name in ("cmaes", "asha", "hyperband", "bohb", "pbt")
        ),
        ({"goal": BOTH, "pruner": "median"}, "`median` pruner judges one objective"),
        ({"goal": BOTH, "metric": "ms"}, "Leave `metric` out"),
        ({"goal": ["maximize", "minimize"]}, "or a mapping such as"),
        ({"goal": {"acc": "high"}}, "`acc` must be `maximize` or `minimize`"),
        ({"goal": {"acc": "maximize", "ACC": "minimize"}}, "one metric twice"),
        ({"repeat": 3}, "parameters with lists of values"),
        ({"repeat": {"seed": 5}}, "a list of its values"),
        ({"repeat": {"seed": []}}, "a list of its values"),
        ({"repeat": {"seed": [1, 1]}}, "a value twice"),
        ({"repeat": {"a": range(40), "b": range(40)}}, "1600 times. The most is 1000"),
        ({"repeat": {"x": [0, 1]}}, "in both `space` and `repeat`"),
        ({"target": 1, "goal": None}, "`target` needs a `goal`"),
        ({"target": "high"}, "a finite number"),
        ({"warm_start": "old", "search": "asha"}, "`asha` search .* cannot use `warm_start`"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(keys, message):
    with pytest.raises(ConfigError, match=message):
        search(**keys)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ([1, 2], [3, 2, 1], None),
        (1, [1, 2], None),
        ([1, 2], {"int": [0, 9]}, None),
        ([0.1, 0.2], {"uniform": [0, 1]}, None),
        ({"int": [2, 8], "step": 2}, {"int": [0, 10**12]}, None),
        ({"loguniform": [1e-4, 1e-2]}, {"loguniform": [1e-6, 1e-2]}, None),
        ([{"_name": "a", "m": [1]}], [{"_name": "b"}, {"_name": "a", "m": [1, 2]}], None),
        ([1, 2], [2, 3], "lose the value 1 of `x`"),
        ([1, 2], [1.0, 2.0], "lose the value 1 of `x`"),
        ({"int": [2, 8], "step": 2}, {"int": [1, 9], "step": 2}, "lose the value 2"),
        ({"uniform": [0, 1]}, {"uniform": [0.5, 2]}, "lose the value 0.0"),
        ({"uniform": [0, 1]}, [0.0, 1.0], "no longer be a continuous range"),
        ([{"_name": "a"}], [{"_name": "b"}], 'lose the option "a"'),
        ([{"_name": "a"}], [{"_name": "a", "m": [1]}], "earlier trials have no `m`"),
    ],
)
def test_a_space_may_only_gain(old, new, why):
    found = obstacle(search({"x": old}, search="tpe"), search({"x": new}, search="tpe"))
    assert why in found if why else found is None


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ({"repeat": {"s": [0]}}, {"repeat": {"s": [1, 0]}}, None),
        ({}, {"repeat": {"s": [0, 1]}}, None),
        ({"space": {"s": 0}}, {"space": {"s": 0}, "repeat": {"s": [0, 1]}}, None),
        ({"space": {"s": 7}}, {"space": {"s": 7}, "repeat": {"s": [0, 1]}}, "lose the value 7"),
        ({"repeat": {"s": [0, 1]}}, {"repeat": {"s": [1, 2]}}, "lose the value 0"),
        ({"repeat": {"s": [0]}}, {}, "lose the value 0"),
        ({"repeat": {"s": [0]}}, {"repeat": {"s": [0], "fold": [1]}}, "have no `fold`"),
        ({"search": "asha"}, {"search": "asha", "repeat": {"s": [0]}}, "has promoted points"),
    ],
)
def test_repeats_may_only_gain(old, new, why):
    found = obstacle(search(**old), search(**new))
    assert why in found if why else found is None
