"""`unattended` with `asha`, `release` and `image`. `tests/ranking` has it with `repeat`."""

import pytest

from tests.faults.lab import ends, grid, kill, says, started
from tests.supplies import engines
from tests.support.waiting import until
from tests.unattended.night import (
    GATED,
    KEYS,
    all_succeeded,
    finished,
    outcomes,
    quiet,
    reserves,
    settled,
    stocked,
)

EPOCHS = """
import json, os, clocked
given = json.loads(os.environ["REMOTETRIAL_PARAMS"])
path = os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/epochs"
had = open(path).read().split() if os.path.exists(path) else []
if given["TRIAL_BUDGET"] > 1:
    clocked.note("start")
    clocked.wait(lambda: os.path.exists(os.environ["BOARD"] + "/open"))
    clocked.note("end")
open(path, "a").write("%s\\n" % given["x"] * (given["TRIAL_BUDGET"] - len(had)))
print(*had, "v=%s" % given["x"])
"""


def test_asha_says_that_it_stalls_and_a_promotion_that_waited_has_its_checkpoint(project, box):
    one, search = box(gpus=2), {"name": "asha", "max_budget": 2, "eta": 2}
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": search, "trials": 9, "goal": "maximize"}
    project.write("train.py", EPOCHS)
    project.config("python train.py", machines=[one.machine], resumable=True, **keys, **KEYS)
    [why] = project.call("check", "config.yml").stderr.splitlines()
    assert "needs results" in why and "a computer that stays on" in why
    run = project.start()
    started(project, 2)
    project.call("release", f"{one.name}:0")
    until(lambda: any(row.attempt == 2 for row in reserves(project)))
    for _ in range(4):  # the run answers four times between two of its chances to say so
        settled(project)
    kill(run)
    assert why in run.said() and "You may leave" not in run.said()
    project.open_gate()
    until(lambda: any(note["attempt"] == 2 for note in project.clock("end")))
    assert "Unattended, the machines started" in project.call("resume").said
    for row in project.export():
        x, is_promoted = row["parameters"]["x"], row["parameters"]["TRIAL_BUDGET"] == 2
        assert (row["value"], row["warnings"], row["parent"] is not None) == (x, [], is_promoted)
        assert project.log(row["number"]) == f"{x} " * is_promoted + f"v={x}\n"


def test_released_gpus_stay_free_and_the_others_take_their_trials(project, box):
    half, whole = box(gpus=2), box(gpus=1)
    project.config(GATED, machines=[half.machine, whole.machine], space=grid(8), **KEYS)
    run = project.start()
    stocked(project, 3, 5)
    project.call("release", f"{half.name}:0")
    assert "until you are back" in project.call("release", f"{whole.name}:0", "--for", "1h").said
    until(lambda: [row.machine for row in reserves(project)] == [half.name] * 7)
    settled(project)
    kill(run)
    refusal = project.call("release", half.name, expect=2).stderr
    assert f"{half.name} may go on starting trials" in refusal and "`resume --detach` it" in refusal
    project.open_gate()
    finished(project, 8)
    later = [(note["home"], note["gpus"]) for note in project.clock("start")[3:]]
    assert later == [(half.home, "1")] * 7
    project.call("resume")
    assert outcomes(project) == all_succeeded(8)


@pytest.mark.parametrize("fault", ["cut", "silent"])
def test_a_release_that_its_machine_has_not_heard_of_fails_and_holds_later(project, box, fault):
    far, near = box(), box()
    project.config(GATED, machines=[far.machine, near.machine], space=grid(6), **KEYS)
    run = project.start()
    stocked(project, 2, 4)
    far.unplug() if fault == "cut" else far.relay.silence()
    said = project.call("release", far.name, expect=1).said
    assert f"{far.name} does not answer" in said and "being paused" not in said
    far.relay.cut()
    far.relay.restore()
    far.plug()
    says(run, "it was paused")
    project.open_gate()
    ends(run)
    quiet(far)
    assert outcomes(project) == all_succeeded(6)
    assert {row["machine"] for row in project.export()} == {near.name}


@pytest.mark.containers
def test_trials_and_retries_start_in_the_image_on_their_own_gpus(project):
    with engines.rig("podman") as rig:
        gate, ended = rig.user.home / "open", rig.user.write("ended", "")
        command = (
            f"until [ -e {gate} ]; do sleep 0.1; done; [ {{{{x}}}}$REMOTETRIAL_ATTEMPT != 31 ] && "
            "ls /only-in-the-image && echo $FROM_SETUP $CUDA_VISIBLE_DEVICES v={{x}} && "
            f"echo >>{ended}"
        )
        keys = {"image": rig.image, "setup": "export FROM_SETUP=set", "retries": 1, **KEYS}
        project.config(command, machines=[rig.machine], space=grid(4), **keys)
        run = project.start()
        try:
            says(run, "You may leave now")
            kill(run)
        finally:
            gate.touch()
        until(lambda: ended.read_text() == "\n" * 4)
        project.call("resume")
        assert outcomes(project) == all_succeeded(4)
        assert [row["attempts"] for row in project.export()] == [1, 1, 1, 2]
        for row in project.export():
            words = ["/only-in-the-image", "set", rig.gpus[row["gpus"][0]], f"v={row['value']}"]
            assert project.log(row["number"]).split() == words
        assert not rig.containers()
