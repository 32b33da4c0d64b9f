"""The reference and the help name everything, and their examples work."""

import json
import re
import shlex
import subprocess

import attrs
import pytest

from remotetrial.model.gpus import GpuProcess
from remotetrial.ui.arguments import parser
from tests.support.needs import ROOT
from tests.support.sshd import gpus_of
from tests.support.waiting import until

PAGE = (ROOT / "docs/reference/command.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", PAGE))
[COMMANDS] = [each.choices for each in parser()._actions if each.choices]
TRAIN = """
import os, sys
open(os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/model.pt", "w").close()
print("accuracy=" + sys.argv[2])
"""


def examples(text):
    return "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).splitlines()


def shapes(command):
    return [
        re.findall(r"\w+", each) for each in re.findall(r"`\{(.*?)\}`", SECTIONS[command], re.S)
    ]


def test_there_is_a_section_for_each_command_and_no_other():
    assert SECTIONS.keys() == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_options_described_and_examples_that_parse(name):
    command = COMMANDS[name]
    for action in command._actions[1:]:
        assert action.help
        for word in (*action.option_strings, *(action.choices or ())):
            assert re.search(f"`{word}[` ]", SECTIONS[name]), word
    [in_help] = re.findall(r"example:\s+(.*)", command.format_help())
    assert examples(SECTIONS[name])
    for line in (in_help, *examples(SECTIONS[name])):
        words = shlex.split(re.split(">|&&", line)[0])
        assert words[:2] == ["remotetrial", name]
        parser().parse_args(words[1:])


def test_the_json_shapes_are_the_real_ones(ended, project, pair):
    assert shapes("export") == [list(ended.export()[0])]
    status = ended.status()
    assert shapes("status")[::3] == [list(status), list(status["machines"][0])]
    for command in ("ls", "results"):
        assert shapes(command) == [list(json.loads(ended.call(command, "--json").stdout)[0])]
    project.config(machines=pair[:1])
    [machine] = json.loads(project.call("gpus", "config.yml", "--json").stdout)
    process = list(attrs.fields_dict(GpuProcess))
    assert shapes("gpus") == [list(machine), list(machine["gpus"][0]), process]


def test_the_examples_work_one_after_the_other(project, pair):
    project.write("train.py", TRAIN)
    # Simulated GPUs come first, so that the examples leave a real one alone.
    env = {**project.environ, "PATH": f"{gpus_of(pair[0]).bin}:{project.environ['PATH']}"}
    try:
        for line in examples(PAGE):
            if line.startswith("remotetrial view"):
                viewer = project.start(*line.split()[1:])
                until(lambda viewer=viewer: "http://127.0.0.1" in viewer.said())
                continue
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
            done = subprocess.run(["sh", "-c", line], cwd=project.code, env=env, **options)
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    finally:
        project.call("stop", "first", expect=None)
    assert list(project.code.glob("first/trials/*/artifacts/model.pt"))
