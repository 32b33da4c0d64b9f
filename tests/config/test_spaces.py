import os

import pytest

from remotetrial.model.space import (
    Branch,
    Choice,
    Constant,
    FloatRange,
    IntRange,
    Nested,
    Normal,
    Points,
    RoundedRange,
)

HEAD = "command: x\nsearch: random\ntrials: 5\nspace:\n"


@pytest.mark.parametrize(
    ("written", "dimension"),
    [
        ("5", Constant(5)),
        ("null", Constant(None)),
        ("[1, [2], {k: 3}]", Choice((1, [2], {"k": 3}))),
        ("{choice: [x]}", Choice(("x",))),
        ("{int: [1, 9], step: 2}", IntRange(1, 9, 2)),
        ("{uniform: [0, 1], step: 0.25}", FloatRange(0.0, 1.0, step=0.25)),
        ("{Log_Uniform: ['1e-5', 1]}", FloatRange(1e-5, 1.0, log=True)),
        ("{_type: choice, _value: [null, true]}", Choice((None, True))),
        ("{_type: randint, _value: [1, 10]}", IntRange(1, 9)),
        ("{_type: randint, _value: [0.5, 3.5]}", IntRange(1, 3)),
        ("{_type: randint, _value: [4]}", IntRange(0, 3)),
        ("{_type: uniform, _value: [0, 1]}", FloatRange(0.0, 1.0)),
        ("{_type: loguniform, _value: [1, 2]}", FloatRange(1.0, 2.0, log=True)),
        ("{_type: quniform, _value: [2, 10, 5]}", RoundedRange(2.0, 10.0, 5.0)),
        ("{_type: qloguniform, _value: [2, 10, 5]}", RoundedRange(2.0, 10.0, 5.0, log=True)),
        ("{_type: normal, _value: [-1, 2]}", Normal(-1.0, 2.0)),
        ("{_type: lognormal, _value: [-1, 2]}", Normal(-1.0, 2.0, log=True)),
        ("{_type: qnormal, _value: [0, 2, 3]}", Normal(0.0, 2.0, q=3.0)),
        ("{_type: qlognormal, _value: [0, 2, 3]}", Normal(0.0, 2.0, log=True, q=3.0)),
        (
            "{_type: choice, _value: [{_name: conv, size: [3, 5]}, {_name: none}]}",
            Nested((Branch("conv", {"size": Choice((3, 5))}), Branch("none", {}))),
        ),
        ("[{_name: conv}, {size: 3}]", Choice(({"_name": "conv"}, {"size": 3}))),
    ],
)
def test_each_form_with_its_value_types(read, written, dimension):
    assert repr(read(f"{HEAD}  a: {written}").search.space.dimensions) == repr({"a": dimension})


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "`a` has no value"),
        ("[.inf]", "must be finite"),
        ("{unifrom: [0, 1]}", "did you mean `uniform`?"),
        ("{uniform: [1, 0]}", "Swap them"),
        ("{uniform: [0, 1, 2]}", "takes 2 numbers"),
        ("{uniform: [0, 1], step: 0}", "above 0"),
        ("{uniform: [0, 1], int: [0, 1]}", "exactly one of"),
        ("{loguniform: [-5, -1]}", "not exponents"),
        ("{loguniform: [1, 2], step: 1}", "`step` goes with"),
        ("{int: [0.5, 2]}", "a whole number"),
        ("{_type: choise, _value: [1]}", "did you mean `choice`?"),
        ("{_type: randint, _value: [3, 3]}", "leaves `high` out"),
        ("{_type: normal, _value: [0, 0]}", "`sigma` above 0"),
        ("{_type: quniform, _value: [0, 1]}", "Write [low, high, q]"),
    ],
)
def test_refusals(refusal, written, message):
    [line] = refusal(f"{HEAD}  a: {written}").splitlines()
    assert line.startswith("config.yml:5: ")
    assert message in line


def test_names_are_exact(read):
    space = read(HEAD + "  lr: 1\n  LR: 2\n  l_r: 3\n  model.depth: 4\n  on: 5").search.space
    assert list(space.dimensions) == ["lr", "LR", "l_r", "model.depth", "on"]


def test_points_keep_their_order_and_repeats(read):
    config = read("command: x\nspace: [{a: 2}, {a: 1, b: [3]}, {a: 2}]")
    assert config.search.space == Points(({"a": 2}, {"a": 1, "b": [3]}, {"a": 2}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"a": []}', "s.json:2: `a` must be a list of one or more"),
        (
            "",
            "s.json: `space` must be a mapping of names to their values, or a list of points, not",
        ),
    ],
)
def test_an_error_in_a_space_s_file_names_that_file(refusal, tmp_path, content, message):
    (tmp_path / "s.json").write_text(content)
    assert refusal("command: x\nspace: s.json").startswith(f"{tmp_path}{os.sep}{message}")
