"""Whole runs, through the command and the API."""

import attrs
import optuna
import pytest

import remotetrial as rt
from tests.everyday.desk import ask
from tests.faults.lab import kill
from tests.unattended.night import finished, stocked

LUCK = """
case $1-$2 in
  lucky-0) v=0.99;; lucky-1) v=0.57;; lucky-*) v=0.6;;
  steady-0) v=0.86;; steady-1) v=0.84;; steady-*) v=0.85;;
  brittle-1) [ -e "$BOARD/mended" ] || exit 1; v=0.95;; brittle-*) v=0.95;;
esac
echo v=$v
"""
VALUE = {"metric_pattern": "v={{v}}", "goal": "maximize", "gpus": 0}
SEEDS = {"seed": [0, 1, 2]}
BOTH = {"acc": "maximize", "ms": "minimize"}


def results(project, *runs):
    return ask(project, "results", *(runs or [project.run_dir]))


def resume(project, *changes, **options):
    words = (word for each in changes for word in ("--set", each))
    return project.call("resume", project.run_dir, *words, **options).said


def ran(project, *names):
    rows = project.export()
    assert {row["attempts"] for row in rows} == {1}
    return sorted(tuple(row["parameters"].get(name, -1) for name in names) for row in rows)


def test_the_best_mean_wins_in_every_command(project):
    project.write("luck.sh", LUCK + 'echo $1 $2 > "$REMOTETRIAL_OUTPUT_DIR/model"')
    space = {"m": ["lucky", "steady", "brittle"]}
    project.config("sh luck.sh {{m}} {{seed}}", space=space, repeat=SEEDS, **VALUE)
    said = project.run(expect=3).said
    assert "[9/9, best 0.85]" in said and "within their noise" in said
    for text in (said, project.call("status", project.run_dir).said):
        assert "Best: mean 0.85 (std 0.01), of trials 3 to 5\n  m=steady\n" in text
    steady, lucky, brittle = results(project)
    assert (steady["trials"], steady["parameters"]) == ([3, 4, 5], {"m": "steady"})
    assert (steady["value"], steady["std"], lucky["value"]) == pytest.approx((0.85, 0.01, 0.72))
    assert "1 failed (trial 7)" in brittle["warnings"][0]
    assert "2 of 3" in project.call("results", project.run_dir).said
    search = rt.load(project.run_dir)
    assert [attrs.asdict(each) for each in search.points] == [
        {"warnings": [], **each} for each in (steady, lucky, brittle)
    ]
    assert search.best.number == project.status()["best"]["number"] == 5
    project.call("fetch", project.run_dir, "best", "-o", project.home / "best")
    assert next((project.home / "best").rglob("model")).read_text() == "steady 2\n"
    project.call("rerun", project.run_dir, "best", "--set", "repeat.seed=[0,1]")
    assert [each["trials"] for each in ask(project, "results")] == [[0, 1]]
    (project.board / "mended").touch()
    assert "Best: mean 0.95" in project.call("resume", project.run_dir, "--retry-failed").said


def test_the_best_mean_has_the_warnings_of_all_its_repeats(project):
    project.write("seeds.sh", "case $1 in 0) echo v=1;; 1) echo v=2;; 2) echo v=9,000;; esac")
    project.config("sh seeds.sh {{seed}} {{m}}", space={"m": ["a"]}, repeat=SEEDS, **VALUE)
    project.run()
    [run] = ask(project, "ls")
    assert (run["best"]["trial"], run["best"]["value"]) == (1, 3001)
    assert "9,000 was read as 9000" in run["best"]["warnings"][0]
    assert "9,000 was read as 9000" in rt.load(project.run_dir)._repr_html_()


def test_a_grid_grows_and_no_trial_runs_again(project):
    space, storage = {"a": [1, 2], "b": [1], "seed": 0}, f"sqlite:///{project.home}/study.db"
    project.config("echo v={{a}}{{b}}{{seed}}", space=space, storage=storage, **VALUE)
    project.run()
    said = resume(project, "space.a=[2,3]", expect=2)
    assert "would lose the value 1 of `a`" in said and "--set warm_start=" in said
    resume(project, "space.a=[0,1,2]", "space.b=[1,2]", "repeat.seed=[0,1]")
    resume(project, "repeat.seed=[0,1,2]")
    assert ran(project, *"ab", "seed") == [
        (a, b, s) for a in range(3) for b in (1, 2) for s in range(3)
    ]
    means = [each["value"] for each in results(project)]
    assert means == [221, 211, 121, 111, 21, 11]
    study = optuna.load_study(study_name=max(optuna.get_all_study_names(storage)), storage=storage)
    assert sorted((each.value for each in study.trials), reverse=True) == means


