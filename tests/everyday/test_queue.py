"""Detached jobs: their order, their own records, and the one process that they share."""

import json
import os
import shutil
import signal

import pytest

import remotetrial as rt
from tests.everyday.desk import all_gone, ask, defaults, files, gated, holders, order, queue
from tests.faults.lab import ends, is_alive, says, started
from tests.support.waiting import until


def states(project):
    return ["waiting" if run["is_waiting"] else run["state"] for run in ask(project, "ls")]


def kill_holder(project):
    [holder] = holders(project)
    os.kill(holder, signal.SIGKILL)
    until(lambda: not is_alive(holder))


def test_jobs_start_in_order_on_whichever_machine_frees_first(project, box):
    defaults(project, *(boxes := [box(), box()]))
    jobs = gated(project, 5)
    assert states(project) == ["running"] * 2 + ["waiting"] * 3
    said = project.call("status", jobs[4]).stdout
    assert "2 jobs are ahead of it" in said and "this run's" not in said
    homes = [note["home"] for note in started(project, 2)]
    for count, job in ((3, jobs[1]), (4, jobs[2]), (5, jobs[0])):
        project.open_gate(job)
        started(project, count)
    assert order(project) == jobs
    assert [note["home"] for note in project.clock("start")[2:]] == [homes[1], homes[1], homes[0]]
    assert [each.server.log.count("Accepted publickey") for each in boxes] == [1, 1]
    project.open_gate()
    assert all_gone(project)
    assert states(project) == ["finished"] * 5
    until(lambda: not [path for each in boxes for path in each.work_dir.glob("runs/queue-*")])


def test_ls_and_gpus_say_what_runs_where(project, box):
    defaults(project, one := box())
    first = queue(project, "python", "clocked.py", "gate", options=["--name", "big\x1b[2J"])
    queue(project, "python", "train.py", "--lr", "0.1")
    running, waiting = project.call("ls").stdout.splitlines()[1:]
    assert " running " in running and f" s  {one.name}, GPU 0  big\\x1b[2J" in running
    assert " waiting " in waiting and waiting.endswith(" python train.py --lr 0.1")
    [gpu] = ask(project, "gpus")[0]["gpus"]
    assert gpu["trials"] == [{"run": first, "name": "big\x1b[2J", "trial": 0}]
    assert f"trial 0 of run {first}" in project.call("gpus").stdout


def test_a_queued_job_leaves_an_ordinary_run(project, box):
    defaults(
        project, box(), metric_pattern="loss={{loss}} acc={{acc}}", metric="acc", artifacts="m"
    )
    gated(project, 1)
    project.write("v", "1")
    line = "echo loss=9 acc=1; echo loss=8 acc=$(cat v)5; echo $REMOTETRIAL_RUN_ID > m; exit 4"
    job = queue(project, line)
    project.write("v", "2")  # too late for that job
    follower, watcher = project.start("logs", "-f", job), project.start("watch", job)
    says(watcher, "It waits: ")
    project.open_gate()
    project.call("wait", job, expect=1)
    assert "acc=15" in ends(follower) and "acc=15" in ends(watcher)
    assert all_gone(project)
    [row] = json.loads(project.call("export", job).stdout)
    assert (row["number"], row["value"], row["exit_code"], len(row["intermediate"])) == (
        0,
        15,
        4,
        2,
    )
    assert files(project.home / ".remotetrial/runs" / job / "trials/0/artifacts") == {
        "m": job + "\n"
    }
    assert project.call("fetch", job).stdout.endswith("/m\n")
    shown = ask(project, "show", job)
    assert (shown["command"], shown["driver"]) == (line, "simulated")
    assert "acc=25" in project.call("resume", job, "--retry-failed", expect=4).stdout


def test_one_job_is_stopped_and_the_others_go_on(project, box):
    defaults(project, box())
    jobs = gated(project, 3)
    project.call("stop", jobs[1])
    project.call("stop", jobs[0])
    assert not is_alive(started(project, 2)[0]["pid"])
    assert states(project) == ["stopped", "stopped", "running"]
    project.call("wait", jobs[0], expect=1)
    assert "cannot be changed" in project.call("set", jobs[2], "concurrency=2", expect=2).said
    project.open_gate()
    for job in jobs[:2]:
        project.call("resume", job)
    assert order(project) == [jobs[0], jobs[2], jobs[0], jobs[1]]
    assert [
        rt.load(project.home / ".remotetrial/runs" / job).trials[0].attempts for job in jobs
    ] == [2, 1, 1]


