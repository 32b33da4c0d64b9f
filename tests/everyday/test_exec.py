"""`exec` in the foreground."""

import json
import os
import signal
import subprocess

import pytest

from tests.everyday.desk import ask, defaults, files, latest
from tests.faults.lab import ends, hook, is_alive, kill, says, started
from tests.support.sshd import gpus_of
from tests.support.sweeps import COMMAND


def test_it_says_where_streams_both_outputs_and_exits_as_the_command_did(project, box):
    defaults(project, one := box())
    done = project.call(
        "exec", "--", "echo gpu $CUDA_VISIBLE_DEVICES; echo no >&2; exit 7", expect=7
    )
    run = latest(project)
    assert done.stdout == "gpu 0\n"
    assert done.stderr.splitlines()[:2] == [f"Job {run} runs on {one.name}, GPU 0.", "no"]
    assert f"remotetrial shell {run} 0" in done.stderr


def test_several_words_arrive_as_they_are(project):
    words = ["$(touch x)", "a b", "{{lr}}", "{{{{output_dir}}}}", "", "it's", "--detach", "--", "*"]
    show = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert json.loads(project.call("exec", "--", "python3", "-c", show, *words).stdout) == words


def test_one_word_is_a_shell_line_whose_braces_stay(project):
    line = """echo {{a}} '{{b}}' "{{c}}" | tr a-c A-C; test {{output_dir}} = "$PWD" """
    assert project.call("exec", "--", line).stdout == "{{A}} {{B}} {{C}}\n"


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--", "kill -9 $$"], 137, "SIGKILL"),
        (["--", "no-such-program", "x"], 127, "not found"),
        (["--", "A=1", "true"], 127, "not found"),
        (["--set", "timeout=0.2", "--", "sleep", "60"], 143, "timeout"),
        (["--set", "setup=echo bad; false", "--", "true"], 125, "`setup` failed"),
        (["--gpus", "9", "--", "true"], 125, "GPU"),
        (["--gpus", "many", "--", "true"], 125, "--gpus: "),
        (["--on", "127.0.0.1:1", "--", "true"], 125, "refused"),
        (["--set", "trials=3", "--", "true"], 125, "remotetrial run"),
        (["--wrong", "--", "true"], 125, "--wrong"),
        ([], 125, "Say what to run"),
    ],
)
def test_its_exit_status(project, words, status, said):
    assert said in project.call("exec", *words, expect=status).stderr


def test_what_it_writes_is_its_output_and_the_last_line_fetches_it(project, box):
    defaults(project, box(), setup="mkdir .venv && echo x > .venv/big")
    for name in ("kept.txt", "log.csv", "same-size"):
        project.write(name, "old\n")
    line = "echo new > same-size; echo 1 >> log.csv; mkdir ckpt; echo w > ckpt/a"
    line += "; python -c 'import clocked'"
    last = project.call("exec", "--", line).stderr.splitlines()[-1]
    assert last.startswith("It wrote ckpt/, log.csv, same-size.")
    project.call(*last.partition("remotetrial ")[2].split(), "-o", project.home / "out")
    assert files(project.home / "out") == {
        "ckpt/a": "w\n",
        "log.csv": "old\n1\n",
        "same-size": "new\n",
    }
    assert (project.code / "log.csv").read_text() == "old\n"
    assert "Yours is now log.csv.~1~" in project.call("fetch", "0", "log.csv", "-o", ".").stderr
    assert (project.code / "log.csv.~1~").read_text() == "old\n"


@pytest.mark.parametrize("fault", ["Ctrl-C", "reboot"])
def test_outputs_outlive_an_interruption_and_are_there_for_the_next_attempt(project, box, fault):
    defaults(project, one := box(), setup="mkdir once")
    job = project.start("exec", "--", "echo x >> ckpt; python clocked.py gate; cat ckpt")
    [note] = started(project, 1)
    project.call("fetch", "-o", project.home / "early")
    assert files(project.home / "early") == {"ckpt": "x\n"}
    if fault == "Ctrl-C":
        job.send_signal(signal.SIGINT)
        assert "remotetrial fetch" in ends(job, 130).splitlines()[-1]
    else:
        kill(job)
        one.crash()
        one.plug()
    assert not is_alive(note["pid"])
    project.open_gate()
    assert project.call("resume").stdout == "x\nx\n"
    assert files(one.work_dir / "runs" / note["run"] / "trials") == {"0/ckpt": "x\nx\n"}


def test_it_waits_for_a_gpu_and_says_why(project, box):
    defaults(project, one := box())
    gpus_of(one.machine).add_process(0, os.getpid(), "their-job")
    job = project.start("exec", "--name", "mine", "--", "echo", "ran")
    says(job, "It waits: ")
    assert "their-job" in job.said()
    assert " waiting " in project.call("ls").stdout
    gpus_of(one.machine).remove_process(os.getpid())
    assert "\nran\n" in ends(job)


