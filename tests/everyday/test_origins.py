"""`show`, `rerun` and `shell`: what ran, and running it again."""

import importlib.metadata
import json
import os
import re
import sys

import remotetrial as rt
from tests.everyday.desk import ask, defaults, files, git, latest, queue
from tests.faults.lab import grid, started
from tests.ui.terminal import on_terminal

VALUES = {"metric_pattern": "v={{v}}", "goal": "maximize"}


def commit(project):
    git(project, "init", "-qb", "main")
    git(project, "add", "-Af")
    git(project, "commit", "-qm", "first")
    return git(project, "rev-parse", "HEAD")


def test_show_has_the_commit_the_command_the_packages_and_the_driver(project, box):
    project.write("train.py", "print('v=1')\n")
    command = f"{sys.executable} train.py {{{{x}}}} {{{{output_dir}}}}"
    project.config(command, machines=[(one := box()).machine], space={"x": ["a b", "c"]})
    project.run()
    assert ask(project, "show")["git"] is None
    (project.code / "image").write_bytes(bytes(9))
    head = commit(project)
    os.utime(project.code / "image", (0, 0))
    project.call("run", "config.yml")
    shown = ask(project, "show", "0")
    assert (shown["git"]["commit"], shown["git"]["dirty"]) == (head, False)
    output = one.work_dir / "runs" / shown["id"] / "trials/0"
    assert shown["command"] == f"{sys.executable} train.py 'a b' {output}"
    assert (shown["gpu_model"], shown["driver"]) == ("Simulated GPU", "simulated")
    assert shown["packages"]["pytest"] == importlib.metadata.version("pytest")
    said = project.call("show").stdout
    assert f"Commit {head} on main, with no uncommitted" in said and "pytest==" in said


def test_the_diff_has_no_ignored_file_and_no_secret(project):
    for name in ("train.py", "private.txt", "forced.txt", "gone.txt", "keys.py"):
        project.write(name, f"old {name}\n")
    project.write(".remotetrialignore", "private.txt\ngone.txt\n")
    project.write(".gitignore", "forced.txt\n.env\n")
    project.write("hosts.yml", "password: old@hunter2\n")
    project.config(env={"TOKEN": "${TOKEN}"})
    commit(project)
    for name in ("train.py", "private.txt", "forced.txt", ".env", "new.py"):
        project.write(name, f"edited {name}\n")
    project.write("hosts.yml", "password: new-hunter2\n")
    project.write("keys.py", "key = 'hunter2-token'\n")
    (project.code / "gone.txt").unlink()
    project.environ["TOKEN"] = "hunter2-token"
    project.run()
    state = ask(project, "show")["git"]
    assert (state["dirty"], state["untracked"]) == (True, ["new.py"])
    assert "-old train.py\n+edited train.py\n" in state["diff"]
    journal = (project.run_dir / "journal.sqlite").read_bytes()
    assert not re.findall(rb"hunter2|(?:edited|old) (?:private|forced|gone|\.env)", journal)


def test_results_say_which_version_each_came_from_and_rerun_takes_that_one(project):
    project.write("train.sh", "test $1 = 0 && echo v=1\n")
    project.config("sh train.sh {{x}}", space=grid(2), **VALUES)
    commit(project)
    project.run(expect=3)
    project.write("train.sh", "echo v=2\n")
    assert "2 versions of the code" in project.call("resume", "--retry-failed").stdout
    new, old = (each["code"] for each in ask(project, "results"))
    versions = [
        (v["code"], v["git"]["dirty"], v["trials"]) for v in ask(project, "show")["versions"]
    ]
    assert versions == [(old, False, [0]), (new, True, [1])]
    assert old in project.call("results").stdout
    project.write("train.sh", "echo v=3\n")
    for words, value in ((["0"], 1), (["1"], 2), (["0", "--set", "code=."], 3)):
        assert f"v={value}\n" in project.call("rerun", project.run_dir, *words).stdout
    assert "train.sh has changed" in project.call("rerun", project.run_dir, "0").stderr
    assert ask(project, "show")["git"]["dirty"] is False


def test_rerun_changes_one_parameter_and_refuses_a_mistyped_one(project):
    space = {"opt.lr": {"uniform": [0, 1]}, "layers": [[1, 2]], "x": [5]}
    project.config("echo v={{x}} {{opt.lr}} {{layers}}", space=space, trials=3, **VALUES)
    project.run()
    before = project.export()[1]["parameters"]
    again = "rerun", project.run_dir, "1"
    project.call(*again, "--set", "space.x=9", "--dir", project.home / "again")
    [row] = json.loads(project.call("export", project.home / "again").stdout)
    assert (row["parameters"], row["value"]) == (before | {"x": 9}, 9)
    assert "v=5 0.5 " in project.call(*again, "--set", "space.opt.lr=0.5").stdout
    assert "no parameter `xx`" in project.call(*again, "--set", "space.xx=9", expect=2).stderr


