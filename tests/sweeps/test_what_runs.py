"""What runs is what the user meant, or a warning says how it differs."""

import os
import re

import pytest

from tests.support.sshd import gpus_of, home_of, hosts


@pytest.fixture
def machine():
    with hosts("sshd") as (one,):
        yield one


def warnings_of(project, command="true", **keys):
    project.config(command, **keys)
    said = project.run().stderr
    warnings = project.export()[0]["warnings"]
    assert all(each in said for each in warnings)
    return warnings


@pytest.mark.parametrize(
    ("setup", "seen"),
    [(None, "/b"), ("true", "/b"), ("export D=/c:$D", "/c:/b"), ("export D=$D:/c", "/b:/c")],
)
def test_env_replaces_the_logins_value_and_setup_may_build_on_it(project, setup, seen):
    with hosts("asyncssh", env={"D": "/a:/b"}) as (machine,):
        (home_of(machine) / ".profile").write_text("export D=/p:$D\n")
        project.config("echo $D", machines=[machine], env={"D": "/b"}, setup=setup)
        project.run()
    assert project.log(0) == f"{seen}\n"


@pytest.mark.parametrize("reuse", [True, False])
def test_a_failure_before_two_ampersands_is_a_warning(project, reuse):
    setup = "cd ~/nope && source venv/bin/activate\nexport A=1"
    [warning] = warnings_of(project, setup=setup, reuse=reuse)
    assert "`cd ~/nope` failed" in warning and "No such file or directory" in warning
    doctor = project.call("doctor", "config.yml").stdout
    assert "`cd ~/nope` failed" in doctor and "All is well" not in doctor


@pytest.mark.parametrize(
    "setup",
    [
        "[ -f x ] && . x\ntrue",
        "true\n[ -f x ] && . x",
        "command -v nope && nope; cd nope && true ||\n  true",
        "if cd nope && true; then true; else export A=1; fi",
        "mkdir -p a && cd $_ && touch b",
        "set -a; set -u; A=1",
        f"cd .\n{'#' * 60}\nexport A=1",
    ],
)
def test_a_guarded_line_of_setup_is_fine(project, setup):
    assert warnings_of(project, "! env | grep -i __rt", setup=setup) == []


@pytest.mark.parametrize("setup", ["true\ncd nope && true", "cd . && test -d nope\nexport A=1"])
def test_a_line_that_fails_still_fails_setup(project, setup):
    project.config(setup=setup)
    assert "`setup` failed (exit status 1)" in project.run(expect=1).stderr


@pytest.mark.parametrize("keys", [{}, {"reuse": False}, {"preload": ["json"]}])
def test_limits_carry_over_and_a_last_cd_is_a_warning(project, keys):
    project.write("src/x", "")
    script = "import os, resource as r; print(r.getrlimit(r.RLIMIT_NOFILE)[0], oct(os.umask(0)))"
    project.write("t.py", script)
    setup = "ulimit -Sn 777\numask 027\ncd src"
    [warning] = warnings_of(project, "python3 t.py", setup=setup, **keys)
    assert project.log(0) == "777 0o27\n" and "Start `command` with `cd src &&`" in warning


@pytest.mark.parametrize(
    ("script", "is_warned"),
    [
        ("print(1)", True),
        ("import remotetrial; remotetrial.report(1)", True),
        ("from remotetrial import params as p; p()", False),
        ("import nni; nni.get_next_parameter()", False),
        ("import os; os.environ['REMOTETRIAL_PARAMS']", False),
    ],
)
def test_parameters_that_reach_no_script_are_a_warning(project, script, is_warned):
    project.write("t.py", script)
    warnings = warnings_of(project, "python3 t.py", space={"lr": [1, 2], "fixed": 3})
    assert ["varies `lr`, but" in each for each in warnings] == [True] * is_warned


def test_data_that_git_ignores_is_named_at_the_start_until_the_user_has_chosen(project):
    for name in ("data/train.bin", "data/meta.pkl", "notes.log", ".venv/a.txt", "out/ckpt.pt"):
        project.write(name, "x")
    project.write(".gitignore", "*.bin\n*.pkl\n*.log\n.venv\nout/\n")
    project.config("ls data")
    for command in ("run", "doctor"):
        said = project.call(command, "config.yml").stderr
        assert "names them: data/meta.pkl, data/train.bin. " in said
    project.write(".remotetrialignore", re.search("`(!.*?)`", said)[1] + "\ndata/train.bin")
    assert project.run().stderr == "" and project.log(0) == "meta.pkl\n"


@pytest.mark.parametrize("statement", ["import pkg.data", "from pkg import data"])
def test_a_package_that_was_kept_back_is_not_blamed_on_the_environment(project, statement):
    project.write("src/pkg/__init__.py", "")
    project.write("src/pkg/data/__init__.py", "")
    project.write(".gitignore", "data/\n")
    project.config(f"python3 -c '{statement}'", env={"PYTHONPATH": "src"})
    said = project.run(expect=1).stderr
    assert "src/pkg/data was not copied" in said and "Activate" not in said
    project.write(".remotetrialignore", re.search("add the line `(.*?)`", said)[1])
    project.call("resume", "--retry-failed")


