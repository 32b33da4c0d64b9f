"""Backslashes in a config's paths, which mean the same on every system."""

import os

import pytest

from remotetrial.config import dump_config, restore_config


@pytest.fixture(autouse=True)
def files(tmp_path):
    for name, text in {"s/train.py": "", "s/id": "", "s/x.yml": "x: [1]", "s/m.yml": "[a]"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)


def test_files_of_this_computer_are_found(read, tmp_path):
    config = read("command: x\ncode: .\\s\\\nspace: s\\x.yml\nmachines: s\\m.yml")
    assert (config.environment.code, config.machines[0].host) == (tmp_path / "s", "a")
    [machine] = read("command: x\nmachines: [{host: a, key_file: s\\id}]").machines
    assert machine.key_file == str(tmp_path / "s/id")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"python3 s\train.py --to out\new", r"python3 s/train.py --to out\new"),
        (
            r".\s\train.py --space=s\x.yml <s\id; ls s\id",
            "./s/train.py --space=s/x.yml <s/id; ls s/id",
        ),
        ("cat s\\id\\\n  s\\id", "cat s/id\\\n  s/id"),
        (r"""printf 's\id' "a s\id" a\ s\id $s\id s\id.bak""", None),
    ],
)
def test_a_command_gets_slashes_only_in_unquoted_paths_of_the_code(read, typed, meant):
    block = typed.replace("\n", "\n  ")
    config = read(f"command: |-\n  {block}\nsetup: |-\n  {block}")
    assert config.command == config.environment.setup == (meant or typed)


def test_a_command_gets_slashes_in_paths_of_data_from_elsewhere(read):
    data = r"data: {w\a\base.pt: s\id, sets: s}"
    config = read(data + "\n" + r"command: x w\a\base.pt w\a .\sets\x.yml sets\none w\ab")
    assert config.command == r"x w/a/base.pt w/a ./sets/x.yml sets\none w\ab"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"x --to={{output_dir}}\ck\last.pt", "x --to={{output_dir}}/ck/last.pt"),
        (r"x {{ output_dir }}\{{lr}}\m_{{lr}}.pt", "x {{ output_dir }}/{{lr}}/m_{{lr}}.pt"),
        (r"""printf '{{output_dir}}\n' "{{output_dir}}\n" {{output_dir}}\; {{lr}}\x""", None),
    ],
)
def test_a_command_gets_slashes_under_the_output_folder(read, typed, meant):
    assert read(f"space: {{lr: [1]}}\ncommand: {typed}").command == (meant or typed)


def test_output_paths_get_slashes_and_keep_them_when_stored(read):
    config = read("command: x\nmetric_file: '{{output_dir}}\\logs\\m.csv'\nartifacts: ck\\best.pt")
    for trial in (config.trial, restore_config(dump_config(config)).trial):
        assert (trial.metric_file, trial.artifacts) == ("logs/m.csv", ("ck/best.pt",))


@pytest.mark.skipif(os.sep != "/", reason="no name on Windows holds a backslash")
def test_on_linux_a_backslash_may_be_meant(read, tmp_path):
    (tmp_path / ".\\s").mkdir()
    config = read("command: x\ncode: .\\s\nartifacts: a\\[1]\\*")
    assert (config.environment.code.name, config.trial.artifacts) == (".\\s", ("a\\[1]\\*",))


@pytest.mark.skipif(os.sep != "/", reason="on Windows every backslash parts folders")
def test_on_linux_an_escaped_dot_stays_one(read):
    assert read("command: x\nartifacts: model\\.pt").trial.artifacts == ("model\\.pt",)


def test_an_escape_in_double_quotes_is_named(refusal):
    assert "In double quotes `\\` starts an escape" in refusal('command: x\ncode: "s\\train"')


def test_a_pattern_cannot_leave_the_output_folder(refusal):
    assert "inside the trial's output folder" in refusal("command: x\nartifacts: a\\..\\..\\b")
