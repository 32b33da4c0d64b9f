import pytest

from remotetrial.config import read_config
from remotetrial.errors import ConfigError


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("gpus: 0\ntrials_per_gpu: 2", "`trials_per_gpu` has no effect with `gpus: 0`"),
        (
            "gpus: 0\ngpu_memory: 1GB\nmachines: {host: a, gpu_indices: 0}",
            "`gpu_memory` and `gpu_indices` have no effect",
        ),
        ("env: {CUDA_VISIBLE_DEVICES: 1}", "In `env`, `CUDA_VISIBLE_DEVICES` has no effect"),
        ("machines: {host: a, env: {CUDA_VISIBLE_DEVICES: 1}}", "In `env`"),
        ("setup: export CUDA_VISIBLE_DEVICES=1", "In `setup`"),
        ("compat: nni\ngpus: 1\ngpu_bind: off", "not told their GPUs"),
        ("env: {PATH: '/opt/bin:$PATH'}", "`$` in `PATH` is not expanded"),
        ("gpu_bind: per-task", "no effect with one rank"),
        ("machines: {host: local, password: x}", "`password` has no effect on `local`"),
        ("slots: 2\nmachines: {host: a, slots: 1}", "every machine sets its own"),
        ("cwd: /srv\ncode: .", "config.yml:3: `code` has no effect"),
        ("cwd: /srv\nignore_files: x", "config.yml:3: `ignore_files` has no effect"),
        ("search: tpe\nspace: [{a: 1}]", "config.yml:2: the `tpe` search has no effect"),
        ("search: {name: grid, seed: 1}", "`seed` has no effect"),
    ],
)
def test_a_setting_with_no_effect_gets_one_warning(read, lines, warning):
    [note] = read(f"command: x\n{lines}").notes
    assert warning in note


def test_a_command_that_picks_its_own_gpu_gets_a_warning(read):
    [note] = read("command: CUDA_VISIBLE_DEVICES=0 python train.py").notes
    assert "all use the same one" in note


@pytest.mark.parametrize(
    "text",
    [
        "command: x\ntrials_per_gpu: 2",
        "command: x\ngpus: 0\nuse_active_gpu: false",
        "command: x\ngpu_bind: off\nenv: {CUDA_VISIBLE_DEVICES: 1}",
        "command: x\nsetup: '# export CUDA_VISIBLE_DEVICES=1'",
        "command: docker run -e CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES image",
        "trialCommand: CUDA_VISIBLE_DEVICES=0 python train.py",
    ],
)
def test_settings_that_work_get_none(read, text):
    assert read(text).notes == ()


SPACE = "space: {C: [1, 10], gamma: [0.1, 1], epochs: 5}"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("command: x {{C}} {{output_dir}}\n" + SPACE, "varies `gamma`, which `command` does not"),
        ("command: x {{a}}\nspace: [{a: 1, b: 1, c: 0}, {a: 1, b: 2, c: 0}]", "varies `b`, which"),
        ("command: x {C}\n" + SPACE, "write {{C}}"),
        ("command: x {C} {{gamma}}\n" + SPACE, "write {{C}}"),
        ("command: x\nspace: {lr: [1e-4, 1]}\ntrials: 20", '{"uniform": [0.0001, 1]}'),
    ],
)
def test_a_likely_slip_gets_one_warning(read, text, warning):
    [note] = read(text).notes
    assert warning in note


@pytest.mark.parametrize(
    "text",
    [
        "command: x {{output_dir}} ${C}\n" + SPACE,
        "command: x {{C}} {{flags}}\n" + SPACE,
        "command: x {{C}} {{gamma}}\ntrials: 4\n" + SPACE,
        "command: x {{a}} {{b.c}}\nspace: [{a: 1, b: {c: 1}}, {a: 1, b: {c: 2}}]",
        "trialCommand: x {C}\n" + SPACE,
    ],
)
def test_what_may_be_meant_gets_none(read, text):
    assert read(text).notes == ()


def test_regex_is_taken_for_pattern(read):
    with pytest.raises(ConfigError, match="did you mean `metric_pattern`"):
        read("command: x\nmetric_regex: a")


def test_a_script_is_no_config():
    with pytest.raises(ConfigError, match="is a program, and a config is needed"):
        read_config(__file__)
