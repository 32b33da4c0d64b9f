"""Every shell and Python block of the manual has a test."""

import importlib
import re
from pathlib import Path

import pytest

from tests.manual.pages import PAGES, block_with, blocks, fenced
from tests.support.needs import ROOT

MANUAL = [page for page in PAGES if page == "README.md" or page.startswith("docs/")]
CODE = {"sh", "python"}
NOT_CODE = {"yaml", "text", "", "powershell"}  # `tox -e windows` runs its commands, but no shell

ELSEWHERE = {
    "tests/trainers/test_readme.py::test_a_lightning_sweep_gives_a_gpu_back": [
        ("README.md", "ModelCheckpoint"),
    ],
    "tests/api/test_notebook.py::test_the_lines_in_the_docs": [
        ("README.md", "to_dataframe"),
        ("docs/how-to/use-python.md", "to_dataframe"),
    ],
    "tests/ui/test_docs.py::test_the_examples_work_one_after_the_other": [
        ("docs/reference/command.md", text) for text in blocks("docs/reference/command.md", "sh")
    ],
    "tests/manual/test_tutorial.py::test_the_tutorial_prints_what_it_shows": [
        ("docs/tutorial.md", text) for kind, text in fenced("docs/tutorial.md") if kind in CODE
    ],
    "tests/manual/test_readme.py::test_from_one_job_to_the_best_checkpoint": [
        ("README.md", f"remotetrial {command}") for command in ("fetch -o", "doctor", "results")
    ],
}
"""Blocks that a test runs without `runs`. `test_in_part.py` has those that cannot be run."""


def claimed_here():
    for path in Path(__file__).parent.glob("test_*.py"):
        module = importlib.import_module(f"tests.manual.{path.stem}")
        for name, test in vars(module).items():
            for mark in getattr(test, "pytestmark", ()) if name.startswith("test_") else ():
                if mark.name == "parametrize" and mark.args[0] == "block":
                    yield from mark.args[1]


def test_each_block_is_claimed_by_a_test():
    claims = [*claimed_here(), *(claim for each in ELSEWHERE.values() for claim in each)]
    claimed = {(page, block_with(page, phrase)) for page, phrase in claims}
    code = [(page, text) for page in MANUAL for kind, text in fenced(page) if kind in CODE]
    assert [each for each in code if each not in claimed] == [], "give each a test with @runs"


def test_no_block_slips_past_under_another_name():
    assert {kind for page in MANUAL for kind, _ in fenced(page)} <= CODE | NOT_CODE


@pytest.mark.parametrize("test", ELSEWHERE)
def test_the_tests_named_elsewhere_exist_and_read_those_pages(test):
    path, name = test.split("::")
    source = (ROOT / path).read_text(encoding="utf-8")
    assert re.search(rf"(?m)^def {name}\(", source)
    assert all(f'"{page}"' in source for page, _ in ELSEWHERE[test])
