"""A space or sweep in another tool's words is refused with a hint, and the hint works."""

import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remotetrial.config import read_search
from remotetrial.config.algorithms import Algorithm
from remotetrial.errors import ConfigError
from remotetrial.model.space import Choice, Constant, FloatRange, IntRange, Normal, RoundedRange

HEAD = "command: x\nsearch: random\ntrials: 5\nspace:\n  a: "
HINT = re.compile(r"Write `(.*?)` as its value")
LOG = FloatRange(1e-5, 0.1, log=True)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{values: [32, 64]}", Choice((32, 64))),
        ("{values: [adam, 'no', null], probabilities: [1, 0, 0]}", Choice(("adam", "no", None))),
        ("{type: choice, values: [1, 2]}", Choice((1, 2))),
        ("{grid_search: [1, 2]}", Choice((1, 2))),
        ("{_value: [1, 2]}", Choice((1, 2))),
        ("{value: 5}", Constant(5)),
        ("{value: {k: 1}}", Choice(({"k": 1},))),
        ("{min: 1, max: 5}", IntRange(1, 5)),
        ("{min: 0.0, max: 1}", FloatRange(0.0, 1.0)),
        ("{low: 0.5, high: 0.1}", FloatRange(0.1, 0.5)),
        ("{low: 2, high: 8, step: 2}", IntRange(2, 8, 2)),
        ("{low: 1e-5, high: 0.1, log: true}", LOG),
        ("{min: '1e-5', max: 0.1, distribution: log_uniform_values}", LOG),
        ("{min: 1e-5, max: 0.1, distribution: log_uniform}", LOG),
        ("{min: -2, max: 0, distribution: log_uniform}", FloatRange(0.135335, 1.0, log=True)),
        ("{min: 0, max: 1, distribution: uniform}", FloatRange(0.0, 1.0)),
        ("{min: 16, max: 64, q: 16, distribution: q_uniform}", IntRange(16, 64, 16)),
        (
            "{min: 16, max: 64, q: 8, distribution: q_log_uniform_values}",
            Choice((16, 24, 32, 48, 64)),
        ),
        ("{qloguniform: [1, 9, 0.5]}", RoundedRange(1.0, 9.0, 0.5, log=True)),
        ("{type: range, bounds: [1e-5, 0.1], log_scale: true}", LOG),
        ("{uniform: [1e-5, 0.1], log: true}", LOG),
        ("{range: [1, 9]}", IntRange(1, 9)),
        ("{range: [0, 1, 0.25]}", FloatRange(0.0, 1.0, step=0.25)),
        ("{randint: [1, 9]}", IntRange(1, 9)),
        ("{_type: int, _value: [1, 9]}", IntRange(1, 9)),
        ("{distribution: log_normal, mu: 1, sigma: 2}", Normal(1.0, 2.0, log=True)),
    ],
)
def test_the_hint_for_a_parameter_gives_what_was_meant(read, refusal, written, meant):
    [line] = refusal(HEAD + written).splitlines()
    assert line.startswith("config.yml:5: `a` ")
    config = read(HEAD + HINT.search(line)[1])
    assert (repr(config.search.space.dimensions["a"]), config.notes) == (repr(meant), ())


def test_in_python_the_hint_is_python():
    with pytest.raises(ConfigError) as caught:
        read_search({"a": {"min": 1e-5, "max": 0.1, "log": True}}, {})
    form = json.loads(HINT.search(str(caught.value))[1])
    _, search = read_search({"a": form}, {"search": "random", "trials": 1})
    assert search.space.dimensions == {"a": LOG}


@pytest.mark.parametrize("written", ["{valuez: [1]}", "{depth: [1, 2]}", "{min: 1}"])
def test_an_unclear_mapping_is_shown_every_form(refusal, written):
    message = refusal(HEAD + written)
    assert "`{uniform: [0, 1]}`" in message and "_value" not in message


KEYS = ["min", "max", "q", "log", "values", "value", "range", "distribution", "mu", "sigma", "int"]
VALUES = [-3, 0, 1, 2.5, 900, 1e200, True, None, "a", [], [1, 4], [0.5, 2, 3], {"k": 1}]
KINDS = ["log_uniform", "q_log_uniform", "int_uniform", "q_normal", "categorical", "uniform"]


@settings(max_examples=300)
@given(
    st.dictionaries(st.sampled_from(KEYS), st.sampled_from(VALUES + KINDS), max_size=2),
    st.fixed_dictionaries(
        {key: st.sampled_from(VALUES[:6]) for key in ("min", "max")},
        optional={"distribution": st.sampled_from(KINDS), "q": st.sampled_from(VALUES[:6])},
    )
    | st.just({}),
)
def test_every_hint_that_is_given_is_accepted(read, keys, bounds):
    try:
        read(HEAD + json.dumps(bounds | keys))
    except ConfigError as error:
        if hint := HINT.search(str(error)):
            assert "a" in read(HEAD + hint[1]).search.space.dimensions


SWEEP = """\
program: train.py
project: mine
method: bayes
metric: {name: val_loss, goal: minimize}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-5, max: 0.1}
  batch: {values: [32, 64]}
  shape: {value: [3, 3]}
  model:
    parameters:
      depth: {min: 2, max: 8}
early_terminate: {type: hyperband, min_iter: 3}
"""


def equivalent(message):
    opening, config, _ = message.split("\n\n")
    assert opening.endswith("is a Weights & Biases sweep. Write it in remotetrial's keys:")
    return textwrap.dedent(config)


def test_a_wandb_sweep_gets_one_error_with_a_config_that_works(read, refusal):
    message = refusal(SWEEP)
    assert message.count("config.yml") == 1 and "leaves out `project`" in message
    assert "metric_pattern: 'val_loss={{val_loss}}'" in message
    config = read(equivalent(message))
    assert (config.command, config.notes) == ("python train.py {{args}}", ())
    search = config.search
    assert search.space.dimensions == {
        "lr": LOG,
        "batch": Choice((32, 64)),
        "shape": Choice(([3, 3],)),
        "model.depth": IntRange(2, 8),
    }
    assert (search.sampler.name, search.goal) == ("tpe", "minimize")
    options = {"min_resource": 3, "reduction_factor": 3}
    assert search.pruner == Algorithm("successivehalving", options=options)


def test_a_wandb_command_and_cap_are_translated(read, refusal):
    sweep = {
        "program": "my app.py",
        "method": "grid",
        "run_cap": 2,
        "metric": {"name": "eval/acc (top.1)", "goal": "maximize"},
        "parameters": {"a": {"values": [1, 2]}},
        "command": ["${env}", "python3", "${program}", "--fast", "${args_no_hyphens}"],
    }
    config = read(equivalent(refusal(json.dumps(sweep), name="sweep.json")))
    assert config.command == "python3 'my app.py' --fast {{overrides}}"
    assert (config.search.trials, config.search.goal) == (2, "maximize")


def test_a_wandb_sweep_is_recognised_as_a_spaces_file(refusal, tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    assert "sweep.yaml: this is a Weights & Biases" in refusal("command: x\nspace: sweep.yaml")


def test_parameters_alone_are_taken_for_the_space(read, refusal):
    assert "did you mean `space`?" in refusal("command: x\nparameters: {a: [1, 2]}")
    assert read("command: x\nspace: {method: [a, b], parameters: [1, 2]}").notes == ()