def test_with_unattended_they_start_while_the_laptop_is_shut(project, box):
    defaults(project, *(boxes := [box(), box()]), unattended="1h")
    jobs = gated(project, 6)
    kill_holder(project)
    project.open_gate()
    until(lambda: len(project.clock("end")) == 6)
    for each in boxes:
        there = [note["run"] for note in project.clock("start") if note["home"] == each.home]
        assert len(there) > 1 and there == sorted(there, key=jobs.index)
    assert "remotetrial resume" in project.call("wait", jobs[5], expect=1).stderr
    project.call("resume", jobs[5])
    assert all_gone(project)
    assert (states(project), sorted(order(project))) == (["finished"] * 6, sorted(jobs))


@pytest.mark.parametrize("reviver", ["stop", "exec"])
def test_a_queue_that_died_goes_on_where_it_was(project, box, reviver):
    defaults(project, box())
    jobs = gated(project, 3)
    kill_holder(project)
    assert states(project) == ["interrupted"] * 3
    assert "remotetrial stop" in project.call("rm", "--yes", jobs[1], expect=2).said
    with pytest.raises(rt.ConfigError, match="queue"):
        rt.resume(project.home / ".remotetrial/runs" / jobs[1])
    if reviver == "stop":
        project.call("stop", jobs.pop(1))
        assert states(project) == ["interrupted", "stopped", "interrupted"]
        project.call("resume", jobs[0], "--detach")
    else:
        jobs += gated(project, 1)
    project.open_gate()
    assert all_gone(project)
    assert order(project) == jobs


def test_a_job_whose_folder_is_deleted_harms_no_other(project, box):
    defaults(project, box())
    jobs = gated(project, 2)
    shutil.rmtree(project.home / ".remotetrial/runs" / jobs[0])
    assert started(project, 2)[1]["run"] == jobs[1]


def test_each_job_has_the_secrets_and_variables_of_its_own_terminal(project, box):
    defaults(project, box(), env={"TOKEN": "${TOKEN}"})
    jobs = []
    for token in ("first-secret", "other-secret"):
        project.environ["TOKEN"] = token
        jobs.append(queue(project, "python clocked.py gate; echo $TOKEN ${TOKEN%-*}"))
    stored = (path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert not any(b"-secret" in data for data in stored)
    project.open_gate()
    assert all_gone(project)
    assert [project.call("logs", job).stdout for job in jobs] == ["*** first\n", "*** other\n"]


def test_a_job_that_no_machine_can_hold_is_refused_at_once(project, box):
    defaults(project, box())
    done = project.call("exec", "--detach", "--gpus", "4", "--", "true", expect=125)
    assert "did not run" in done.stderr and "4 GPUs" in done.stderr
    assert (
        "refused"
        in project.call("exec", "--detach", "--on", "127.0.0.1:1", "true", expect=125).said
    )
    assert all_gone(project)


def test_jobs_that_are_queued_at_the_same_moment_share_one_process(project):
    defaults(project, concurrency=1)
    commands = [project.start("exec", "--detach", "python clocked.py gate") for _ in range(5)]
    for each in commands:
        ends(each)
    assert len(list(project.home.glob(".remotetrial/queues/queue-*"))) == 1
    project.open_gate()
    assert all_gone(project)
    assert (len(order(project)), project.most_at_once()) == (5, {None: 1})


def test_stop_in_a_dead_queue_needs_no_secret_and_takes_the_job_out_of_the_reserve(project, box):
    defaults(project, box(), env={"TOKEN": "${TOKEN}"}, unattended="1h")
    project.environ["TOKEN"] = "first-secret"
    jobs = gated(project, 3)
    kill_holder(project)
    del project.environ["TOKEN"]
    project.call("stop", jobs.pop(1))
    project.open_gate()
    until(lambda: len(project.clock("end")) == 2)
    project.environ["TOKEN"] = "other-secret"
    assert "variables of this terminal differ" in project.call("resume", jobs[1]).stderr
    assert all_gone(project) and order(project) == jobs


def test_stop_ends_an_attempt_that_was_lost_before_the_job_ran_elsewhere(project, box):
    defaults(project, *(boxes := [box(), box()]), lost_after=2)
    [job] = gated(project, 1)
    [stray] = started(project, 1)
    os.kill(stray["pid"], signal.SIGSTOP)
    [gone] = [each for each in boxes if each.home == stray["home"]]
    gone.unplug()
    project.open_gate()
    project.call("wait", job)
    until(lambda: not holders(project))
    assert gone.name in project.call("stop", job, expect=1).stderr
    gone.plug()
    project.call("stop", job)
    assert not is_alive(stray["pid"]) and all_gone(project)
