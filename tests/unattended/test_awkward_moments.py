"""Links that break, and users who leave, at the worst time."""

import json

import pytest

import remotetrial as rt
from tests.faults.lab import ends, grid, hook, kill, results, says, started, states
from tests.support.sweeps import as_keys
from tests.support.waiting import until
from tests.unattended.night import GATED, KEYS, finished, leave, quiet, reserves, settled, stocked


def only(one):
    return "machines=" + json.dumps([as_keys(one.machine)])


def test_the_run_says_when_its_user_may_leave(project, box):
    boxes = [box(), box()]
    project.config(GATED, machines=[each.machine for each in boxes], space=grid(60), **KEYS)
    run = project.start()
    says(run, "You may leave now")
    kill(run)
    project.open_gate()
    finished(project, 60)
    assert {note["home"] for note in project.clock("start")[2:]} == {each.home for each in boxes}


def test_it_says_so_too_when_no_trial_is_left_to_start(project, box):
    project.config(GATED, machines=[box(gpus=2).machine], space=grid(2), **KEYS)
    run = project.start()
    says(run, "You may leave now")
    kill(run)
    project.open_gate()
    finished(project, 2)


def test_the_best_of_an_interrupted_run_comes_with_a_warning(project, box):
    command = "test {{x}} = 0 || python clocked.py gate; echo v={{x}} | tee {{output_dir}}/v"
    project.config(command, machines=[box().machine], space=grid(2), goal="maximize", **KEYS)
    run = project.start()
    started(project, 1)
    until(lambda: project.status()["counts"]["succeeded"])
    kill(run)
    project.open_gate()
    asked = [["results"], ["fetch", "best"]]
    assert all("better trials" in project.call(*words).said for words in asked)
    project.call("resume")
    assert not any("better trials" in project.call(*words).said for words in asked)


def test_set_returns_once_the_machines_have_the_change(project, box):
    one = box(delay=0.2)
    project.config(GATED, machines=[one.machine], space=grid(60), **KEYS)
    run = project.start()
    stocked(project, 1, 59)
    project.call("set", project.run_dir, "trials=3")
    kill(run)
    one.relay.cut()
    project.open_gate()
    quiet(one)
    assert len(project.clock("start")) == 3


def test_set_names_a_machine_that_keeps_the_old_limits(project, box):
    cut, kept = box(), box()
    project.config(GATED, machines=[cut.machine, kept.machine], space=grid(8), **KEYS)
    project.start()
    stocked(project, 2, 6)
    cut.unplug()
    until(lambda: project.status()["machines"][0]["state"] != "up")
    said = project.call("set", project.run_dir, "trials=3").said
    assert f"keeps the old limits. {cut.name} may go on" in said
    cut.plug()


@pytest.mark.parametrize(("value", "fix"), [("off", "`null`"), ("1e30", "at most a year")])
def test_a_value_that_is_no_usable_time_is_refused(project, value, fix):
    project.config()
    assert fix in project.run("--set", f"unattended={value}", expect=2).said


def test_a_machine_that_was_taken_off_the_list_gives_its_share_back(project, box):
    first, second = box(), box()
    keys = {"dir": project.run_dir, "code": project.code, "unattended": "1h", "concurrency": 1}
    with rt.Pool([first.machine], **keys) as pool:
        trial = pool.submit("python clocked.py gate", env={"BOARD": str(project.board)})
        started(project, 1)
        settled(project)
        first.relay.refuse()
        project.open_gate()
        trial.result(60)
        first.relay.cut()
        project.call("set", project.run_dir, only(second))
        assert pool.submit("true").result(60).machine == second.name


def test_retries_of_a_few_bad_points_do_not_end_the_night(project, box):
    one = box()
    command = "python clocked.py gate; case {{x}} in 1|2|3) exit 1;; esac; echo v={{x}}"
    project.config(command, machines=[one.machine], space=grid(10), retries=3, **KEYS)
    leave(project, 1, 9)
    quiet(one)
    assert {note["trial"] for note in project.clock("start")} == set(range(10))


def test_a_dispatcher_that_leaves_as_it_returns_changes_no_terms_for_the_worse(project, box):
    one = box(gpus=2, gpu_indices=(1,))
    project.config(GATED, machines=[one.machine], space=grid(4), concurrency=2, **KEYS)
    run = project.start()
    stocked(project, 1, 3)
    kill(run)
    hook(
        project,
        """
        import os
        from remotetrial.engine.reserves.terms import Treaty

        async def confirm(treaty, depot, terms, shares, answer):
            await answer
            os._exit(9)

        Treaty._confirm = confirm
        """,
    )
    project.call("resume", project.run_dir, expect=9)
    project.open_gate()
    finished(project, 4)
    assert [note["gpus"] for note in project.clock("start")] == ["1"] * 4


def test_a_stopped_search_ends_what_a_machine_began_alone(project, box):
    one = box()
    with rt.Pool([one.machine], dir=project.run_dir, code=project.code, unattended="1h") as pool:
        search = pool.search(GATED, grid(5), env={"BOARD": str(project.board)})
        stocked(project, 1, 4)
        one.unplug()
        project.open_gate(0)
        started(project, 2)
        search.stop()
        one.plug()
        until(lambda: states(project) == ["succeeded", "cancelled"])


def test_a_dead_machines_reserve_is_forgotten_once_it_is_off_the_list(project, box):
    dead, kept = box(), box()
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": "random", "lost_after": 2, **KEYS}
    machines = [dead.machine, kept.machine]
    project.config(GATED, machines=machines, trials=12, **keys)
    run = project.start()
    stocked(project, 2, 10)
    dead.crash()
    project.call("set", project.run_dir, "trials=2")
    project.open_gate()
    ends(run)
    assert reserves(project)
    project.call("resume", project.run_dir, "--set", only(kept))
    project.call("stop", project.run_dir)


def test_a_search_does_not_draw_what_a_machine_may_be_running_alone(project, box):
    cut, kept = box(), box()
    keys = {"trials": 16, "search": {"name": "tpe", "seed": 1}, "goal": "minimize", **KEYS}
    project.config(GATED, machines=[cut.machine, kept.machine], space=grid(16), **keys)
    run = project.start()
    stocked(project, 2, 14)
    says(run, "You may leave now")
    cut.unplug()
    says(run, "Trying again")
    project.open_gate()
    finished(project, 16)
    cut.plug()
    ends(run)
    assert sorted(each.parameters["x"] for each in results(project)) == list(range(16))
