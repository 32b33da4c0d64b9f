"""Checkpoints that are out of reach, gone or never written. No trial starts afresh in silence."""

import json

import pytest

from tests.faults.lab import ends, kill, results, says, started, states
from tests.pausing.scripts import folders
from tests.pausing.test_moving import start_saver
from tests.support.sweeps import as_keys
from tests.support.waiting import until

WAITER = "echo had $(cat {{output_dir}}/ck); echo x >{{output_dir}}/ck; python clocked.py gate"
ADDER = "echo had $(cat {{output_dir}}/ck); echo x >>{{output_dir}}/ck; echo v {{x}}"
PBT = {
    "space": {"x": {"uniform": [0, 1]}},
    "metric_pattern": "v {{v}}",
    "goal": "maximize",
    "resumable": True,
}


def pbt(generations, population=2):
    return PBT | {"search": {"name": "pbt", "population": population, "generations": generations}}


def test_a_disk_that_may_be_shared_keeps_its_folder(project, box, tmp_path):
    one, other = (box(work_dir=str(tmp_path / "shared")) for _ in range(2))
    project.config(WAITER + "; cat {{output_dir}}/ck", machines=[one.machine], gpus=1)
    run = project.start()
    started(project, 1)
    kill(run)
    machines = "machines=" + json.dumps([as_keys(other.machine)])
    run = project.start("resume", "--set", "resumable=true", "--set", machines)
    until(lambda: not project.call("release", one.name, expect=None).returncode)
    started(project, 2)
    project.open_gate()
    ends(run)
    assert project.log(0).split() == ["had", "x", "x"]
    assert (folders(one)["0"] / "ck").exists()


def test_a_checkpoint_on_a_lost_machine_leaves_a_warning(project, box):
    run, home = start_saver(project, [box(), box()], WAITER, metric_pattern=None, lost_after=2)
    home.unplug()
    says(run, "Trying again")
    project.call("release", home.name, expect=1)
    started(project, 2)
    home.plug()
    project.open_gate()
    ends(run)
    assert "without its checkpoint" in project.export()[0]["warnings"][0]


def test_an_outage_on_our_side_loses_no_checkpoint(project, box):
    boxes = [box(), box()]
    run, home = start_saver(project, boxes, WAITER, metric_pattern=None, lost_after=1)
    project.call("set", "concurrency=0")
    project.call("release", home.name)
    until(lambda: states(project) == ["waiting"])
    for each in boxes:
        each.unplug()
    says(run, "Trying again")
    for _ in range(3):  # each is answered a round of chores later
        project.call("set", "concurrency=1")
    for each in (home, *boxes):
        each.plug()
    project.open_gate()
    ends(run)
    assert project.log(0).split()[:2] == ["had", "x"]


def test_a_child_that_is_lost_goes_back_to_its_parent(project, box):
    boxes = [box(), box()]
    command = ADDER + "; [ {{TRIAL_BUDGET}} = 1 ] || python clocked.py gate"
    project.config(command, machines=[b.machine for b in boxes], gpus=1, lost_after=1, **pbt(2))
    run = project.start()
    started(project, 2)
    rows = results(project)
    next(b for b in boxes if b.name != rows[rows[2].parent].machine).crash()
    project.open_gate()
    ends(run)
    assert [project.log(n).split()[:2] for n in (2, 3)] == [["had", "x"]] * 2


def test_a_generation_that_fails_is_passed_over(project, box):
    project.config(
        "[ {{TRIAL_BUDGET}} = 3 ] && exit 1; " + ADDER, machines=[box().machine], **pbt(4)
    )
    project.run(expect=None)
    assert [project.log(n).split()[:3] for n in (6, 7)] == [["had", "x", "x"]] * 2


def test_a_link_by_its_full_path_leads_into_the_copy(project, box):
    command = "cd {{output_dir}}; [ -L last ] || ln -s $PWD/model last; echo {{x}} >model; "
    project.config(command + "echo v $(cat last)", machines=[box().machine], **pbt(3))
    project.run()
    assert all(row["value"] == row["parameters"]["x"] for row in project.export())


def test_a_parent_that_saved_nothing_is_named(project, box):
    project.config("echo v {{x}}", machines=[box().machine], **pbt(2))
    project.run()
    assert ["saved nothing" in str(row["warnings"]) for row in project.export()] == [0, 0, 1, 1]


def test_nothing_is_deleted_while_no_trial_has_a_value(project, box):
    project.config(ADDER.replace("echo v", "echo w"), machines=[(one := box()).machine], **pbt(2))
    project.run(expect=None)
    assert len(folders(one)) == len(project.export()) > 2


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"resume_command": "echo again"}, "Add {{x}}"), ({"nodes": 2}, "several `nodes`")],
)
def test_what_pbt_could_not_continue_is_refused(project, keys, words):
    project.config(ADDER, **pbt(2), **keys)
    assert words in project.run(expect=2).said


def test_a_change_that_leaves_no_gpu_is_refused(project, box):
    run, _ = start_saver(project, [box()], WAITER, metric_pattern=None)
    assert "concurrency=0" in project.call("set", "leave_free=1", expect=2).said
    project.open_gate()
    ends(run)


def test_a_new_pattern_reads_every_attempt(project, box):
    command = "[ -e {{output_dir}}/ck ] || echo step 1 v 1 w 7; " + WAITER
    run, home = start_saver(project, [box(), box()], command)
    project.call("release", home.name)
    started(project, 2)
    project.open_gate()
    ends(run)
    project.call("resume", "--set", "metric_pattern=w {{w}}")
    assert project.export()[0]["value"] == 7
