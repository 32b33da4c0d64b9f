import json
import shutil

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from remotetrial.config import dump_config, dump_machine_keys, restore_config, to_yaml
from remotetrial.config.machines import DEFAULTS, MACHINE, SLURM
from remotetrial.config.settings import CONFIG
from tests.config.samples import EVERY_KEY


def test_the_sample_uses_every_key():
    keys = YAML(typ="safe").load(EVERY_KEY)
    assert CONFIG.keys.keys() - keys.keys() == {"compat", "cwd", *DEFAULTS.keys}
    assert keys["machines"][0].keys() == MACHINE.keys.keys()
    assert keys["machines"][0]["slurm"].keys() == SLURM.keys.keys()


@pytest.mark.parametrize(
    "text",
    [
        EVERY_KEY,
        "command: x",
        "command: x\nenv: {EMPTY: ''}",
        "command: x\ncwd: ~/project\nignore_files: [a]",
        "command: x\nignore_files: []\nslots: 2",
        "command: x\nspace: [{a: 1}, {}]",
        "trialCommand: x {{y}}\ntuner: {name: TPE}\ntrainingService: {platform: local}",
        "trialCommand: x\ngpu_memory: 1GB",
    ],
)
def test_it_reads_back_as_yaml_as_json_and_from_a_record(read, text):
    config = read(text)
    dump = dump_config(config)
    assert read(to_yaml(dump)) == config
    assert not read(to_yaml(dump)).notes
    assert read(json.dumps(dump), name="c.json") == config
    assert restore_config(json.loads(json.dumps(dump))) == config


def test_secrets_become_variables(read, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    config = read("""
        command: x
        env: {TOKEN: '${TOKEN}'}
        storage: postgresql://me:hunter2@db/study
        machines:
          - {host: a, password: '${TOKEN}'}
          - {host: b, password: hunter2, passphrase: hunter2}
    """)
    dump = dump_config(config)
    assert "hunter2" not in to_yaml(dump) + repr(config)
    assert dump["storage"] == "${REMOTETRIAL_STORAGE}"
    assert dump["machines"] == [
        {"host": "a", "password": "${TOKEN}"},
        {
            "host": "b",
            "passphrase": "${REMOTETRIAL_PASSPHRASE_B}",
            "password": "${REMOTETRIAL_PASSWORD_B}",
        },
    ]


def test_a_record_outlives_its_files_and_takes_overrides(read, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/space.yml").write_text("a: [1, 2]")
    config = read("command: x\ncode: src\nspace: src/space.yml\nslots: 2")
    shutil.rmtree(tmp_path / "src")
    again = restore_config(dump_config(config) | dump_machine_keys(config), ["slots=3", "trials=9"])
    assert again.environment == config.environment
    assert again.search == attrs.evolve(config.search, trials=9)
    assert again.machines[0].slots == 3


TEXT = st.one_of(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufffd"), max_size=8),
    st.text("ab :#-'\"\n\t\xa0{[,\\`", max_size=8),
    st.sampled_from(["no", "010", "1e-5", "null", "~", "", "<<", "1:30", "2026-01-01", "y", "="]),
)
NAMES = TEXT.filter(lambda name: name != "_name")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.dictionaries(NAMES, st.lists(VALUES, min_size=1, max_size=3), max_size=3))
def test_any_choices_survive_with_their_types(read, space):
    config = read(json.dumps({"command": "x", "space": space}), name="c.json")
    text = to_yaml(dump_config(config))
    assert json.dumps(dump_config(read(text))["space"]) == json.dumps(space)
    assert YAML(typ="safe", pure=True).load(text)["space"] == space
