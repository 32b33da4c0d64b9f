import pytest

from remotetrial.config import read_config
from remotetrial.errors import ConfigError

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
