"""The reference pages say what the reader does."""

import re
import shlex

import pytest

from remotetrial.config.files import MAX_FILE_BYTES
from remotetrial.config.machines import MACHINE, SLURM
from remotetrial.config.nni import NNI_KEYS
from remotetrial.config.nni_tuners import ASSESSORS, NOT_OFFERED, TUNERS
from remotetrial.config.nodes import MAX_DEPTH, MAX_ERRORS, MAX_RANGE
from remotetrial.config.settings import CONFIG, ENVIRONMENT, SEARCH, TRIAL
from remotetrial.config.yaml_syntax import MAX_ALIAS_BYTES
from remotetrial.engine.groups import LARGEST_PARAMETERS
from tests.support.needs import ROOT

REFERENCE = (ROOT / "docs/reference/config.md").read_text(encoding="utf-8")
FROM_NNI = (ROOT / "docs/reference/nni.md").read_text(encoding="utf-8")
MOVING = (ROOT / "docs/how-to/move-from-nni.md").read_text(encoding="utf-8")
SNIPPETS = re.findall(r"```yaml\n(.*?)```", REFERENCE + MOVING, re.DOTALL)


def rows(page, heading):
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line[1:-1].split("|") for line in section.splitlines() if line.startswith("|")][2:]


def code(*cells):
    return re.findall("`(.*?)`", " ".join(cells))


@pytest.mark.parametrize(
    ("heading", "keys"),
    [
        ("A trial", {"command", *TRIAL.keys}),
        ("Its environment", ENVIRONMENT.keys),
        ("The search", SEARCH.keys),
        (
            "The whole run",
            CONFIG.keys.keys() - ["command", *TRIAL.keys, *ENVIRONMENT.keys, *SEARCH.keys],
        ),
        ("A machine", MACHINE.keys),
        ("A machine's `slurm`", SLURM.keys),
    ],
)
def test_each_table_has_exactly_its_section_s_keys(heading, keys):
    assert sorted(code(*(row[0] for row in rows(REFERENCE, heading)))) == sorted(keys)


def test_the_limits_are_the_real_ones():
    assert [row[1].strip() for row in rows(REFERENCE, "Limits")] == [
        f"{MAX_FILE_BYTES >> 20} MiB",
        f"{LARGEST_PARAMETERS >> 20} MiB",
        f"{MAX_DEPTH} levels",
        f"{MAX_ALIAS_BYTES >> 20} MiB",
        f"{MAX_RANGE:,} values",
        f"{MAX_ERRORS}",
    ]


@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: snippet.split("\n")[0])
def test_each_snippet_is_read_with_no_note(read, snippet):
    assert read(snippet).notes == ()


def test_each_override_changes_the_first_snippet(read):
    text = SNIPPETS[0] + "pruner: median"
    options = code(*(row[0] for row in rows(REFERENCE, "Changing a key from the command line")))
    configs = [read(text, shlex.split(option)[1]) for option in options]
    assert configs
    assert read(text) not in configs


def test_each_of_nni_s_keys_is_in_the_row_of_its_meaning():
    table = {name: row[2] for row in rows(FROM_NNI, "Keys") for name in code(*row[:2])}
    assert not {*NNI_KEYS} - table.keys()
    for key in (*CONFIG, *MACHINE):
        for alias in key.aliases:
            assert key.name in code(table[alias])


def test_the_table_of_tuners_is_the_reader_s():
    table = {name: row for row in rows(FROM_NNI, "Tuners and assessors") for name in code(row[0])}
    assert table.keys() == {*TUNERS, *ASSESSORS, *NOT_OFFERED, "className"}
    for name, builtin in (TUNERS | ASSESSORS).items():
        _, runs_as, goal, kept = table[name]
        assert code(runs_as)[0] == builtin.ours
        assert runs_as.endswith("a substitute ") == builtin.substitute
        assert goal.strip() == (builtin.goal or "none")
        assert {*code(kept)} - {"tpe_args"} == builtin.options.keys()
    assert all("Refused" in table[name][1] for name in NOT_OFFERED)
