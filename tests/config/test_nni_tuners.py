import pytest

from remotetrial.config.algorithms import Algorithm
from remotetrial.config.nni_tuners import ASSESSORS, NOT_OFFERED, TUNERS
from remotetrial.model.space import Points
from remotetrial.search import Explorer

HEAD = "trialCommand: x\nsearchSpace: {a: {_type: choice, _value: [{b: 1}, {b: 2}]}}\n"


@pytest.mark.parametrize(
    ("name", "sampler", "goal", "substituted"),
    [
        ("TPE", "tpe", "minimize", False),
        ("tpe_legacy", "tpe", "minimize", False),
        ("Random", "random", None, False),
        ("GridSearch", "grid", None, False),
        ("Hyperband", "hyperband", "maximize", False),
        ("BOHB", "bohb", "maximize", False),
        ("Anneal", "tpe", "minimize", True),
        ("Evolution", "nsgaii", "maximize", True),
        ("MetisTuner", "tpe", "maximize", True),
        ("SMAC", "tpe", "maximize", True),
        ("DNGOTuner", "tpe", "maximize", True),
    ],
)
def test_each_tuner_s_sampler_and_default_goal(read, name, sampler, goal, substituted):
    config = read(HEAD + f"tuner: {{name: {name}}}")
    assert (config.search.sampler.name, config.search.goal) == (sampler, goal)
    assert sum("runs instead" in note for note in config.notes) == substituted
    assert sum("default in NNI" in note for note in config.notes) == bool(goal)


@pytest.mark.parametrize(("installed", "sampler"), [(object(), "gp"), (None, "tpe")])
def test_gp_falls_back_without_its_packages(read, monkeypatch, installed, sampler):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: installed)
    config = read(HEAD + "tuner: {name: GPTuner, classArgs: {optimize_mode: minimize}}")
    assert config.search.sampler.name == sampler
    assert len(config.notes) == (sampler == "tpe")


@pytest.mark.parametrize("name", TUNERS | ASSESSORS)
async def test_the_search_takes_every_argument_that_is_passed_on(read, name):
    special = {"exec_mode": "serial", "parallel_optimize": True, "random_fraction": 0.5}
    special |= dict.fromkeys(["fraction", "factor", "resample_probability"], 0.25)
    builtin = (TUNERS | ASSESSORS)[name]
    arguments = {key: special.get(key, 4) for key in builtin.options}
    role = "tuner" if name in TUNERS else "assessor"
    search = read(HEAD + f"{role}: {{name: {name}, classArgs: {arguments}}}").search
    algorithm = search.sampler if name in TUNERS else search.pruner
    assert list(algorithm.options.values()) == list(arguments.values())
    explorer = Explorer(search, compat=True, label="test", notify=pytest.fail)
    try:
        assert (await explorer.draw()).index == 0
    finally:
        await explorer.aclose()


def test_arguments_are_honoured_or_reported(read):
    arguments = "{optimize_mode: maximize, seed: 3, tpe_args: {n_startup_jobs: 5, gamma: 0.2}}"
    config = read(HEAD + f"tuner: {{name: TPE, classArgs: {arguments}}}")
    assert config.search.sampler == Algorithm("tpe", 3, {"n_startup_trials": 5})
    assert config.notes == ("config.yml:3: `tpe` runs without TPE's `gamma`.",)


def test_batch_lists_whole_points(read, refusal):
    assert read(HEAD + "tuner: {name: BatchTuner}").search.space == Points(({"b": 1}, {"b": 2}))
    text = "trialCommand: x\ntuner: {name: Batch}\nsearchSpace: {a: [1], b: [2]}"
    assert "a space of one `choice`" in refusal(text)


def test_an_assessor_follows_the_tuner_s_goal_or_gives_its_own(read):
    config = read(HEAD + "tuner: {name: TPE}\nassessor: {name: Medianstop}")
    assert (config.search.pruner, config.search.goal) == (Algorithm("medianstop"), "minimize")
    assert "follows the search's goal" in config.notes[-1]
    assert read(HEAD + "tuner: {name: Random}\nassessor: Medianstop").search.goal == "maximize"


def test_a_budget_search_ignores_an_assessor(read):
    config = read(HEAD + "advisor: {name: Hyperband}\nassessor: {name: Medianstop}")
    assert config.search.pruner is None
    assert "ignores an assessor" in config.notes[0]


@pytest.mark.parametrize("block", [*(f"name: {name}" for name in NOT_OFFERED), "className: my.Own"])
def test_what_is_not_offered_is_named_and_can_be_replaced(read, refusal, block):
    text = HEAD + f"tuner: {{{block}}}"
    [line] = refusal(text).splitlines()
    assert f"`{block.split()[1]}`" in line
    assert "not offered" in line
    assert read(text, "search=tpe", "goal=maximize").search.sampler == Algorithm("tpe")
