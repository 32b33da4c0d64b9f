"""The README and the docs: their links lead somewhere, and their snippets work."""

import ast
import json
import re
import shlex
import subprocess
import sys

import pytest

from remotetrial.config import read_config
from remotetrial.ui.arguments import parser
from tests.support.needs import ROOT
from tests.support.sshd import hosts
from tests.support.sweeps import as_keys
from tests.support.trials import Bench

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])
}
TRAIN = "import sys; print('accuracy=%e' % float(sys.argv[2]))"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES[page])


def everywhere(language):
    return [
        pytest.param(block, id=f"{page}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, language))
    ]


def commands(text):
    lines = (line for line in text.splitlines() if line.startswith("remotetrial "))
    return [shlex.split(line.partition(">")[0], comments=True)[1:] for line in lines]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES if page[:5] == "docs/" and page not in PAGES["README.md"]]


@pytest.mark.parametrize("snippet", everywhere("yaml"))
def test_each_config_is_accepted(snippet, tmp_path):
    """A fragment gets the keys that it leaves to the reader."""
    usual = {"command": "true", "goal": "maximize", "trials": 3}
    missing = {} if "trialCommand" in snippet else usual
    added = "".join(f"{k}: {v}\n" for k, v in missing.items() if f"\n{k}:" not in f"\n{snippet}")
    if "{{lr}}" in snippet and "space:" not in snippet:
        added += "space: {lr: [0.1]}\n"
    snippet = re.sub(r"~/\.ssh/\w+", __file__, snippet)
    (tmp_path / "config.yml").write_text(snippet + added)
    assert read_config(tmp_path / "config.yml").notes == ()


@pytest.mark.parametrize("page", [p for p in PAGES if commands("".join(blocks(p, "sh")))])
def test_each_command_is_understood(page):
    for words in commands("".join(blocks(page, "sh"))):
        assert parser().parse_args(words).handler


def test_the_readme_takes_a_script_to_two_machines_and_a_report(project):
    project.write("train.py", TRAIN)
    with hosts("asyncssh", count=2) as machines:
        listed = json.dumps(list(map(as_keys, machines)))
        project.write(
            "config.yml", blocks("README.md", "yaml")[0].replace("[gpu1, me@gpu2]", listed)
        )
        said = [project.call(*words).said for words in commands(blocks("README.md", "sh")[1])]
    assert "Best: trial 0, value 0.1" in said[2]
    assert (project.home / "report.html").exists()


def test_the_simulated_hosts_snippet(project):
    (snippet,) = blocks("docs/ssh.md", "python")
    said = subprocess.check_output([sys.executable, "-c", snippet], env=project.environ, text=True)
    assert said == "succeeded\n"


def test_the_reporting_snippets(tmp_path):
    bench = Bench(tmp_path)
    stand_ins = (
        "from unittest.mock import Mock; torch = model = Mock()\n"
        "loss, accuracy, test_accuracy, epoch = 0.2, 0.8, 0.7, 5\n"
    )
    bench.run(sys.executable, "-c", stand_ins + blocks("docs/trials.md", "python")[0])
    bench.run("sh", "-c", blocks("docs/trials.md", "sh")[0])
    assert [(each.get("step"), each.get("final")) for each in bench.reports()] == [
        (5, None),
        (None, True),
        (3, None),
        (None, True),
    ]


def test_troubleshooting_quotes_real_messages():
    texts = "\n".join(
        node.value
        for path in ROOT.glob("remotetrial/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quoted = re.findall(r'(?m)^\| "(.*?)"', PAGES["docs/troubleshooting.md"])
    assert len(quoted) > 20
    assert [each for each in quoted if each not in texts] == []
