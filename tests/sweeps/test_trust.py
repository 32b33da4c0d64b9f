"""The right value, or no value and its cause, or the doubt beside the value."""

import csv
import io
import re
import shlex

import pytest

import remotetrial as rt
from tests.manual.reader import need_package
from tests.support.sshd import hosts

N = "([-+.0-9eE]+)"
ACC = {"metric_pattern": "acc={{acc}}", "goal": "maximize"}
CRASHES = 'print("acc=0.97")\nraise ValueError("it broke")'


def only_row(project, command, *, expect=0, **keys):
    project.config(command, **keys)
    project.run(expect=expect)
    [row] = project.export()
    return row


def follow(project, hint, expect=0):
    """Runs the command that a message advises."""
    return project.call(
        *shlex.split(re.findall(r"remotetrial (resume .*)", hint)[-1]), expect=expect
    )


def test_a_warning_is_shown_wherever_the_value_is(project):
    project.config("echo acc={{x}}", space={"x": ["1,234", "7", "1.5k"]}, **ACC)
    doubt = "1,234 was read as 1234"
    ran = project.run()
    for text in (ran.stdout, project.call("status").stdout):
        assert re.search(f"Best: trial 0, value 1234\n.*\n  Warning: .*{doubt}", text)
        assert "Warning for trial 2: metric_pattern: 1.5k" in text
    assert doubt in project.status()["best"]["warnings"][0]
    assert [len(row["warnings"]) for row in project.export()] == [1, 0, 1]
    rows = csv.DictReader(io.StringIO(project.call("export", "--format", "csv").stdout))
    assert [doubt in row["warnings"] for row in rows] == [True, False, False]
    assert "1234 (warning)" in project.call("ls").stdout
    search = rt.load(project.run_dir)
    assert doubt in search.best.warnings[0] and doubt in search._repr_html_()


def test_a_healthy_run_is_quiet(project):
    project.write(".gitignore", "__pycache__/\n*.log\nwandb/\n")
    project.write("wandb/run/config.yaml", "")
    with hosts("asyncssh") as machines:
        project.config("echo acc={{x}}", space={"x": [1, 2, 3]}, machines=machines, **ACC)
        ran = project.run()
    assert ran.stderr == "" and "arning" not in ran.stdout


@pytest.mark.parametrize("pattern", [f"loss={N}", "loss={{loss}}"])
def test_a_trial_that_diverged_is_not_the_best(project, pattern):
    keys = {"metric_pattern": pattern, "goal": "minimize", "space": {"last": ["nan", 0.4]}}
    project.config("echo loss=0.3; echo loss={{last}}", **keys)
    assert "Best: trial 1" in project.run().stdout
    assert [(row["value"], row["reason"]) for row in project.export()] == [
        (None, "it reported nan"),
        (0.4, None),
    ]


@pytest.mark.parametrize(
    ("script", "package"),
    [
        ("import logging; logging.warning('train acc=0.5'); print('test acc=0.9')", "logging"),
        ("print('train acc=0.5'); import logging; logging.warning('test acc=0.9')", "logging"),
        ("import sys; sys.stderr.write('\\rtrain acc=0.5'); print('test acc=0.9')", "sys"),
        ("import tqdm; bar = tqdm.tqdm(postfix='train acc=0.5'); print('test acc=0.9')", "tqdm"),
    ],
)
def test_the_later_of_two_streams_counts(project, script, package):
    need_package(package)
    project.write("t.py", script)
    keys = {"metric_pattern": f"acc={N}", "space": {"n": list(range(20))}}
    project.config("python3 t.py {{n}}", **keys)
    project.run()
    assert [row["value"] for row in project.export()] == [0.9] * 20


@pytest.mark.parametrize("order", ["0 1", "1 0"])
def test_of_two_spawned_ranks_only_the_first_reports(project, order):
    script = (
        "import os, remotetrial as rt\nfor s in 0, 1: rt.report(int(os.environ['RANK']), step=s)"
    )
    project.write("t.py", script)
    row = only_row(project, f"for r in {order}; do RANK=$r python3 t.py; done")
    assert [(each["step"], each["value"]) for each in row["intermediate"]] == [(0, 0), (1, 0)]
    assert row["value"] == 0


def test_a_lone_process_reports_whatever_its_rank_variable_says(project):
    command = "python3 -c 'import remotetrial as rt; rt.report(5)'"
    assert only_row(project, command, env={"RANK": "8"})["value"] == 5


