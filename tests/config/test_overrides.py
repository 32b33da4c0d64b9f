import pytest

from remotetrial.config.algorithms import Algorithm
from remotetrial.model.machine import Machine
from remotetrial.model.space import Choice, FloatRange

BASE = """
command: x
maxTrialNumber: 5
search: random
env: {A: a}
space: {lr: [1], model.depth: [2]}
machines: [a, {host: b, maxTrialNumberPerGpu: 2}]
"""


def test_the_last_one_wins_in_any_spelling(read):
    assert read(BASE, "trials=6", "max-trial-num=7").search.trials == 7


def test_machines_can_be_given_to_a_file_that_names_none(read):
    assert read("command: x", "machines=[a]").machines == (Machine("a"),)
    assert read("command: x", "machines.0.slots=2").machines == (Machine(slots=2),)


def test_null_removes_a_key(read):
    assert read(BASE, "machines=null").machines == (Machine(),)


def test_dots_reach_inside(read):
    config = read(
        BASE,
        "search.seed=1",
        "env.a=b",
        "space.model.depth=[3, 4]",
        "space.drop.uniform=[0, 1]",
        "machines.0.user=me",
        "machines.1.trials_per_gpu=3",
    )
    assert config.search.sampler == Algorithm("random", 1)
    assert config.trial.env == {"A": "a", "a": "b"}
    assert config.search.space.dimensions == {
        "lr": Choice((1,)),
        "model.depth": Choice((3, 4)),
        "drop": FloatRange(0, 1),
    }
    assert config.machines == (Machine("a", user="me"), Machine("b", trials_per_gpu=3))


def test_nni_s_blocks_can_be_changed(read):
    text = "trialCommand: x\ntuner: {name: TPE}\ntrainingService: {platform: local}"
    config = read(
        text, "tuner.classArgs.optimize_mode=maximize", "trainingService.reuseMode=false", "gpus=1"
    )
    assert (config.search.goal, config.environment.reuse) == ("maximize", False)
    assert (config.trial.gpus, config.trial.gpu_bind) == (1, "all")


@pytest.mark.parametrize(
    "text", ["[0-9]+", r"acc: (\d+)", "a #b", "{{lr}} x", '"$A" b "c"', "1.10"]
)
def test_commands_and_patterns_are_taken_as_typed(read, text):
    config = read(BASE, f"command={text}", f"metric_pattern={text}")
    assert (config.command,) == config.trial.metric_pattern == (text,)


def test_changes_in_both_vocabularies_add_up(read):
    changes = "search.n_startup_trials=2", "tuner.classArgs.seed=3"
    sampler = read("trialCommand: x\ntuner: {name: TPE}", *changes).search.sampler
    assert sampler == Algorithm("tpe", 3, {"n_startup_trials": 2})


def test_quotes_around_a_whole_value_are_yaml_s(read):
    assert read(BASE, "command='a b'").command == "a b"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trials", "write KEY=VALUE"),
        ("trails=2", "did you mean `trials`?"),
        ("trials=0", "1 or more"),
        ("machines.2.user=me", "a position from 0 to 1"),
        ("machines=[a", "invalid YAML"),
    ],
)
def test_a_refusal_names_the_option(refusal, override, message):
    [line] = refusal(BASE, override).splitlines()
    assert line.startswith(f"--set {override.split('=')[0]}: ")
    assert message in line
