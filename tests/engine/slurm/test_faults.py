"""Jobs that are taken away, links that break, and dispatchers that die."""

import pytest

from tests.support.relay import Relay
from tests.support.releases import leave_live_trials, take_over
from tests.support.waiting import until
from tests.unattended.night import leave

CHECKPOINTING = """
import os, signal, sys, time
import clocked

def save(*_):
    time.sleep(0.3)  # the writing
    print("saved")
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
clocked.note("start")
if os.environ["REMOTETRIAL_ATTEMPT"] == "1":
    time.sleep(120)
print("finished")
"""


def outcomes(project):
    return [(row["state"], row["attempts"]) for row in project.export()]


def whole_log(project):
    return "".join(path.read_text() for path in project.run_dir.glob("trials/0/**/stdout*"))


@pytest.mark.parametrize(("how", "nodes"), [("scancel", 1), ("pre-emption", 2)])
def test_a_trial_whose_job_is_taken_runs_again_without_a_retry(project, slurm, login, how, nodes):
    project.write("train.py", CHECKPOINTING)
    project.config(
        "python3 train.py",
        machines=[login.machine(slurm={"partition": "gpu"})],
        gpus=1,
        nodes=nodes,
    )
    run = project.start()
    until(lambda: len(project.clock("start")) == nodes)
    [job] = slurm.queue()
    if how == "scancel":
        slurm.call("scancel", job)
    else:
        slurm.call("sbatch", "--partition=urgent", "-N2", "--exclusive", "--wrap", "true")
    assert run.wait(90) == 0, run.said()
    assert outcomes(project) == [("succeeded", 2)]
    assert f"Slurm job {job} has ended" in run.said()
    assert whole_log(project).count("saved") == nodes
    assert "finished" in project.log(0)
    assert not slurm.queue()


def test_trials_survive_a_cut_and_a_dead_dispatcher(project, slurm, login):
    with Relay(login.port) as relay:
        machine = relay.before(login.machine(slurm={"gpus_per_job": 2}))
        project.config("python3 clocked.py gate", machines=[machine], gpus=1, space={"x": [0, 1]})
        run = project.start()
        until(lambda: len(project.clock("start")) == 2)
        relay.refuse()
        relay.cut()
        project.open_gate(0)
        until(lambda: project.clock("end"))
        relay.accept()
        until(lambda: project.status()["counts"]["succeeded"] == 1)

        run.kill()
        run.wait()
        resumed = project.start("resume", project.run_dir)
        until(lambda: project.status()["state"] == "running")
        project.open_gate()
        assert resumed.wait(60) == 0, resumed.said()
    assert outcomes(project) == [("succeeded", 1)] * 2
    assert len(project.clock("start")) == 2
    assert slurm.calls("sbatch") == 1
    assert not slurm.queue()


def test_a_job_ends_without_its_dispatcher_and_its_results_keep(project, slurm, login, hurried):
    hurried("cluster.LINGER = 1")
    for gpus in slurm.gpus.values():  # as in a job without GPUs, where cgroups hide them
        gpus.fail("No devices were found", 6)
    project.config(
        "python3 clocked.py gate && echo value=7 | tee {{output_dir}}/model",
        machines=[login.machine(slurm={"partition": "gpu"})],
        metric_pattern=r"value=(\d+)",
        artifacts=["model"],
    )
    run = project.start()
    until(lambda: project.clock("start"))
    run.kill()
    run.wait()
    project.open_gate()
    until(lambda: not slurm.queue())

    project.call("resume", project.run_dir)
    assert outcomes(project) == [("succeeded", 1)]
    assert project.export()[0]["value"] == 7
    assert (project.run_dir / "trials/0/artifacts/model").read_text() == "value=7\n"
    assert slurm.calls("sbatch") == 1


@pytest.mark.parametrize("dispatcher", ["alive", "dead"])
def test_stop_empties_the_queue(project, slurm, login, dispatcher):
    machine = login.machine(slurm={"max_jobs": 3})
    project.config("python3 clocked.py gate", machines=[machine], gpus=2, space={"x": [0, 1, 2, 3]})
    run = project.start()
    until(lambda: len(project.clock("start")) == 2)
    assert sorted(slurm.queue().values()) == ["PENDING", "RUNNING", "RUNNING"]
    if dispatcher == "dead":
        run.kill()
        run.wait()
    project.call("stop", project.run_dir)
    assert not slurm.queue()
    assert not project.clock("end")


