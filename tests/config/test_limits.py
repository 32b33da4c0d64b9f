import subprocess
import sys

import pytest

from remotetrial.config.files import MAX_FILE_BYTES
from remotetrial.config.nodes import MAX_DEPTH, MAX_ERRORS
from remotetrial.search import Explorer
from tests.support.needs import ROOT

# Past either limit the kernel ends the reader, so a runaway fails the test and harms nothing.
LIMITED_READER = """
import resource, sys
from remotetrial.config import read_config
from remotetrial.errors import ConfigError
resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    read_config(sys.argv[1])
except ConfigError as error:
    print(error)
"""


def limited_refusal(path):
    command = [sys.executable, "-c", LIMITED_READER, path]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def doubling(form):
    levels = (f"k{n + 1}: &k{n + 1} " + form.replace("@", f"*k{n}") for n in range(40))
    return "k0: &k0 {a: 1}\n" + "\n".join(levels)


TOO_MUCH = {
    "aliases": (doubling("[@, @]"), "aliases expand to more than 4 MiB"),
    "merges": (doubling("{<<: [@, @]}"), "aliases expand to more than 4 MiB"),
    "long text, aliased": (f"a: &a {'x' * 10**5}\nb: [{'*a,' * 10**4}]", "aliases expand"),
    "alias of itself": ("a: &a [*a]", "nested more than"),
    "deep by aliases": (f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "nested more"),
    "deep JSON": ("[" * 10**6, "nested more than 64 deep"),
    "deep YAML": ("- " * 10**6 + "x", "nested more than 64 deep"),
    "open quotes": ("command: \xa0" + '"\\' * 10**5, "invalid YAML"),
    "long number": ("command: x\ntrials: " + "9" * 10**5, "a whole number"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_past_a_limit_comes_a_refusal_in_bounded_memory(tmp_path, case):
    text, message = TOO_MUCH[case]
    (tmp_path / "c.yml").write_text(text, encoding="utf-8")
    assert message in limited_refusal(tmp_path / "c.yml")


@pytest.mark.parametrize("key", [None, "space", "machines"])
def test_a_huge_file_is_not_read_whole(tmp_path, key):
    path = huge = tmp_path / "huge.yml"
    with huge.open("wb") as file:
        file.truncate(1 << 30)
    if key:
        path = tmp_path / "c.yml"
        path.write_text(f"command: x\n{key}: huge.yml")
    assert limited_refusal(path).startswith(f"{huge}: the file is larger than 4 MiB")


def test_the_size_limit_is_exact(read, refusal):
    text = '{"command": "x"}'.ljust(MAX_FILE_BYTES)
    assert read(text).command == "x"
    assert "larger than" in refusal(text + " ")


@pytest.mark.parametrize(
    "form", ['{"command": "x", "space": {"a": @}}', "command: x\nspace: {a: @}"]
)
def test_the_depth_limit_is_exact(read, refusal, form):
    def nested(depth):
        return form.replace("@", "[" * (depth - 2) + "1" + "]" * (depth - 2))

    assert "a" in read(nested(MAX_DEPTH)).search.space.dimensions
    assert "nested more" in refusal(nested(MAX_DEPTH + 1))


def test_a_flood_of_errors_is_cut_short(refusal):
    lines = refusal("command: x\n" + "".join(f"word{n}: 1\n" for n in range(500))).splitlines()
    assert lines[MAX_ERRORS:] == ["... and 450 more."]
    assert all("unknown key" in line for line in lines[:MAX_ERRORS])


async def test_a_grid_of_a_trillion_points_is_never_listed(read):
    space = {name: list(range(10)) for name in "abcdefghijkl"}
    search = read(f"command: x\nspace: {space}").search
    explorer = Explorer(search, compat=False, label="test", notify=pytest.fail)
    assert explorer.size == 10**12
    assert explorer.draw_now().parameters == dict.fromkeys(space, 0)
    await explorer.aclose()