def test_a_failure_is_not_tried_again_on_another_gpu(project, box):
    defaults(project, box(gpus=2), box())
    project.call("exec", "--", "python clocked.py; exit 3", expect=3)
    assert len(project.clock("start")) == 1


def test_a_metric_file_that_came_with_the_code_is_no_result(project):
    project.write("metrics.json", '{"acc": 0.99}')
    keys = "--set", "metric_file=metrics.json"
    project.call("exec", *keys, "--", "true")
    assert ask(project, "results") == []
    project.call("exec", *keys, "--", """echo '{"acc": 0.25}' > metrics.json""")
    assert [each["value"] for each in ask(project, "results")] == [0.25]
    project.write("log.csv", "acc\n0.99\n")
    project.call("exec", "--set", "metric_file=log.csv", "--", "echo 0.5 >> log.csv")
    assert "came with the code" in ask(project, "results")[0]["warnings"][0]


def test_in_the_home_folder_hidden_files_stay_here(project):
    (project.home / ".netrc").write_text("secret")
    (project.home / "plain").touch()
    done = project.call("exec", "--", "ls", "-A", cwd=project.home)
    assert done.stdout == "plain\n"
    assert "hidden files are not copied" in done.stderr


def test_a_closed_pipe_ends_the_job(project):
    line = (
        f"{COMMAND} exec -- 'while echo y; do sleep 0.05; done' | head -1; echo ${{PIPESTATUS[0]}}"
    )
    options = {"cwd": project.code, "env": project.environ, "capture_output": True, "text": True}
    assert subprocess.run(["bash", "-c", line], **options, timeout=100).stdout == "y\n141\n"


def test_options_beat_the_defaults_and_gpus_reads_those_too(project, box):
    path = defaults(project, one := box(), Gpus=1, name="usual")
    assert [each["machine"] for each in ask(project, "gpus")] == [one.name]
    project.call("exec", "--on", "local", "--gpus", "0", "--name", "a: b", "--", "true")
    config = ask(project, "show", "a: b")["config"]
    assert (config["machines"], config["gpus"]) == ([{"host": "local"}], 0)
    path.write_text("command: python train.py\n")
    assert f"{path}:1: " in project.call("exec", "true", expect=125).stderr


def test_long_transfers_show_progress(project, box):
    defaults(project, box(delay=0.02))
    (project.code / "large").write_bytes(os.urandom(6 << 20))
    hook(project, "from remotetrial.remote import progress; progress.FIRST_REMARK = 0.01")
    assert "sending files, " in project.call("exec", "--", "cp", "large", "copy").stderr
    assert " of 6 MiB, about " in project.call("fetch").stderr


def test_setup_prints_nothing_into_the_commands_output(project):
    done = project.call("exec", "--set", "setup=echo installing", "--", "echo", "data")
    assert (done.stdout, "installing" in done.stderr) == ("data\n", True)


def test_a_retry_runs_the_code_on_record_though_the_job_had_touched_it(project):
    project.write("run.sh", "echo old; exit 1\n")
    project.call("exec", "--", "chmod +x run.sh; ./run.sh", expect=1)
    project.write("run.sh", "echo new\n")
    done = project.call("resume", "--retry-failed")
    assert done.stdout == "new\n" and "keeps run.sh.earlier" in done.stderr


def test_a_retry_waits_for_the_machine_that_has_the_outputs(project, box):
    defaults(project, *(boxes := [box(), box()]))
    project.call("exec", "--", "python clocked.py; cat ckpt || ! echo saved > ckpt", expect=1)
    [home] = [each for each in boxes if each.home == project.clock()[0]["home"]]
    gpus_of(home.machine).add_process(0, os.getpid())
    again = project.start("resume", "--retry-failed")
    says(again, "It waits")
    gpus_of(home.machine).remove_process(os.getpid())
    assert "saved" in ends(again)


def test_outputs_can_be_fetched_after_a_reboot_during_a_later_setup(project, box):
    gate = project.board / "hang"
    defaults(project, one := box(), setup=f"[ ! -e {gate} ] || {{ echo hanging; sleep 100; }}")
    project.call("exec", "--", "echo w > model; false", expect=1)
    gate.touch()
    says(again := project.start("resume", "--retry-failed"), "hanging")
    kill(again)
    one.crash()
    one.plug()
    project.call("fetch", "-o", project.home / "out")
    assert files(project.home / "out") == {"model": "w\n"}


def test_a_job_that_began_and_was_lost_is_not_said_never_to_have_run(project):
    hook(project, "from remotetrial.engine.trials import settling; settling.MOST_LOSSES = 2")
    assert "did not run" not in project.call("exec", "--", "kill -9 $PPID; sleep 9", expect=1).said


def test_input_that_would_be_dropped_is_mentioned(project):
    assert "input is empty" in project.call("exec", "cat", stdin=None, input="data").stderr
    assert "input" not in project.call("exec", "false", expect=1).stderr
    assert "exit status 1" in project.call("status").stdout
    assert project.call("ls").stdout.splitlines()[-1].split()[3] == "failed"