def test_a_pruner_follows_the_metric_file(project):
    rows = "printf 'step,acc\\n1,%s\\n2,%s\\n' {{x}} {{x}} > {{output_dir}}/v_{{x}}.csv"
    keys = {"pruner": {"name": "median", "n_startup_trials": 2}, "goal": "maximize"}
    keys |= {"space": {"x": [5, 6, 0]}, "metric_file": "v_*.csv", "concurrency": 1}
    project.config(rows + "; [ {{x}} != 0 ] || sleep 120", **keys)
    project.run()
    assert [row["state"] for row in project.export()] == ["succeeded", "succeeded", "pruned"]


def test_the_last_attempts_file_counts(project):
    project.write(
        "t.sh",
        """
        cd "$REMOTETRIAL_OUTPUT_DIR"; mkdir version_$((REMOTETRIAL_ATTEMPT - 1))
        [ $REMOTETRIAL_ATTEMPT = 1 ] && echo 0.1 > version_0/m.csv && sleep 0.05 && exit 1
        sleep 0.05; echo 0.9 > version_1/m.csv
        """,
    )
    row = only_row(project, "sh t.sh", metric_file="version_0/m.csv", retries=1)
    assert row["value"] == 0.1 and "only an earlier attempt wrote" in row["warnings"][0]
    project.call("resume", "--set", "metric_file=version_*/m.csv")
    assert [(row["value"], row["warnings"]) for row in project.export()] == [(0.9, [])]


@pytest.mark.parametrize(
    ("text", "names", "metric", "value"),
    [
        ('{"seed": 42, "test": {"loss": 0.7}}', "seed, test.loss", "test.loss", 0.7),
        ("metric,value\nloss,0.7\nseconds,310\n", "loss, seconds", "loss", 0.7),
        ('{"accuracy": 1, "macro avg": {"f1": 0.5}}', "macro avg.f1", "macro avg.f1", 0.5),
        ("epoch,ACCURACY\n1,0.5\n", "epoch, ACCURACY", "accuracy", 0.5),
    ],
)
def test_several_numbers_need_metric(project, text, names, metric, value):
    project.write("m", text)
    row = only_row(project, "cp m {{output_dir}}", metric_file="m", goal="minimize")
    assert row["value"] is None and "several numbers" in row["reason"] and names in row["reason"]
    project.call("resume", "--set", f"metric={metric}")
    assert [(row["value"], row["reason"]) for row in project.export()] == [(value, None)]


def test_a_function_may_return_nested_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with rt.Pool() as pool:
        keys = {"goal": "minimize", "metric": "test.loss"}
        search = pool.search(lambda x: {"seed": 4, "test": {"loss": x}}, {"x": [2, 1]}, **keys)
        assert search.wait().best.metrics["test.loss"] == 1


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("python3 t.py 2>&1 | tee log", 1),
        ("cd . && python3 t.py | cat | /usr/bin/tee -a log  # keep it\n", 1),
        ("(echo acc=1; exit 7) | tee a | tee b", 7),
    ],
)
def test_a_crash_before_a_final_tee_fails_the_trial(project, command, code):
    project.write("t.py", CRASHES)
    row = only_row(project, command, expect=1, **ACC)
    assert (row["state"], row["exit_code"]) == ("failed", code)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("python3 t.py; echo done", "ValueError: it broke"),
        ("python3 t.py || true; seq 9000 >&2", "ValueError: it broke"),
        ("sh run.sh", "ValueError: it broke"),
        ("python3 parent.py", "ValueError: it broke"),
        ("python3 t.py 2>/dev/null | cat", "a pipeline exited with status 1"),
        ("python3 -c 'exit(3)'\necho done", "`python3` exited with status 3"),
        ("bash segfault.sh", "Segmentation fault"),
        ("nohup python3 slow.py &", "python3 still ran in the background"),
        ("nohup python3 slow.py --logger wandb & sleep 0.2", "python3 still ran in the"),
        ("python3 -c 'exit(3)' 2>&1 | tee log && echo done", "a pipeline exited with status 3"),
    ],
)
def test_a_crash_that_status_0_hides_is_a_warning(project, command, why):
    project.write("t.py", CRASHES)
    project.write("run.sh", "python3 t.py | tee log")
    project.write("parent.py", "import os; os.system('python3 t.py')")
    project.write("segfault.sh", "sh -c 'kill -SEGV $$'\necho done")
    project.write("slow.py", "import time; print('acc=0.1'); time.sleep(120)")
    row = only_row(project, command)
    assert row["state"] == "succeeded" and [why in each for each in row["warnings"]] == [True]


