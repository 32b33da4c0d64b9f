"""Searches whose trials go on from each other's checkpoints."""

import json

import pytest

from tests.faults.lab import ends, kill, started
from tests.pausing.scripts import folders

EPOCHS = """
import json, os, clocked
given = json.loads(os.environ["REMOTETRIAL_PARAMS"])
path = os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/log"
done = open(path).read().split() if os.path.exists(path) else []
clocked.note("start")
assert set(done) <= {str(given["x"])}
open(path, "a").write("%s\\n" % given["x"] * (given["TRIAL_BUDGET"] - len(done)))
print("had", len(done), "v", given["x"] + given["TRIAL_BUDGET"])
"""
TOY = """
import json, os, clocked
given = json.loads(os.environ["REMOTETRIAL_PARAMS"])
path = os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/theta"
theta = json.load(open(path)) if os.path.exists(path) else [0.9, 0.9]
clocked.note("start")
print(json.dumps(theta))
for _ in range(4):
    theta = [t - 0.02 * 2 * given[h] * t for t, h in zip(theta, ("h0", "h1"))]
json.dump(theta, open(path, "w"))
print(json.dumps(theta))
print("v", 1.2 - theta[0] ** 2 - theta[1] ** 2)
"""
NNI = """
import os, nni
given = nni.get_next_parameter()
load, save = given["load_checkpoint_dir"], given["save_checkpoint_dir"]
steps = int(open(load + "/model").read()) if os.path.isfile(load + "/model") else 0
os.makedirs(save)
open(save + "/model", "w").write(str(steps + 1))
assert len(os.listdir(os.path.dirname(save))) <= 2
nni.report_final_result(steps + 1 + given["lr"])
"""
VALUE = {"metric_pattern": "v {{v}}", "goal": "maximize"}


@pytest.mark.parametrize(
    "search",
    [
        {"name": "asha", "max_budget": 9},
        {"name": "hyperband", "R": 9},
        {"name": "bohb", "max_budget": 9},
    ],
    ids=lambda each: each["name"],
)
def test_a_promoted_point_trains_no_epoch_twice(project, box, search):
    boxes = [box(), box()]
    project.write("train.py", EPOCHS)
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": search, "trials": 30, **VALUE}
    project.config(
        "python train.py", machines=[each.machine for each in boxes], resumable=True, **keys
    )
    run = project.start()
    started(project, 12)
    kill(run)
    project.call("resume")
    rows = project.export()
    promoted = [row for row in rows if row["parent"] is not None]
    assert len(promoted) > 4 and max(row["parameters"]["TRIAL_BUDGET"] for row in promoted) == 9
    for row in promoted:
        parent = rows[row["parent"]]["parameters"]
        assert parent["x"] == row["parameters"]["x"]
        assert project.log(row["number"]).startswith(f"had {parent['TRIAL_BUDGET']} ")
    assert sum(len(folders(each)) for each in boxes) < 20
    project.call("fetch", "best")


def test_trials_that_are_not_resumable_restart_and_keep_their_folders(project, box):
    project.write("train.py", EPOCHS)
    keys = {"space": {"x": [1, 2, 3]}, "search": {"name": "asha", "max_budget": 3}, **VALUE}
    project.config("python train.py", machines=[(one := box()).machine], trials=9, **keys)
    project.run()
    assert [(row["value"], row["parent"]) for row in project.export()][3:] == [(6, None)]
    assert project.log(3).startswith("had 0") and len(folders(one)) == 4


def test_pbt_solves_the_toy_problem_and_each_trial_begins_with_what_its_parent_saved(project, box):
    boxes = [box(), box()]
    project.write("toy.py", TOY)
    search = {"name": "pbt", "population": 2, "generations": 25, "fraction": 0.5, "seed": 1}
    keys = {
        "space": {name: {"uniform": [0, 1]} for name in ("h0", "h1")},
        "search": search,
        **VALUE,
    }
    project.config(
        "python toy.py", machines=[each.machine for each in boxes], resumable=True, **keys
    )
    run = project.start()
    started(project, 21)
    kill(run)
    said = project.call("resume").stdout
    rows = project.export()
    assert len(rows) == 50 and max(row["value"] for row in rows) >= 1.19
    for row in rows[2:]:
        began, saved = (project.log(row[key]).splitlines() for key in ("number", "parent"))
        assert began[0] == saved[1]
    assert any(row["machine"] != rows[row["parent"]]["machine"] for row in rows[2:])
    assert sum(len(folders(each)) for each in boxes) <= 4
    schedule = json.loads(project.call("show", "best", "--json").stdout)["schedule"]
    assert [each["parameters"]["TRIAL_BUDGET"] for each in schedule] == list(range(1, 26))
    assert "Its schedule, in 25 generations:\n    from generation 1 " in said


def test_nnis_pbt_tuner_with_its_two_folders(project, box):
    project.write("mnist.py", NNI)
    config = {
        "trialCommand": "python3 mnist.py",
        "searchSpace": {"lr": {"_type": "uniform", "_value": [0, 0.5]}},
        "maxTrialNumber": 12,
        "trialConcurrency": 2,
        "tuner": {
            "name": "PBTTuner",
            "classArgs": {"optimize_mode": "maximize", "population_size": 3},
        },
    }
    project.config(machines=[box().machine, box().machine])
    machines = json.loads((project.code / "config.yml").read_text())["machines"]
    project.write("config.yml", json.dumps({**config, "machines": machines}))
    ends(project.start())
    assert [int(row["value"]) for row in project.export()] == [n // 3 + 1 for n in range(12)]


def test_pbt_needs_resumable(project):
    project.config(space={"x": [1, 2]}, search="pbt", goal="maximize")
    assert "resumable: true" in project.run(expect=2).stderr