def test_trials_counts_points_and_a_range_widens(project):
    space = {"x": {"uniform": [0, 1]}}
    project.config(
        "echo v={{x}}", space=space, search={"name": "tpe", "seed": 0}, trials=2, **VALUE
    )
    project.run()
    assert "Raise that" in resume(project, "space.x.uniform=[0,50]")
    resume(project, "repeat.seed=[5,6]", "trials=4")
    points = sorted(results(project), key=lambda each: each["trials"])
    assert [len(each["trials"]) for each in points] == [3, 3, 2, 2]
    assert max(each["value"] for each in points) > 1


def test_a_target_ends_the_search_until_it_is_raised(project):
    keys = {"space": {"x": list(range(30))}, "repeat": {"seed": [0, 8]}, "concurrency": 1}
    project.config("echo v=$(expr {{x}} + {{seed}})", target=6, **keys, **VALUE)
    assert "The `target` of 6 was reached" in project.run().said
    status = project.status()
    assert (status["state"], sum(status["counts"].values())) == ("finished", 6)
    resume(project, "target=7")
    assert len(project.export()) == 8


def test_a_warm_start_skips_what_is_finished_and_outlives_its_source(project):
    space = {"x": [1, 9], "seed": [0, 1, 2]}
    project.config("echo v={{x}} {{seed}}", space=space, name="sweep", **VALUE)
    assert "may be a lucky `seed`" in project.call("run", "config.yml").said
    (old,) = (each["id"] for each in ask(project, "ls"))
    keys = {"space": {"x": [1, 2, 9]}, "repeat": SEEDS, "name": "sweep", "warm_start": "sweep"}
    project.config("echo v={{x}} {{seed}}", **keys, **VALUE)
    assert "to minimize it" in project.run("--set", "goal=minimize", expect=2).said
    assert "neither a run's id" in project.run("--set", "warm_start=none", expect=2).said
    assert not project.run_dir.exists()
    said = project.run().said
    assert "2 will not run again" in said and "[3/3" in said
    assert f"Run {old}, of `warm_start`, has a better point, with 9" in said
    project.call("rm", old, "--yes")
    resume(project, "space.x=[0,1,2,9]")
    assert ran(project, "x") == [(0,)] * 3 + [(2,)] * 3


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("echo acc=$a; echo ms=$b", {"metric_pattern": ["acc={{acc}}", "ms={{ms}}"]}),
        ('printf "acc,MS\\n$a,$b\\n" > {{output_dir}}/m.csv', {"metric_file": "m.csv"}),
    ],
    ids=["patterns", "file"],
)
def test_the_front_is_that_of_the_mirrored_study(project, line, keys):
    storage, space = f"sqlite:///{project.home}/study.db", {"x": list(range(8))}
    command = "x={{x}}; a=$((x * 3 % 7)); b=$((x * 5 % 8)); " + line
    project.config(command, space=space, goal=BOTH, storage=storage, gpus=0, **keys)
    said = project.run().said
    study = optuna.load_study(study_name=None, storage=storage)
    front = {each["parameters"]["x"] for each in results(project) if each["pareto"]}
    assert front == {each.params["x"] for each in study.best_trials} == {0, 2, 5}
    assert study.metric_names == ["acc", "ms"]
    assert "Best: trial 2, value 6" in said and "front has 3 points" in said
    assert "`goal` cannot change" in resume(project, "goal={ms: minimize, acc: maximize}", expect=2)


def test_a_misspelt_objective_is_a_warning_and_ends_the_search(project):
    keys = {"space": {"x": list(range(500))}, "metric_pattern": "{{acc}} {{time}}", "gpus": 0}
    project.config("echo {{x}} 1", goal=BOTH, **keys)
    said = project.run(expect=1).said
    assert "no finite number for `ms`" in said and "for every name in `goal`" in said
    assert not any(each["pareto"] for each in results(project))