@pytest.mark.parametrize(
    "command",
    [
        "yes | head -1 | tee log; echo acc=1",
        "echo acc=1; yes | head -1 | tee log",
        "mkdir . 2>/dev/null; grep -q x /dev/null; echo acc=1",
        "echo acc=1; echo x | grep -v x | tee log",
        "python3 handles.py",
        "yes | head -1 | tee log; mkdir a && cd $_ && echo acc=1",
        "(sleep 0.1; echo acc=1) & wait",
    ],
)
def test_what_is_no_crash_gets_no_warning(project, command):
    project.write(
        "handles.py",
        """
        import logging
        try:
            import apex
        except ImportError:
            logging.exception("going on without it")
        logging.warning("acc=1")
        """,
    )
    row = only_row(project, command, **ACC)
    assert (row["value"], row["warnings"]) == (1, [])


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("echo epoch 3 train_loss: 9 val_loss: {{x}}", "metric_pattern"),
        (
            "mkdir {{output_dir}}/version_0; echo {{x}} >{{output_dir}}/version_0/m.csv",
            "metric_file",
        ),
    ],
)
def test_a_search_with_no_values_stops_early_and_its_hint_works(project, command, key):
    keys = {"search": "tpe", "trials": 14, "goal": "minimize", "concurrency": 1}
    project.config(command, space={"x": {"uniform": [0, 1]}}, **keys)
    ran = project.run(expect=1)
    assert "Stopped early, because none of" in ran.stderr and "Check `" not in ran.said
    assert f"{key}=" in ran.stderr and 10 <= len(project.export()) < 14
    follow(project, ran.stderr)
    rows = project.export()
    assert len(rows) == 14 and all(row["value"] == row["parameters"]["x"] for row in rows)
    assert {row["attempts"] for row in rows} == {1}


@pytest.mark.parametrize(
    ("line", "pattern", "offered"),
    [
        ("Epoch 1 v_num: 0", "val_loss={{val_loss}}", None),
        ("Average loss: 0.03, Accuracy: 98", "accuracy={{a}}", 98),
        ("train loss 0.4", "Test accuracy = {{a}}", None),
        ("│  test_loss   │   1.09   │", "test_loss {{test_loss}}", 1.09),
    ],
)
def test_a_hint_offers_only_a_number_like_the_one_asked_for(project, line, pattern, offered):
    project.config(f"echo '{line}'", metric_pattern=pattern, goal="maximize")
    said = project.run().said
    assert line in said and ("--set 'metric_pattern=" in said) == bool(offered)
    if offered:
        follow(project, re.findall(r"remotetrial resume .* --set .*", said)[0])
        assert project.export()[0]["value"] == offered


@pytest.mark.parametrize(
    "line",
    [
        "[4]\tvalidation_0-logloss:0.27\tvalidation_1-logloss:0.61",
        "[4]\ttraining's binary_logloss: 0.27\tvalid_1's binary_logloss: 0.61",
    ],
)
def test_a_hint_offers_the_held_out_set_of_xgboost_and_lightgbm(project, line):
    project.write("log.txt", line + "\n")
    project.config("cat log.txt", code=".", goal="minimize")
    follow(project, re.findall(r"remotetrial resume .* --set .*", project.run().said)[0])
    (row,) = project.export()
    assert (row["value"], row["warnings"]) == (0.61, [])


def test_a_metric_that_passes_by_the_file_is_a_warning(project):
    command = """echo acc=0.9; echo '{"val_acc": 0.5}' > {{output_dir}}/m.json"""
    row = only_row(project, command, metric_file="m.json", metric="acc", **ACC)
    assert row["value"] == 0.9 and "set `metric: val_acc`" in row["warnings"][0]


@pytest.mark.parametrize(
    ("secret", "command"),
    [
        ("Zq" + "x7Kp" * 12, "echo acc=0.1; echo https://h/$T/acc=0.9"),
        ("48291057", "(echo acc,pin; echo 0.9,$T) > {{output_dir}}/m.csv"),
        ("ab'cdefghijk", """echo acc=1; echo "acc=v2 \\"$T\\"" """),
    ],
)
def test_no_part_of_a_secret_reaches_a_result(project, secret, command):
    project.environ["T"] = secret
    project.config(command, env={"T": "${T}"}, metric="acc", metric_file="*.csv", **ACC)
    ran = project.run()
    assert secret[-8:] not in ran.said + str(project.export())
