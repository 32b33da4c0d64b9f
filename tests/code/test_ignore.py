"""The ignore rules, against Git's own reading of them."""

import os
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from remotetrial.code.ignore import matcher
from remotetrial.code.objects import Objects
from remotetrial.code.snapshot import Scanner

FILES = [
    folder + name
    for folder in ("", "a/", "a/a/", "a/b/", "b/", "b/a/", "b/a/b/")
    for name in (".env", "x.py", "#c", "!d", "e ")
]
STEPS = st.sampled_from(["a", "b", "*", "**", "*.py", ".env", "[ab]", "?", r"\#c", r"\!d", r"e\ "])
RULES = st.builds(
    lambda sign, start, steps, end: sign + start + "/".join(steps) + end,
    st.sampled_from(["", "", "!", "!", "#"]),
    st.sampled_from(["", "", "/"]),
    st.lists(STEPS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", "  "]),
)


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ignore") / "code"
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def copied(code, files):
    for name in (".gitignore", "b/.gitignore", ".remotetrialignore"):
        (code / name).write_text("\n".join(files.get(name, ())))
    objects = Objects(code.with_name("objects"))
    taken = Scanner(code, [".gitignore", ".remotetrialignore"], objects, print).scan()
    return objects.files(taken.manifest).keys() & FILES


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(max_examples=150)
@given(st.lists(RULES, max_size=4), st.lists(RULES, max_size=2))
@example([".env", "!a/"], [])
@example(["*", "!*/", "!*.py"], [])
@example(["a/**", "!a/**/"], [])
@example(["*.py"], ["!a"])
def test_what_is_copied_is_what_git_would_add(code, top, inner):
    def git(*words):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *words], cwd=code, env=env, text=True)

    if not (code / ".git").exists():
        git("init", "-q")
    ours = copied(code, {".gitignore": top, "b/.gitignore": inner})
    gits = {*git("ls-files", "-z", "--others", "--exclude-standard").split("\0")} & {*FILES}
    assert ours >= gits
    # Only a `!` rule that spells out a folder takes us where Git would not look.
    spelt = [rule.lstrip("!/") for rule in top if rule[0] == "!"]
    spelt += ["b/" + rule.lstrip("!/") for rule in inner if rule[0] == "!"]
    assert not [name for name in ours - gits if not any(s[:2] == name[:2] for s in spelt)]


@pytest.mark.parametrize(
    ("first", "later", "inside"),
    [
        ([".env"], ["!a/b/"], {"x.py", "#c", "!d", "e "}),
        (["a/"], ["!a/b/x.py"], {"x.py"}),
        (["a/", "*.py", ".env"], ["!a/b/"], {"#c", "!d", "e "}),
        (["!.env", "a/"], ["!a/b/x.py", "!#c"], {"x.py"}),
        (["*"], ["!a/b/**"], {".env", "x.py", "#c", "!d", "e "}),
    ],
)
def test_a_later_file_brings_back_what_it_names_and_no_more(code, first, later, inside):
    found = copied(code, {".gitignore": first, ".remotetrialignore": later})
    assert {name[4:] for name in found if name.startswith("a/b/")} == inside
    assert ("a/x.py" in found) == (first == [".env"])


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [
        (["*.pt"], ["m.pt", "big/m.pt"]),
        (["big"], ["big/m.pt", "big/log"]),
        (["**", "!big/"], ["m.pt"]),
        (["m.pt/"], []),
        (["./m.pt"], ["m.pt"]),
    ],
)
def test_choosing_files_by_themselves_or_their_folder(patterns, chosen):
    assert list(filter(matcher(patterns), ["m.pt", "big/m.pt", "big/log"])) == chosen
