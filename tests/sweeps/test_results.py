"""Parameters on their way to a trial, metrics on their way back, and when a search ends."""

import json

import pytest

from tests.support.sshd import hosts

REPORTERS = {
    "variable": ("""echo '{"value": '{{x}}'}' >> $REMOTETRIAL_METRICS""", {}),
    "pattern": (r"printf 'acc=0\racc=%s' {{x}} >&2", {"metric_pattern": r"acc=(\d+)"}),
    "file": (r"printf 'acc\n0\n%s\n' {{x}} > {{output_dir}}/m.csv", {"metric_file": "m.csv"}),
    "report": ("python3 -S -c 'import remotetrial as r; r.report(r.params()[\"x\"])'", {}),
    "nni": (
        "python3 -S -c 'import nni; nni.report_final_result(nni.get_next_parameter()[\"x\"])'",
        {},
    ),
}


@pytest.mark.parametrize("way", REPORTERS)
def test_metrics_arrive_from_a_machine_with_nothing_installed(project, way):
    command, keys = REPORTERS[way]
    with hosts("asyncssh") as machines:
        project.config(command, machines=machines, space={"x": [3, 7, 5]}, goal="maximize", **keys)
        said = project.run().stdout
    assert [row["value"] for row in project.export()] == [3, 7, 5]
    assert "Best: trial 1, value 7\n  x=7" in said


@pytest.mark.parametrize(
    ("keys", "value", "other"),
    [({}, 4, 30), ({"summary": "best"}, 2, 20), ({"metric": "other"}, 30, 30)],
)
def test_which_report_counts(project, keys, value, other):
    command = "echo loss=3 10; echo loss=2 20; echo loss=4 30"
    keys = {"metric": "loss", "metric_pattern": r"loss=(?P<loss>\d) (?P<other>\d+)", **keys}
    project.config(command, goal="minimize", **keys)
    project.run()
    (row,) = project.export()
    assert (row["value"], row["metrics"]["other"]) == (value, other)
    assert [report["step"] for report in row["intermediate"]] == [0, 1, 2]


def test_an_ambiguous_report_names_the_key_to_set(project):
    project.config("echo 1 2", goal="minimize", metric_pattern=r"(?P<a>\d) (?P<b>\d)")
    assert "Set `metric` to one of: a, b" in project.run().stderr


def test_parameters_stay_text(project):
    texts = ["$(touch pwned)", "a b; c", "'\"`\\", "*", "", "line\nbreak", "\u00e9\u4e2d"]
    command = "python3 -c 'import json, sys; print(json.dumps(sys.argv[1:]))' {{t}} \"<{{t}}>\""
    project.config(command + " | cat", space={"t": texts})
    project.run()
    for number, text in enumerate(texts):
        assert json.loads(project.log(number)) == [text, f"<{text}>"]


def test_a_seed_repeats_a_tpe_search_and_resume_continues_it(project):
    keys = {"search": {"name": "tpe", "seed": 4}, "goal": "minimize", "concurrency": 1}
    space = {"x": {"uniform": [-1, 1]}}
    project.config("echo {{x}}", space=space, metric_pattern="(.+)", trials=14, **keys)
    said = project.call("run", "config.yml").said
    whole = [row["parameters"]["x"] for row in json.loads(project.call("export").stdout)]
    project.run("--set", "trials=12")
    project.call("resume", "--set", "trials=16")
    resumed = [row["parameters"]["x"] for row in project.export()]
    assert resumed[:12] == whole[:12]
    assert len(set(resumed)) == 16
    assert "Warning" not in said and "optuna" not in said.lower()


def test_duration_ends_an_endless_search_and_lets_its_trials_finish(project):
    space = {"x": {"uniform": [0, 1]}}
    project.config("sleep 0.3", space=space, search="random", duration="3s", gpus=0)
    project.run()
    assert {row["state"] for row in project.export()} == {"succeeded"}


def test_a_huge_grid_starts_at_once(project):
    space = {name: list(range(100)) for name in "abcdef"}
    project.config(space=space, search="grid", trials=3)
    project.run()
    assert len(project.export()) == 3


def test_a_pruner_stops_a_weak_trial(project):
    command = "for i in 1 2 3; do echo {{x}}; done; [ {{x}} != 0 ] || sleep 120"
    keys = {"pruner": {"name": "median", "n_startup_trials": 2}, "goal": "maximize"}
    project.config(command, space={"x": [5, 6, 0, 9]}, metric_pattern="(.+)", concurrency=1, **keys)
    project.run()
    states = [row["state"] for row in project.export()]
    assert states == ["succeeded", "succeeded", "pruned", "succeeded"]


def test_some_failures_give_status_3_with_the_cause_and_the_log(project):
    project.config("echo step one >&2; echo broke >&2; exit {{code}}", space={"code": [0, 7]})
    said = project.run(expect=3).stdout
    assert "Trial 1 failed on local: exit status 7: broke" in said
    assert "| step one" in said
    assert [row["exit_code"] for row in project.export()] == [0, 7]


def test_resume_refuses_to_change_what_the_results_depend_on(project):
    project.config(space={"x": [1, 2]})
    project.run()
    assert "`space` cannot change" in project.call("resume", "--set", "space.x=[3]", expect=2).said
    assert project.status()["state"] == "finished"


def test_the_mirror_stays_beside_the_config_when_resumed_from_elsewhere(project):
    import optuna

    keys = {"storage": "sqlite:///study.db", "goal": "maximize", "search": "grid", "trials": 2}
    project.config("echo {{x}}", space={"x": [1, 2, 3]}, metric_pattern="(.+)", **keys)
    project.run()
    project.call("resume", "--set", "trials=3", cwd=project.home)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{project.code}/study.db")
    assert sorted(trial.value for trial in study.trials) == [1, 2, 3]


def test_saved_output_keeps_its_accents_in_an_ascii_locale(project):
    project.config(name="Ta\u00eb")
    env = {**project.environ, "PYTHONIOENCODING": "ascii"}
    assert (
        "name: Ta\u00eb\n" in project.call("check", "config.yml", env=env, encoding="utf-8").stdout
    )
