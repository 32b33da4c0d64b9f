from pathlib import Path

import pytest

from remotetrial.config import read_config
from remotetrial.config.algorithms import Algorithm
from remotetrial.config.settings import Config, EnvironmentSettings, SearchSettings, TrialSettings
from remotetrial.errors import ConfigError
from remotetrial.model.machine import Machine
from remotetrial.model.space import Choice, FloatRange, Product


def test_a_whole_file(read, tmp_path):
    config = read("""
        command: python train.py --lr {{lr}} --batch {{batch}}
        setup: conda activate ml
        gpus: 1
        space:
          lr: {loguniform: [1e-5, 1e-1]}
          batch: [32, 64, 128]
        metric_pattern: 'accuracy=([-+.0-9eE]+)'
        goal: maximize
        trials: 100
        machines:
          - gpu1
          - {host: gpu2, trials_per_gpu: 2}
    """)
    assert config == Config(
        command="python train.py --lr {{lr}} --batch {{batch}}",
        trial=TrialSettings(gpus=1, metric_pattern=("accuracy=([-+.0-9eE]+)",)),
        environment=EnvironmentSettings(code=tmp_path, setup="conda activate ml"),
        search=SearchSettings(
            space=Product({"lr": FloatRange(1e-5, 0.1, True), "batch": Choice((32, 64, 128))}),
            sampler=Algorithm("tpe"),
            goal="maximize",
            trials=100,
        ),
        machines=(Machine("gpu1"), Machine("gpu2", trials_per_gpu=2)),
    )
    assert (config.source, config.notes) == (tmp_path / "config.yml", ())


def test_a_command_is_enough(read, tmp_path):
    assert read("command: x") == Config(command="x", environment=EnvironmentSettings(code=tmp_path))


def test_paths_start_at_the_file_and_expand_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "src").mkdir()
    (tmp_path / "c.yml").write_text(
        "command: x\ncode: src\nmachines: [{host: a, key_file: ~/key, work_dir: ~/w}]"
    )
    config = read_config("~/c.yml")
    assert config.environment.code == tmp_path / "src"
    assert Path(config.machines[0].key_file) == tmp_path / "key"
    assert config.machines[0].work_dir == "~/w"


def test_all_errors_come_together_in_line_order(refusal):
    text = "command: x\ngpus: many\ntrials_per_gpus: 2\ntimeout: 0s\nspace:\n  a: []\nGPUs: 1\n"
    assert refusal(text).splitlines() == [
        "config.yml:2: `gpus` must be a whole number, 0 or more, not `many`.",
        "config.yml:3: unknown key `trials_per_gpus`; did you mean `trials_per_gpu`?",
        "config.yml:4: `timeout` must be a time above zero, such as `90s`, `10m` or `1h30m`, "
        "not `0s`.",
        "config.yml:6: `a` must be a list of one or more choices, not an empty list.",
        "config.yml:7: `GPUs` is already set as `gpus` on line 2. Keep one of the two.",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "config.yml: the file is empty"),
        ("gpus: 1", "`command` is missing"),
        ("- a\n- b", "must be a mapping"),
        ("command: x\nzzz: 1", "config.yml:2: unknown key `zzz`. The keys are listed in"),
        ("command: x\ncommand: y", "config.yml:2: `command` is already set on line 1"),
        ("command: x\ntrialCommand: y", "`trialCommand` is already set as `command`"),
        ("command: x\ncode: gone", "gone, which is not a folder here"),
        ("command: x {{lr}}\nspace: {rate: [1]}", "config.yml:1: "),
        ("command: x {{b}}\nspace: [{a: 1, b: 2}, {a: 1}]", "config.yml:1: "),
        ("command: x\nsearch: tpee", "did you mean `tpe`?"),
        ("command: x\npruner: {seed: 1}", "`pruner` has no `name`"),
        ("command: x\ngpu_indices: [0]", "`gpu_indices` is a machine's key"),
        ("command: x\ngpus:1", "a space after it"),
        ("command: x\nsearch: tpe\ntrials: 5", "needs a `goal`"),
        ("command: x\npruner: median", "a pruner needs a `goal`"),
        ("command: x\nsummary: best", "`summary: best` needs a `goal`"),
        ("command: x\nsearch: random", "Set `trials` or `duration`"),
        ("command: x\nsearch: grid\nspace: {a: {uniform: [0, 1]}}", "every value of `a`"),
    ],
)
def test_one_fault_gives_one_message(refusal, text, message):
    [line] = refusal(text).splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["absent.yml", "."])
def test_a_file_that_cannot_be_read(tmp_path, name):
    with pytest.raises(ConfigError, match="cannot read"):
        read_config(tmp_path / name)


@pytest.mark.parametrize(
    ("keys", "sampler"),
    [
        ("space: {a: [1, 2], b: [3, 4], c: 5}", "grid"),
        ("space: {a: [1, 2], b: [3, 4]}\ntrials: 4", "grid"),
        ("space: {a: [1, 2], b: [3, 4]}\ntrials: 3", "tpe"),
        ("space: {a: [{_name: x, b: [1, 2]}, {_name: y}]}\ntrials: 3", "grid"),
        ("space: {a: [{_name: x, b: [1, 2]}, {_name: y}]}\ntrials: 2", "tpe"),
        ("space: {a: {int: [1, 2]}}\ntrials: 9", "tpe"),
        ("space: [{a: 1}, {a: 2}]\ntrials: 1", "grid"),
    ],
)
def test_the_default_sampler(read, keys, sampler):
    assert read(f"command: x\ngoal: minimize\n{keys}").search.sampler.name == sampler


def test_the_default_sampler_takes_options(read):
    config = read("command: x\ngoal: minimize\ntrials: 1\nspace: {a: [1, 2]}", "search.seed=1")
    assert config.search.sampler == Algorithm("tpe", 1)


def test_a_sampler_s_options_take_any_spelling(read):
    search = "{Name: TPESampler, SEED: '7', nStartupTrials: '3', multi-variate: true}"
    assert read(f"command: x\ngoal: minimize\ntrials: 5\nsearch: {search}").search.sampler == (
        Algorithm("tpe", 7, {"n_startup_trials": 3, "multi_variate": True})
    )


def test_a_budget_search_offers_its_budget_as_a_placeholder(read, refusal):
    text = "command: x {{TRIAL_BUDGET}}\ngoal: minimize\ntrials: 5\nsearch: "
    assert read(text + "hyperband").search.sampler.name == "hyperband"
    assert "TRIAL_BUDGET" in refusal(text + "tpe")
