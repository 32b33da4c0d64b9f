"""Cut and silent links."""

import os
import signal
import time

from tests.faults.lab import ends, grid, is_alive, results, says, started, states
from tests.support.waiting import until

CHATTY = """
import os, time, clocked, remotetrial
clocked.note("start")
step = 0
while not os.path.exists(os.environ["BOARD"] + "/open"):
    print(f"{step:07}" * 500)
    remotetrial.report(step)
    step += 1
    time.sleep(0.002)
remotetrial.report(step, final=True)
"""


def test_no_byte_or_report_is_lost_or_doubled(project, box):
    one = box(delay=0.01)
    project.write("chatty.py", CHATTY)
    project.config("python chatty.py", machines=[one.machine])
    run = project.start()
    started(project, 1)

    def flows():
        before = len(until(lambda: results(project))[0].intermediate)
        until(lambda: len(results(project)[0].intermediate) > before + 20)

    for fault in (one.relay.cut, lambda: os.kill(one.runner(), signal.SIGKILL), one.relay.cut):
        flows()
        backs = run.said().count("is back")
        fault()
        until(lambda backs=backs: run.said().count("is back") > backs)
    one.unplug()
    project.open_gate()
    until(lambda: list(one.work_dir.glob("**/0.1.state")) and not is_alive(pid(project)))
    one.plug()
    ends(run)
    (row,) = project.export()
    assert (row["state"], row["attempts"]) == ("succeeded", 1)
    assert [each["value"] for each in row["intermediate"]] == list(range(row["value"]))
    is_whole = project.log(0) == "".join(f"{n:07}" * 500 + "\n" for n in range(row["value"]))
    assert is_whole


def pid(project):
    return project.clock("start")[0]["pid"]


def test_silence_is_noticed_within_a_short_lost_after_and_costs_the_only_machine_nothing(
    project, box
):
    one = box()
    project.config("python clocked.py gate", machines=[one.machine], lost_after="2s")
    run = project.start()
    started(project, 1)
    one.relay.silence()
    says(run, "it was silent for 2 s")
    project.open_gate()
    until(lambda: project.clock("end"))
    one.relay.restore()
    ends(run)
    assert [row["attempts"] for row in project.export()] == [1]


def test_a_dispatcher_that_slept_past_lost_after_runs_nothing_again(project, box):
    machines = [box().machine, box().machine]
    project.config("python clocked.py gate", machines=machines, space=grid(4), lost_after="1s")
    run = project.start()
    started(project, 2)
    run.send_signal(signal.SIGSTOP)
    asleep = time.monotonic()
    project.open_gate()
    until(lambda: len(project.clock("end")) == 2 and time.monotonic() - asleep > 2.5)
    assert len(project.clock("start")) == 2
    run.send_signal(signal.SIGCONT)
    ends(run)
    assert states(project) == ["succeeded"] * 4
    assert len(project.clock("start")) == 4
