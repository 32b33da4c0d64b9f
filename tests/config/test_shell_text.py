"""Shell text that spans lines: it arrives as written, or a note names the line."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.config import dump_config, to_yaml
from remotetrial.template.backslashes import command_doubts


@pytest.mark.parametrize(
    ("written", "line"),
    [
        (">-\n  python t.py\n  --seed 1 \\\n  --lr 1 \\\n  --batch 2", 4),
        ("> # a \\ note\n  python t.py\\\n  --lr 1", 3),
        ("python t.py \\\n  --lr 1", 2),
        ("\n  python my\\ file \\\n  --lr 1", 3),
        ("'python t.py \\\n  --lr 1'", 2),
        ('"python \\"t.py\\" \\\\\n  --lr 1"', 2),
        (">-\n  bash -c 'python t.py \\\n  --lr 1'", 3),
        ("python t.py \\ --lr 1", 2),
    ],
)
@pytest.mark.parametrize("key", ["command", "setup"])
def test_a_backslash_on_a_joined_line_is_noted(read, key, written, line):
    other = "gpus: 0" if key == "command" else "command: x"
    [note] = read(f"{other}\n{key}: {written}\n").notes
    assert note.startswith(f"config.yml:{line}: In `{key}`")
    assert "`--lr` is not passed" in note and f"`{key}: |`" in note


def test_the_note_is_the_commands_doubt_and_both_its_fixes_work(read):
    text = "command: >-\n  python t.py \\\n  --lr 1\n"
    config = read(text)
    assert config.notes == (f"config.yml:2: {command_doubts(config.command)[0]}",)
    assert read(text.replace(">-", "|")).notes == read(text.replace("\\", "")).notes == ()


def test_a_machines_setup_and_a_list_of_lines_are_checked_too(read):
    text = "command: x\nmachines:\n- host: a\n  setup:\n  - a\n  - pip install \\\n    b\n"
    [note] = read(text).notes
    assert note.startswith("config.yml:6: In `setup`")


@pytest.mark.parametrize(
    ("written", "line", "words"),
    [
        ("|\n  python t.py \\ \n    --lr 1", 2, "Remove those spaces"),
        ("|\n  cd a\n  python t.py \\\t\n    --lr 1", 3, "Remove those spaces"),
        (">-\n  python t.py \\  \n    --lr 1", 2, "Remove those spaces"),
        ("|\n  cat <<'END'\n  a\xa0b\n  END \n  x", 4, "does not end the here-document"),
        ("|\n  cd a\n  python\xa0t.py", 3, "no-break space"),
        (">-\n  python t.py\n  # --seed 1\n  --lr 1", 3, "into a comment too"),
    ],
)
def test_block_text_that_the_shell_reads_otherwise_is_noted(read, written, line, words):
    [note] = read(f"command: {written}\n").notes
    assert note.startswith(f"config.yml:{line}: ") and words in note


@pytest.mark.parametrize(
    "written",
    [
        "|\n  python t.py \\\n  --lr 1",
        ">-\n  python t.py \\\n    --a 1 \\\n    --b 2",  # YAML keeps these lines apart
        '"python t.py \\\n  --lr 1"',  # here the backslash is YAML's own
        ">-\n  python my\\ file '#1'\n  --lr 1 # the last line",
        "|\n  # a note \\ \n  echo 'a\xa0b' \\\\ \n  x",
    ],
)
def test_what_works_gets_no_note(read, written):
    assert read(f"command: {written}\n").notes == ()


BLOCK = "a\tb  \n\tc\xa0\n \t\nkey: |\n# d \t\n"


@pytest.mark.parametrize("margin", ["  ", "\t", "\xa0 ", "\t\t"])
@pytest.mark.parametrize("elsewhere", ["", "space: \t\n\ta:\t[1,\xa02] \n"])
def test_block_text_is_never_touched(read, margin, elsewhere):
    block = "".join(margin + line for line in BLOCK.splitlines(keepends=True))
    config = read(f"command:\xa0x \nsetup: | \t\n{block}{elsewhere}")
    assert (config.command, config.environment.setup) == ("x", BLOCK)
    assert bool(config.search.space.dimensions) == bool(elsewhere)


@pytest.mark.parametrize(
    ("written", "setup"),
    [
        ("    setup: |-\n      \ta \n      b\n    slots:\t1", "\ta \nb"),
        ("    setup: |2- # note\n        a\t\n      b", "  a\t\nb"),
        ("    setup:\n    - &one >-\n      a\tb \n    - c \t", "a\tb \nc"),
        ("    'setup':\n      |-\n      a\tb ", "a\tb "),
        ("    setup: |-\n         \n      a \n  # note\t\n    slots: 1 \xa0", "\na "),
    ],
)
def test_each_way_to_open_a_block(read, written, setup):
    config = read(f"command:\tx\nmachines:\n  - host: a\n{written}\n")
    assert config.machines[0].setup == setup


@given(st.lists(st.text(" \t\xa0a#:|-'", max_size=6), max_size=4))
def test_any_block_survives_a_tab_elsewhere_and_being_saved(read, lines):
    text = "\n".join(["first", *lines, "last"])
    config = read("setup: |-\n  " + text.replace("\n", "\n  ") + "\ncommand:\tx\n")
    assert config.environment.setup == text
    assert read(to_yaml(dump_config(config))) == read(json.dumps(dump_config(config))) == config