def test_a_link_out_of_the_code_works_here_and_is_named_elsewhere(project, machine):
    project.write("../sets/a", "rows\n")
    os.symlink("../sets", project.code / "data")
    assert warnings_of(project, "cat data/a") == [] and project.log(0) == "rows\n"
    project.run_dir = project.run_dir.with_name("second")
    [warning] = warnings_of(project, machines=[machine])
    assert "data -> ../sets leads nowhere" in warning
    doctor = project.call("doctor", "config.yml").stdout
    assert "data -> ../sets" in doctor and "All is well" not in doctor
    project.run_dir = project.run_dir.with_name("third")
    assert warnings_of(project, machines=[machine], setup="ln -sfn /tmp data") == []


@pytest.mark.parametrize("installed", ["old", "new"])
def test_an_installed_older_copy_of_the_package_is_a_warning_whose_fix_works(project, installed):
    project.write("src/pkg/__init__.py", "print('new')")
    older = project.write("../checkout/src/pkg/__init__.py", f"print('{installed}')")
    project.write("t.py", "import pkg")
    site = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
    venv = project.board / "venv"
    setup = [f"python3 -m venv --without-pip {venv}", f". {venv}/bin/activate"]
    setup.append(f"echo {older.parents[1]} > {site}/editable.pth")
    warnings = warnings_of(project, "python3 t.py", setup=setup)
    if installed == "new":
        assert warnings == []
        return
    assert "checkout/src/pkg, which differs from src/pkg" in warnings[0]
    assert "`env: {PYTHONPATH: src}`" in warnings[0]
    project.run_dir = project.run_dir.with_name("second")
    assert warnings_of(project, "python3 t.py", setup=setup, env={"PYTHONPATH": "src"}) == []
    assert project.log(0) == "new\n"


def test_a_run_stays_inside_the_gpus_that_the_profile_names(project):
    with hosts("sshd", gpus=8) as (machine,):
        (home_of(machine) / ".profile").write_text('. "$HOME/mine.sh"\n')
        (home_of(machine) / "mine.sh").write_text("export CUDA_VISIBLE_DEVICES=4,5,6\n")
        project.config("python3 clocked.py 3 {{n}}", machines=[machine], space={"n": [*range(6)]})
        project.run()
    assert {note["gpus"] for note in project.clock()} == {"4", "5", "6"}


def test_a_script_that_takes_another_gpu_is_a_warning(project):
    with hosts("sshd", gpus=6) as (machine,):
        probes = gpus_of(machine).folder / "probes"
        wait = (
            f"n=$(wc -c <{probes}); while [ $(wc -c <{probes}) -lt $((n + 2)) ]; do sleep .1; done"
        )
        project.write("wait.sh", wait)
        project.write("t.sh", "export CUDA_VISIBLE_DEVICES=$1\nuse-simulated-gpu 900 sh wait.sh")
        project.config("sh t.sh {{gpu}}", machines=[machine], space={"gpu": [0, 5]})
        project.run()
    own, strayed = project.export()
    assert (own["gpus"], own["warnings"]) == ([0], [])
    assert "seen on GPU 5" in strayed["warnings"][0]


def test_a_profile_that_replaces_the_shell_is_named(project, machine):
    (home_of(machine) / ".bash_profile").write_text("export A=1\nexec sh\n")
    project.config(machines=[machine], setup="true")
    assert "line 2 of ~/.bash_profile replaces" in project.run(expect=1).stderr
    (home_of(machine) / ".bash_profile").write_text("case $- in *i*) exec sh ;; esac\n")
    project.run()


def test_conda_behind_the_interactive_guard_is_named_with_a_fix_that_works(project, machine):
    home = home_of(machine)
    (home / "mc/etc/profile.d").mkdir(parents=True)
    (home / "mc/etc/profile.d/conda.sh").write_text("conda() { export ACTIVE=$2; }\n")
    (home / ".profile").write_text("unset CONDA_EXE; . ~/.bashrc\n")
    guard = "case $- in\n  *i*) ;;\n  *) return;;\nesac\n"
    (home / ".bashrc").write_text(f"{guard}x=\"$('{home}/mc/bin/conda' 'shell.bash' 'hook')\"\n")
    project.config("echo $ACTIVE", machines=[machine], setup="conda activate ml")
    said = project.run(expect=1).stderr
    assert "line 5 of ~/.bashrc, which returns early" in said
    fix = re.search("Start `setup` with `(.*?)`", said)[1]
    project.run("--set", f"setup=[{fix}, conda activate ml]")
    assert project.log(0) == "ml\n"
