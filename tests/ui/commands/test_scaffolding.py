import json
import shutil
import subprocess

import pytest

from remotetrial import config, system
from remotetrial.transport.refusals import refuse_local
from remotetrial.ui.cli import main
from tests.support.needs import need


def test_the_starter_runs_as_it_is_and_is_never_written_over(project):
    project.write("train.py", "import sys; print('accuracy=' + sys.argv[4])")
    project.call("init")
    assert config.read_config(project.code / "config.yml").notes == ()
    project.run("--try")
    [trial] = project.export()
    assert trial["value"] == trial["parameters"]["batch"]
    mine = project.write("config.yml", "mine")
    assert "exists already" in project.call("init", expect=2).stderr
    assert mine.read_text() == "mine"


def test_the_starter_s_suggestions_are_valid(tmp_path):
    main(["init", str(tmp_path)])
    text = (path := tmp_path / "config.yml").read_text()
    for start in ("setup:", "gpus:", "- "):
        text = text.replace(f"# {start}", start)
    path.write_text(text)
    assert [each.host for each in config.read_config(path).machines] == ["local", "gpu1", "gpu2"]


def test_the_starter_leaves_out_a_computer_that_cannot_run_trials(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(system, "CAN_RUN_TRIALS", False)
    main(["init", str(tmp_path)])
    assert "and your machines" in capsys.readouterr().out
    refuse_local(config.read_config(tmp_path / "config.yml").machines)


def test_schema(capsys):
    assert main(["schema"]) == 0
    assert json.loads(capsys.readouterr().out) == config.schema()


@pytest.fixture
def script(tmp_path, capsys):
    def write(shell):
        need(shell, shutil.which(shell), f"install {shell}")
        assert main(["completion", shell]) == 0
        (tmp_path / "script").write_text(capsys.readouterr().out)
        return tmp_path / "script"

    return write


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("do", "doctor"), ("run --sim", "--simulate"), ("run sc", "script"), ("gpus sc", "script")],
)
def test_bash_completes_commands_options_and_files(script, typed, offered):
    path = script("bash")
    lines = (
        f"source ./script; COMP_WORDS=(remotetrial {typed}); COMP_CWORD={len(typed.split())};"
        '_shtab_remotetrial; echo "${COMPREPLY[@]}"'
    )
    done = subprocess.run(["bash", "-c", lines], cwd=path.parent, capture_output=True, text=True)
    assert done.stdout.split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "tcsh", "fish"])
def test_other_shells_accept_their_script(script, shell):
    if shell not in pytest.importorskip("shtab").SUPPORTED_SHELLS:
        pytest.skip(f"this shtab does not write for {shell}")
    done = subprocess.run([shell, "-n", path := script(shell)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "retry-failed" in path.read_text()
