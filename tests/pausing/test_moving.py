"""A resumable trial is paused, and goes on where its output folder has followed it."""

import json
import signal
import time

import pytest

from tests.faults.lab import ends, hook, is_alive, kill, says, started
from tests.pausing.scripts import KEYS, SAVER, box_of, folders
from tests.support.sweeps import as_keys
from tests.support.waiting import until

RUN = "runpy.run_path('clocked.py', run_name='__main__')"


def curve(row):
    return [(each["step"], each["value"]) for each in row["intermediate"]]


def start_saver(project, boxes, command="python saver.py", **keys):
    project.write("saver.py", SAVER)
    project.config(command, machines=[each.machine for each in boxes], **KEYS | keys)
    run = project.start()
    home = box_of(boxes, started(project, 1)[0])
    return run, home


@pytest.mark.parametrize(
    "command",
    [
        "python saver.py",
        "python saver.py 2>&1 | tee log && echo over >> $BOARD/after",
        "timeout 500 bash -c 'python saver.py; echo over >> $BOARD/after'",
    ],
)
def test_a_released_trial_saves_and_goes_on_elsewhere_with_one_curve(project, box, command):
    boxes = [box(), box()]
    run, home = start_saver(project, boxes, command)
    project.call("release", home.name)
    assert started(project, 2)[1]["home"] != home.home
    assert not (project.board / "after").exists()
    until(lambda: not folders(home))
    project.open_gate()
    ends(run)
    [row] = project.export()
    assert (row["state"], row["value"], row["attempts"]) == ("succeeded", 52, 2)
    assert curve(row) == [(0, 1), (1, 11), (2, 22), (3, 32), (4, 42), (5, 52)]


def test_a_replaced_report_is_not_the_best(project, box):
    run, home = start_saver(
        project,
        [box(), box()],
        summary="best",
        goal="minimize",
        metric_pattern="step {{step}} v {{v}}$",
        command="python saver.py | sed -u 's/v 21/v -5/'",
    )
    project.call("release", f"{home.name}:0")
    started(project, 2)
    project.open_gate()
    ends(run)
    assert project.export()[0]["value"] == 1  # and not the -5 of the step that it repeated


def test_ctrl_c_lets_it_save_and_resume_takes_it_to_a_new_machine(project, box):
    old, new = box(), box()
    run, _ = start_saver(project, [old], resume_command="python saver.py && echo resumed")
    run.send_signal(signal.SIGINT)
    ends(run, 130)
    project.open_gate()
    project.call("resume", "--set", "machines=" + json.dumps([as_keys(new.machine)]))
    assert project.log(0).startswith("step 2 v 22\n") and project.log(0).endswith("resumed\n")


def test_nothing_is_copied_between_machines_that_share_a_disk(project, box, tmp_path):
    boxes = [box(work_dir=str(tmp_path / "shared")) for _ in range(2)]
    hook(project, "from remotetrial.engine.trials import moving; del moving.relay")
    run, home = start_saver(project, boxes)
    project.call("release", home.name)
    started(project, 2)
    project.open_gate()
    ends(run)
    assert len(curve(project.export()[0])) == 6 and "step 0" not in project.log(0)
    assert list(folders(home)) == ["0"]


def test_modes_links_times_and_odd_names_survive(project, box):
    make = "mkdir -p d/e; echo x > 'a b'; cp 'a b' twin; : > empty; chmod 750 twin"
    make += "; ln -s $PWD/d last; touch -d 2020-01-01 twin"
    show = "stat -c '%n %a %s %h %Y' twin 'a b' empty; ls d; readlink -f last | grep -c ^$PWD/"
    enter = "cd {{output_dir}}"
    command = f"({enter}; {make}; {show} > /dev/null); python clocked.py gate"
    boxes = [box(), box()]
    run, home = start_saver(
        project, boxes, command, resume_command=f"{enter}; {show}", metric_pattern=None
    )
    project.call("release", home.name)
    ends(run)
    before = (project.run_dir / "trials/0/stdout.attempt1.log").read_text()
    assert project.log(0) == before + "1\n" and "twin 750 2 1 1577" in before


def test_a_script_that_does_not_end_is_killed_after_its_grace(project, box):
    project.write("deaf.py", "import signal, runpy\nsignal.signal(15, signal.SIG_IGN)\n" + RUN)
    command = "python deaf.py gate"
    _, home = start_saver(project, [box()], command, grace=1)
    began = time.monotonic()
    project.call("release", home.name)
    until(lambda: not is_alive(project.clock()[0]["pid"]))
    assert time.monotonic() - began > 1
    until(lambda: "you released it" in str(project.status()["waiting"]))


def test_when_its_machine_is_gone_for_good_it_says_that_it_starts_afresh(project, box):
    boxes = [box(), box()]
    run, home = start_saver(project, boxes, lost_after=2)
    home.crash()
    says(run, "starts without its checkpoint")
    project.open_gate()
    ends(run)
    assert curve(project.export()[0])[0] == (0, 2)


@pytest.mark.parametrize(
    "fault", ["source cut", "target cut", "source dies", "target dies", "we die"]
)
def test_no_fault_leaves_half_a_checkpoint(project, box, fault):
    boxes = [box(delay=0.03), box(delay=0.03)]
    write = "for n in 1 2 3 4 5 6; do head -c 4M /dev/urandom > $n; done; sha256sum * > $BOARD/sums"
    run, source = start_saver(
        project,
        boxes,
        f"(cd {{{{output_dir}}}}; {write}); python clocked.py gate",
        resume_command="cd {{output_dir}} && sha256sum -c $BOARD/sums",
        metric_pattern=None,
    )
    [target] = [each for each in boxes if each is not source]
    project.call("release", source.name)
    until(lambda: len(list(target.work_dir.glob("runs/*/trials/0.incoming/*"))) > 1)
    assert "0" not in folders(target)
    struck = source if fault.startswith("source") else target
    if fault == "we die":
        kill(run)
        run = project.start("resume")
    else:
        struck.crash() if fault.endswith("dies") else struck.unplug()
        says(run, "Trying again")
        struck.plug()
    ends(run)
    assert project.log(0).count(": OK\n") == 6 and len(project.clock("start")) == 1
    assert list(folders(target)) == ["0"]
