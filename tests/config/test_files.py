"""Files as people save them."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remotetrial.config import read_config
from remotetrial.errors import ConfigError
from remotetrial.model.space import Choice, Constant
from tests.support.needs import ROOT

YAML = """\
name: café
command: python train.py
gpus: 1
reuse: false
goal: maximize
space:
  act: [relu, tanh]
  lr:
    uniform: [0.5, 1.5]
trials: 20
machines:
  - host: gpu1
    port: 2222
    use_active_gpu: true
"""
JSON = """\
{
  "name": "café",
  "command": "python train.py",
  "gpus": 1,
  "reuse": false,
  "goal": "maximize",
  "space": {
    "act": ["relu", "tanh"],
    "lr": {"uniform": [0.5, 1.5]}
  },
  "trials": 20,
  "machines": [{"host": "gpu1", "port": 2222, "use_active_gpu": true}]
}
"""
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be, no bom": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "tab indents": lambda text: re.sub("(?m)^(  )+", lambda m: "\t" * (len(m[0]) // 2), text),
    "tab after colon": lambda text: re.sub(r'(?m)^("?\w+"?:) ', "\\1\t", text),
    "no-break spaces": lambda text: re.sub(r'(?m)^("?\w+"?:) ', "\\1\xa0", text),
    "markdown fence": lambda text: f"```yaml\n{text}```\n",
}
TYPED = {
    "upper-case keys": lambda text: re.sub(r"gpus|goal|host|uniform", lambda m: m[0].upper(), text),
    "camel case": lambda text: text.replace("use_active_gpu", "useActiveGpu"),
    "dashes": lambda text: text.replace("use_active_gpu", "use-active-gpu"),
    "quoted values": lambda text: re.sub(r"(?<=[ \[])([\d.]+|true|false)\b", r'"\1"', text),
    "whole numbers with a point": lambda text: text.replace(": 20", ": 20.0"),
    "word case": lambda text: text.replace("maximize", "Maximize").replace("true", "True"),
    "full-width letters": lambda text: text.replace("max", "\uff4d\uff41\uff58"),
    "comments": lambda text: text.replace("\n", "  # it's a note\n"),
}
JSON_ONLY = {
    "comments": lambda text: "// top\n" + text.replace(",\n", ", /* a\nb */ // c\n"),
    "trailing commas": lambda text: text.replace("]", ",]").replace("}", ",}"),
    "single quotes": lambda text: text.replace('"', "'"),
    "bare keys": lambda text: re.sub(r'"(\w+)":', r"\1:", text),
    "escaped, on one line": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
}


@pytest.mark.parametrize("way", SAVED | TYPED)
@pytest.mark.parametrize(("name", "text"), [("c.yml", YAML), ("c.json", JSON)], ids=["yml", "json"])
def test_each_way_gives_the_clean_file_s_experiment(read, name, text, way):
    config = read((SAVED | TYPED)[way](text), name=name)
    assert (config, config.notes) == (read(YAML), ())


@pytest.mark.parametrize("way", JSON_ONLY)
def test_json_as_people_type_it(read, way):
    assert read(JSON_ONLY[way](JSON), name="c.json") == read(YAML)


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("example", ["quickstart", "pytorch", "nni"])
def test_the_examples_saved_again(tmp_path, example, way):
    files = [path for path in (ROOT / "examples" / example).iterdir() if path.is_file()]
    readings = []
    for save in (str, SAVED[way]):
        for path in files:
            content = save(path.read_text(encoding="utf-8"))
            (tmp_path / path.name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        readings.append(read_config(tmp_path / "config.yml"))
    assert readings[0] == readings[1]


@pytest.mark.parametrize(
    ("written", "options", "fix"),
    [
        ("[no, on]", ("no", "on"), "true or false"),
        ("[010, 020]", ("010", "020"), "a plain number"),
        ("[1:30]", ("1:30",), "a plain number"),
        ("[None, 5]", ("None", 5), "write null"),
        ("['32', '1e-5']", ("32", "1e-5"), "For a number, remove the quotes"),
        ('["true"]', ("true",), "For a boolean, remove the quotes"),
        ("[32 64]", ("32 64",), "write a list"),
        ("[32\uff0c64]", ("32\uff0c64",), "write a list"),
        ("[\u201crelu\u201d]", ("\u201crelu\u201d",), "curly quotes"),
        ("[(1, 2)]", ("(1", "2)"), "write a list"),
    ],
)
def test_a_doubtful_choice_stays_text_with_one_note(read, written, options, fix):
    config = read(f"command: x\nspace:\n  a: {written}")
    assert config.search.space.dimensions == {"a": Choice(options)}
    [note] = config.notes
    assert note.startswith(f"config.yml:3: `{options[0]}` in `a` is read as text.")
    assert fix in note


def test_a_list_without_brackets_gets_a_note(read):
    config = read("command: x\nspace:\n  batch: 32, 64")
    assert config.search.space.dimensions == {"batch": Constant("32, 64")}
    assert "write a list" in config.notes[0]


def test_an_empty_choice_gets_a_note(read):
    [note] = read("command: x\nspace:\n  a:\n  - 1\n  -\n").notes
    assert "an empty value in `a` is read as null" in note


def test_plain_choices_keep_their_types_with_no_note(read):
    config = read("command: x\nspace:\n  a: [1e-5, 1, 1.0, true, null, 'no', '010', v1.2, 1_000]")
    options = config.search.space.dimensions["a"].options
    assert repr(options) == repr((1e-5, 1, 1.0, True, None, "no", "010", "v1.2", 1000))
    assert not config.notes


def test_anchors_and_merge_keys(read):
    config = read("command: x\nmachines:\n- &a {host: a, slots: 2}\n- {<<: *a, host: b}")
    assert [(each.host, each.slots) for each in config.machines] == [("a", 2), ("b", 2)]


def test_a_stray_byte_is_harmless_in_a_comment(read):
    assert read("# café\ncommand: x".encode("latin-1")).command == "x"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yml", "command: x\nname: café".encode("latin-1"), "c.yml:2: `name` holds a byte"),
        ("c.yml", "command: x\nname: a\x01", "c.yml:2: there is a control character"),
        ("c.yml", "command: x\n---\ngpus: 1", "c.yml:3: a second document"),
        ("c.yml", "gpus: 1\ncommand: {{line}}", "c.yml:2: a value that starts with `{{`"),
        ("c.yml", "gpus: 1\ncommand: !!python/name:os.system", "c.yml:2: `!` starts a YAML tag"),
        ("c.yml", "command: x\nartifacts: [*.pt]", "c.yml:2: `*` starts a YAML alias"),
        ("c.yml", 'command: x\nmetric_pattern: "(\\d+)"', "backslashes goes in single quotes"),
        ("c.yml", "command: x\nspace: {a: [1, 2}", "c.yml:2: invalid YAML"),
        (
            "c.yml",
            "command: x\nspace:\n  a:\n\tb: 1\n",
            "c.yml:4: this line is indented with a tab",
        ),
        ("c.yml", "```\ncommand: x\ngpus: -1\n```", "c.yml:3: `gpus` must be"),
        ("c.json", '{"command": "x",\n"command": "y"}', "c.json:2: `command` is already set"),
        ("c.json", '{"command": "x",\n"space": {"a": [1 2]}}', "c.json:2: invalid JSON"),
        ("c.json", '{"command": "x",\n"space": {"a": [NaN]}}', "c.json:2: invalid JSON"),
        ("c.json", '{"command": "C:\\x"}', "for a backslash"),
        ("c.json", '{"command": "x"', "but the file ends"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_line(refusal, name, content, message):
    assert message in refusal(content, name=name)


@pytest.mark.parametrize(
    "machine",
    [
        "{host: a, password:hunter2}",
        "{host: a, password: [hunter2]}",
        "{host: a, password: 'hunter2}",
        "{host: a, password: *hunter2}",
        "{host: a, password: !hunter2 }",
        "{host: a, pasword: hunter2}",
        "{host: a, env: [TOKEN=hunter2]}",
        "{host: a, env: {TOKEN=hunter2}}",
        "me:hunter2@a",
    ],
)
def test_no_refusal_shows_a_secret(refusal, machine):
    assert "hunter2" not in refusal(f"command: x\nmachines:\n- {machine}")


NNI = (ROOT / "examples/nni/config.yml").read_text(encoding="utf-8")
NNI = NNI.replace("File: search_space.json", ": {a: {_type: quniform, _value: [1, 9, 2]}}")
PIECES = [*"{}[]:,-'\"\n\t#&*!|>?%\\ ", "null", "~", "1e999", "[]", "{}", "<<: ", ".nan", "\0"]


@settings(max_examples=300)
@given(
    st.sampled_from([YAML, JSON, NNI]),
    st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 12), st.sampled_from(PIECES)), max_size=3
    ),
)
def test_a_mistyped_file_is_read_or_refused_by_name(read, text, slips):
    for start, length, piece in slips:
        text = text[:start] + piece + text[start + length :]
    try:
        assert read(text).command
    except ConfigError as error:
        assert all(line.startswith("config.yml") for line in str(error).splitlines())


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (".5e3", 500.0),
        ('!!float "1e-3"', 0.001),
        ('!!int "5"', 5),
        ("!!str 5", "5"),
        ("010", "010"),
    ],
)
def test_a_tag_decides_a_values_type_and_nothing_else_guesses(tmp_path, written, value):
    (path := tmp_path / "c.yml").write_text(f"command: x\nspace: {{x: [{written}]}}\n")
    assert repr(read_config(path).search.space.dimensions["x"].options) == repr((value,))
