import datetime

import pytest

from remotetrial.config import read_trial
from remotetrial.errors import ConfigError


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("timeout: 90", 90),
        ("timeout: '90'", 90),
        ("timeout: 90s", 90),
        ("timeout: 10M", 600),
        ("timeout: 1.5h", 5400),
        ("timeout: 1 h", 3600),
        ("timeout: 1h30m", 5400),
        ("timeout: 2 days 3 min", 172980),
        ("timeout: 1:30:00", 5400),
        ("gpu_memory: 10GB", 10240),
        ("gpu_memory: 10 GiB", 10240),
        ("gpu_memory: 1.5g", 1536),
        ("gpu_memory: 512MB", 512),
        ("retries: 1e2", 100),
        ("gpu_bind: off", "off"),
        ("gpu_bind: false", "off"),
        ("gpu_bind: PER_TASK", "per-task"),
        ("artifacts: '*.pt'", ("*.pt",)),
        ("metric_file: '{{output_dir}}/m.csv'", "m.csv"),
        ("env: {A: 1.10, B: no, c: '${TOKEN}'}", {"A": "1.10", "B": "no", "c": "${TOKEN}"}),
    ],
)
def test_spellings(read, line, value):
    assert getattr(read(f"command: x\n{line}").trial, line.split(":")[0]) == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("timeout: 1:30", "a time above zero"),
        ("timeout: 3 fortnights", "a time above zero"),
        ("timeout: -5", "a time above zero"),
        ("timeout: .inf", "a time above zero"),
        ("gpu_memory: 10", "a size with its unit"),
        ("gpu_memory: 1,5GB", "a size with its unit"),
        ("gpus: 0.5", "a whole number"),
        ("gpus: true", "a whole number"),
        ("trials: 010", "leading zero"),
        ("trials: 1,000", "a whole number"),
        ("reuse: maybe", "true or false"),
        ("metric_pattern: '('", "not a regular expression"),
        ("metric_file: ../m.csv", "inside the trial's output folder"),
        ("artifacts: [/etc/hosts]", "inside the trial's output folder"),
        ("preload: [import torch]", "names of Python modules"),
        ("env: {my-name: 1}", "cannot name a variable"),
        ("name: ' '", "is empty"),
    ],
)
def test_refusals(refusal, line, message):
    text = refusal(f"command: x\n{line}")
    assert text.startswith("config.yml:2: ")
    assert message in text


def test_lists_of_lines_and_of_modules(read):
    config = read("command: x\nsetup: [a, b]\npreload: torch, torch.nn\nreuse: 'No'")
    assert config.environment.setup == "a\nb"
    assert config.environment.preload == ("torch", "torch.nn")
    assert config.environment.reuse is False


def test_python_s_own_types():
    assert read_trial({"timeout": datetime.timedelta(minutes=2)}).timeout == 120
    with pytest.raises(ConfigError, match="`metric_pattern` must be text, not bytes"):
        read_trial({"metric_pattern": b"x"})