def test_the_keys_are_keywords_and_target_still_names_the_function(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def train(x, seed):
        return {"acc": x + seed, "ms": x % 2}

    keys = {"goal": BOTH, "repeat": {"seed": [0, 2]}, "concurrency": 1, "gpus": 0}
    with rt.Pool(dir=tmp_path / "run") as pool:
        first = pool.search(train, {"x": range(9)}, target=4, **keys).wait()
        second = pool.search(target=train, space={"x": range(5)}, warm_start=first.dir, **keys)
        assert [each.parameters for each in second.wait().points] == [{"x": 4}]
    assert [(each.value, each.pareto) for each in first.points] == [
        (4, True),
        (3, True),
        (2, False),
        (1, False),
    ]


@pytest.mark.parametrize(
    "search", [{"name": "asha", "max_budget": 3}, {"name": "pbt", "population": 3}]
)
def test_each_repeat_goes_on_from_its_own_checkpoint(project, search):
    line = "echo {{seed}} >> {{output_dir}}/log; cat {{output_dir}}/log; echo v={{x}}"
    keys = {"space": {"x": {"uniform": [0, 1]}}, "repeat": {"seed": [7, 8]}, "concurrency": 1}
    project.config(line, search=search, trials=3, resumable=True, **keys, **VALUE)
    project.run()
    resume(project, "trials=4")
    rows = project.export()
    assert len(rows) == 8
    for row in rows[6:]:
        seed = row["parameters"]["seed"]
        assert rows[row["parent"]]["parameters"]["seed"] == seed
        assert project.log(row["number"]).startswith(f"{seed}\n{seed}\nv=")


@pytest.mark.parametrize(("search", "alone"), [("grid", 9), ("tpe", 3)])
def test_machines_run_repeats_unattended(project, box, search, alone):
    keys = {"space": {"x": [0, 1, 2]}, "repeat": SEEDS, "search": search, "trials": 3}
    keys |= {"unattended": "1h", "machines": [box(gpus=1).machine], **VALUE, "gpus": 1}
    project.config("python clocked.py gate; echo v={{x}} {{seed}}", **keys)
    run = project.start()
    stocked(project, 1, alone - 1)
    kill(run)
    assert ("only finishes the repeats" in run.said()) == (search == "tpe")
    project.open_gate()
    finished(project, alone)
    resume(project)
    assert ran(project, "x", "seed") == [(x, seed) for x in range(3) for seed in range(3)]
    assert [(each["value"], len(each["trials"])) for each in results(project)] == [
        (x, 3) for x in (2, 1, 0)
    ]


def test_a_target_lets_every_point_have_its_new_repeats(project):
    keys = {"space": {"x": [1, 2, 3]}, "repeat": {"seed": [0]}, "concurrency": 1}
    project.config("echo v={{x}} {{seed}}", **keys, **VALUE)
    project.run()
    assert "Best: mean 3" in resume(project, "repeat.seed=[0,1]", "target=1")


TWO = {"command": "echo acc=1 ms={{x}}", "metric_pattern": "acc={{acc}} ms={{ms}}", "gpus": 0}


@pytest.mark.parametrize(
    "typo", [{"akk": "maximize", "ms": "minimize"}, {"acc": "maximize", "mz": "minimize"}]
)
def test_a_mistyped_objective_is_mended_and_a_tie_goes_to_the_front(project, typo):
    project.config(**TWO, space={"x": [2, 1]}, goal=typo)
    project.run(expect=None)
    assert "Best: trial 1" in resume(project, "goal={acc: maximize, ms: minimize}")
    assert [each["pareto"] for each in results(project)] == [True, False]
    assert not any(row["warnings"] for row in project.export())


def test_a_goal_that_names_another_number_reads_the_trials_again(project):
    project.config(**TWO, space={"x": [5, 3]}, goal={"acc": "maximize"})
    project.run()
    resume(project, "goal={ms: maximize}")
    assert [each["value"] for each in results(project)] == [5, 3]


def test_growth_under_a_warm_start_skips_no_point(project):
    project.config("echo v={{x}}", space={"x": [1], "seed": [0, 1]}, name="old", **VALUE)
    project.call("run", "config.yml")
    project.config("echo v={{x}}", space={"x": [1, 2]}, warm_start="old", **VALUE)
    project.run()
    assert "Best: mean 3" in resume(project, "repeat.seed=[0,1]", "space.x=[1,2,3]")
