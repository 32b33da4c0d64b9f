import subprocess
import sys

import pytest

import remotetrial
from remotetrial.config.keywords import _CHANGEABLE
from remotetrial.ui.cli import main
from tests.support.sweeps import COMMAND

SLOW = {"asyncio", "asyncssh", "optuna", "plotly", "rich", "ruamel", "structlog", "shtab", "numpy"}
SLOW |= {f"remotetrial.{name}" for name in ("config", "engine", "transport", "search", "remote")}


def imported(project, *words):
    argv = [sys.executable, "-X", "importtime", "-m", "remotetrial", *words]
    options = {"cwd": project.code, "env": project.environ, "text": True, "check": True}
    lines = subprocess.run(argv, capture_output=True, **options).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("words", ["--help", "--version", "run --help"])
def test_help_loads_next_to_nothing(project, words):
    modules = imported(project, *words.split())
    assert "argparse" in modules
    assert not modules & {*SLOW, "attrs", "sqlite3", "logging"}


@pytest.mark.parametrize("words", ["status", "ls", "logs 0", "export"])
def test_looking_at_a_run_loads_only_its_record(ended, words):
    modules = imported(ended, *words.split())
    assert "sqlite3" in modules
    assert not modules & SLOW


def test_a_run_into_a_pipe_never_loads_the_view_s_library(project):
    project.config(gpus=0)
    modules = imported(project, "run", "config.yml")
    assert "asyncio" in modules
    assert not modules & {"rich", "plotly"}


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"remotetrial {remotetrial.__version__}\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "run a config's trials"),
        ("run config.yml --trials 2", "--set trials=2"),
        ("export -o x.csv", "> trials.csv"),
        ("resume config.yml", "The latest run of that config is"),
        ("rnu", "Did you mean `run`?"),
        ("run", "CONFIG"),
        ("run config.yml --sim", "unrecognized"),
        ("export --format xml", "invalid choice"),
        ("report", "-o"),
        ("view --port many", "invalid int"),
        ("view --port 70000", "port"),
        ("logs 0 --rank -1", "rank"),
        ("run absent.yml", "absent.yml"),
        ("run config.yaml", "Did you mean config.yml?"),
        ("run config.yml --set lr=1", "`--set space.NAME=VALUE`"),
        ("report -o run.pdf", "name it run.html"),
        ("stop 3", "--trial 3"),
        ("doctor absent.yml", "absent.yml"),
        ("gpus absent.yml", "absent.yml"),
        ("gpus a;b", "SSH alias"),
        ("run config.yml --set trails=3", "did you mean `trials`"),
        ("run config.yml --try --detach", "cannot go with"),
        ("status nothing", "`remotetrial ls`"),
        ("resume nothing", "`remotetrial ls`"),
        ("logs 99", "Its trials are 0 to 4"),
        ("logs worst", "neither a run's id"),
        ("logs 99999999999999999999999", "is no trial"),
        ("fetch 99", "Its trials are 0 to 4"),
    ],
)
def test_a_wrong_call_has_status_2_and_says_what_is_wrong(ended, monkeypatch, capsys, words, said):
    monkeypatch.chdir(ended.code)
    monkeypatch.setenv("HOME", str(ended.home))
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(words.split()))
    output, errors = capsys.readouterr()
    assert said in errors
    assert not output


def test_a_reader_that_has_gone_is_no_error(ended):
    options = {"env": ended.environ, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "export"], **options) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_help_of_set_names_every_key_that_it_changes(project):
    shown = project.call("set", "--help").stdout
    assert [key for key in _CHANGEABLE if f"{key}," not in shown] == []


def test_gpus_says_how_to_see_other_machines_if_this_one_has_none(project):
    done = project.call("gpus", expect=None)
    assert ("name them or a config" in done.stderr) == ("MACHINE" not in done.stdout)