def test_a_login_node_turned_plain_lets_its_job_finish(project, slurm):
    project.environ |= slurm.env | {"PATH": project.environ["PATH"]}
    machines = [{"host": "local", "slurm": {}}]
    project.config("python3 clocked.py gate", machines=machines, gpus=0, space={"x": [0, 1]})
    run = project.start()
    until(lambda: project.clock("start"))
    [job] = slurm.queue()
    project.call("set", project.run_dir, "machines=[local]")
    until(lambda: len(project.clock("start")) == 2)
    project.open_gate()
    assert run.wait(60) == 0
    assert [row["machine"] for row in project.export()] == [f"local/{job}", "local"]
    assert "Trying again" not in run.said()
    assert not slurm.queue()


def test_a_job_is_found_again_when_the_answer_of_sbatch_is_lost(project, slurm, tmp_path):
    lossy = tmp_path / "bin" / "sbatch"
    lossy.parent.mkdir()
    lossy.write_text(
        f'#!/bin/sh\n{slurm.folder}/bin/sbatch "$@" >/dev/null\n'
        "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1\n"
    )
    lossy.chmod(0o755)
    project.environ |= slurm.env | {"PATH": f"{lossy.parent}:{slurm.env['PATH']}"}
    project.config(machines=[{"host": "local", "slurm": {}}])
    assert "Socket timed out" in project.run().said
    assert slurm.calls("sbatch") == 1
    assert not slurm.queue()


def test_a_job_out_of_reach_keeps_its_trial_for_lost_after(project, slurm, hurried):
    hurried("queue.SHORTEST = 0.1", "queue.SHORTEST_BACKOFF = 0.1", "cluster._SILENT = 0")
    project.environ |= slurm.env | {"PATH": f"{slurm.folder}/bin:{project.environ['PATH']}"}
    project.write("train.py", CHECKPOINTING)
    machines = [{"host": "local", "slurm": {}}]
    project.config("python3 train.py", machines=machines, gpus=0, lost_after=4)
    run = project.start()
    until(lambda: project.clock("start"))
    with (
        slurm.broken("srun", "srun: error: Task launch failed"),
        slurm.broken("sbatch", "sbatch: error: Required partition not available"),
    ):
        before = slurm.calls("srun")
        slurm.kill_srun()
        until(lambda: "given back" in run.said())
        assert slurm.calls("srun") - before > 1  # one with no trial would go at the first failure
        until(lambda: "Required partition" in run.said())
        assert not slurm.queue()
    assert run.wait(60) == 0, run.said()
    assert "is given back: srun: error: Task launch failed." in run.said()
    assert outcomes(project) == [("succeeded", 2)]
    assert whole_log(project).count("saved") == 1


def test_a_pending_job_is_adopted_and_not_replaced_at_once_if_cancelled(project, slurm, hurried):
    hurried("queue.SHORTEST = 0.1")
    project.environ |= slurm.env
    machines = [{"host": "local", "slurm": {"options": "--hold"}}]
    project.config(machines=machines, env={"API_TOKEN": "swordfish"})
    run = project.start()
    [job] = until(slurm.queue)
    run.kill()
    run.wait()
    script = slurm.call("scontrol", "write", "batch_script", job, "-")
    assert script.startswith("#!/bin/sh")
    assert "swordfish" not in script

    def waits_for(words):
        return words in str(project.status()["waiting"])

    project.start("resume", project.run_dir)
    until(lambda: waits_for(f"job {job} is pending"))
    slurm.call("scancel", job)
    until(lambda: waits_for(f"job {job} was cancelled"))
    assert slurm.calls("sbatch") == 1


def test_a_job_of_the_first_release_finishes_its_trials_and_makes_way(project, slurm, login):
    machine = login.machine(slurm={"partition": "gpu"})
    leave_live_trials(project, machine, gpus=1, concurrency=1)
    take_over(project, running=1)
    assert len({row["machine"] for row in project.export()}) == 2


def test_a_running_job_goes_on_unattended_and_then_ends(project, slurm, login):
    machines = [login.machine(slurm={"gpus_per_job": 2})]
    keys = {"gpus": 1, "space": {"x": list(range(7))}, "unattended": "1h"}
    project.config("python3 clocked.py gate", machines=machines, **keys)
    leave(project, 2, 5)
    until(lambda: len(project.clock("end")) == 7)
    until(lambda: not slurm.queue())
    project.call("resume", project.run_dir)
    assert outcomes(project) == [("succeeded", 1)] * 7
    assert len(project.clock("start")) == 7
    assert not slurm.queue()
