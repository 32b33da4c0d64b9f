import pytest

from remotetrial.template.backslashes import command_doubts


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"python t.py \ --lr {{lr}} \ --batch 3", "`--lr` is not passed as written"),
        (r"python t.py \ lr={{lr}}", "`lr` is not passed as written"),
        (r"python t.py --seed 1\ --lr 2", "`--lr` is not passed as written"),
        (r"cd src && \ python t.py", "`python` is not passed as written"),
        (r"python t.py \   --lr 1", "a space is passed"),
        ("python t.py \\  \n  --lr 1", "Remove those spaces"),
    ],
)
def test_a_backslash_that_continues_no_line_is_a_doubt(command, words):
    [doubt] = command_doubts(command)
    assert doubt.startswith("In `command`") and words in doubt


@pytest.mark.parametrize(
    "command",
    [
        r"python t.py my\ file",
        r"python t.py Artist\ -\ Song.wav",
        r"python t.py | cut -d\  -f1 | tr \  _",
        r"""python t.py 'a \ --b' "c \ --d" e\\ --f""",
        r"python t.py # \ --lr",
        "python t.py \\\n  --lr 1",
        "cat <<E\n \\ --lr\nE",
        r"python t.py \ 'never closed",
        "",
    ],
)
def test_a_deliberate_backslash_is_none(command):
    assert command_doubts(command) == []