def test_continue_starts_from_a_copy_on_the_same_machine(project, box):
    boxes = [box(), box()]
    command = "python clocked.py 2; echo {{x}} >> {{output_dir}}/epochs; cat {{output_dir}}/epochs"
    project.config(command, machines=[each.machine for each in boxes], space=grid(2))
    project.run()
    for trial in "01":
        said = project.call(
            "rerun", project.run_dir, trial, "--continue", "--set", "space.x=7"
        ).stdout
        assert f"\n{trial}\n7\n" in said
        project.call("fetch", project.run_dir, trial, "-o", project.home / trial)
        assert files(project.home / trial) == {"epochs": f"{trial}\n"}
    project.call("gc", project.run_dir, "--yes")
    said = project.call("rerun", project.run_dir, "0", "--continue", expect=1).said
    assert "could not start: there is nothing to continue from" in said


def test_a_job_and_a_function_are_run_again_as_what_they_were(project):
    project.call("exec", "--", "echo x >> n; cat n; exit 5", expect=5)
    assert project.call("rerun", latest(project), "0", "--continue", expect=5).stdout == "x\nx\n"
    with rt.Pool(dir=project.run_dir) as pool:
        pool.search(lambda x: x * 2, grid(3)).wait()
    project.call("rerun", project.run_dir, "2", "--set", "space.x=21")
    assert ask(project, "results")[0]["value"] == 42


def test_a_failed_trial_is_debugged_in_a_shell_that_holds_a_gpu(project, box):
    project.write("train.py", "import sys\nx = int(sys.argv[1])\nbreakpoint()\nprint(1 / x)\n")
    keys = {"space": {"x": [0]}, "setup": "export FROM=setup", "timeout": 1}
    project.config("python3 train.py {{x}}", machines=[box().machine], **keys)
    project.run(expect=1)
    with on_terminal(project, "shell", project.run_dir, "0") as terminal:
        child = terminal.child
        child.expect(r"GPU 0\.(.|\n)*python3 train.py 0(.|\n)*trial 0\$ ")
        child.sendline("echo $FROM/$CUDA_VISIBLE_DEVICES/$REMOTETRIAL_PARAMS/$(stty size)")
        child.expect_exact('setup/0/{"x": 0}/24 80')
        assert not ask(project, "gpus", "config.yml")[0]["gpus"][0]["usable"]
        child.send("\x1b[A\x1b[A\r")
        child.expect_exact("(Pdb) ")
        child.sendline("p x + 42")
        child.expect_exact("\n42")
        child.sendline("q")
        child.expect_exact("trial 0$ ")
        child.sendline("echo > train.py; sh -c 'echo sleep$((1))ng; exec sleep 100'")
        child.expect_exact("sleep1ng")
        child.sendintr()
        child.sendline("exit 3")
        child.read()
        assert child.wait() == 3
    assert ask(project, "gpus", "config.yml")[0]["gpus"][0]["usable"]
    assert "BdbQuit" in project.call("resume", "--retry-failed", expect=1).stdout  # not the edit


def test_a_jobs_shell_has_its_outputs_and_opens_with_no_free_gpu(project, box):
    defaults(project, box(), setup="mkdir once")
    project.call("exec", "--name", "bad", "--", "echo kept > ckpt; false", expect=1)
    other = queue(project, "python clocked.py gate")
    started(project, 1)
    typed = 'cat ckpt; ls clocked.py once; echo "gpu=[$CUDA_VISIBLE_DEVICES]"; echo new > note\n'
    done = project.call("shell", "bad", stdin=None, input=typed)
    assert "No GPU is free" in done.stderr
    assert re.search(r"kept\s+clocked.py\s+once:\s+gpu=\[\]", done.stdout)
    project.call("fetch", "bad", "-o", project.home / "out")
    assert files(project.home / "out") == {"ckpt": "kept\n", "note": "new\n"}
    assert "remotetrial stop" in project.call("shell", other, expect=2).stderr


def test_nothing_takes_a_jobs_folder_from_an_open_shell(project):
    project.call("exec", "--", "false", expect=1)
    with on_terminal(project, "shell") as terminal:
        terminal.child.expect_exact("trial 0$ ")
        for words in (["shell"], ["resume", "--retry-failed"], ["rm", "-y", latest(project)]):
            assert "`exit` it first" in project.call(*words, expect=1).stderr
