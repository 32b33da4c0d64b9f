"""Trials that die, read, babble or flood."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from remotetrial.runner.metrics.intake import MOST_REPORTS
from remotetrial.runner.wire import HEAD, TAIL
from tests.faults.lab import ends, grid, ran_apart, results, started, states
from tests.support.waiting import until


def test_signals_are_named_and_input_is_at_its_end(project, box):
    lines = ["kill -SEGV $$", "kill -KILL $$", "sh -c 'kill -ABRT $$'; exit $?", "cat; ! read x"]
    project.config("ulimit -c 0; eval {{line}}", machines=[box().machine], space={"line": lines})
    project.run(expect=3)
    reasons = {
        row.parameters["line"]: (row.reason or "").partition(":")[0] for row in results(project)
    }
    assert [reasons[line] for line in lines] == [
        "killed by SIGSEGV",
        "killed by SIGKILL",
        "exit status 134 (killed by SIGABRT)",
        "",
    ]


def test_the_out_of_memory_killer_is_named(request, project):
    """The trial plays the kernel: it raises a stand-in for the count of kills, and dies."""
    if ran_apart(request, required=True):
        return
    (count := project.board / "vmstat").write_text("oom_kill 4\n")
    subprocess.run(["mount", "--bind", count, "/proc/vmstat"], check=True)
    project.config("echo oom_kill 5 > $BOARD/vmstat; kill -9 $$", gpus=0)
    assert "out-of-memory killer" in project.run(expect=1).said


def test_odd_metrics_are_reported_and_harm_nothing_else(project):
    lines = {
        "nan": '{"value": NaN}',
        "inf": '{"value": -Infinity}',
        "torn": '{"value": 0.',
        "reserved": '{"ask": 1, "problem": 2}',
        "sound": '{"value": 0.75}',
    }
    for name, line in lines.items():
        project.write(name, '{"value": 0.5}\n' + line)
    space = {"name": list(lines)}
    project.config("cat {{name}} >> $REMOTETRIAL_METRICS", space=space, gpus=0, goal="maximize")
    said = project.run().said
    assert "reported nan" in said
    assert "reported -inf" in said
    assert "line 2 of REMOTETRIAL_METRICS" in said
    values = {row["parameters"]["name"]: row["value"] for row in project.export()}
    assert values == {"nan": None, "inf": None, "torn": 0.5, "reserved": 0.5, "sound": 0.75}


def memory(pid, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


FLOOD = """
import os, sys, clocked
gate = lambda name: clocked.wait(lambda: os.path.exists(os.environ["BOARD"] + "/open" + name))
clocked.note("start")
gate(os.environ["REMOTETRIAL_TRIAL_ID"])
if os.environ["REMOTETRIAL_TRIAL_ID"] == "0":
    print("head v=1")
    line = (sys.argv[1].ljust(99) + "\\n") * 10_000
    for _ in range(int(sys.argv[2])):
        sys.stdout.write(line)
    print("best v=9\\ntail v=3")
"""


@pytest.mark.parametrize(
    ("line", "megabytes"),
    [("noise", 1000), ("v=2", 40), pytest.param("v=2", 1000, marks=pytest.mark.chaos)],
)
@pytest.mark.timeout(600)
def test_a_flood_of_output_takes_little_memory_and_keeps_head_and_tail(
    project, box, line, megabytes
):
    one = box(gpus=2)
    project.write("flood.py", FLOOD)
    project.config(
        f"python flood.py {line} {megabytes}",
        machines=[one.machine],
        space=grid(3),
        metric_pattern=r"v=(\d)",
        summary="best",
        goal="maximize",
    )
    run = project.start()
    flooder = next(note["pid"] for note in started(project, 2) if note["trial"] == 0)
    keeper = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{flooder}/status").read_text())[1])
    pids = {"dispatcher": run.pid, "runner": one.runner(), "keeper": keeper}
    before = {name: memory(pid, "VmRSS") for name, pid in pids.items()}
    peaks = {}

    def has_ended():
        for name, pid in pids.items():
            if os.path.exists(f"/proc/{pid}/cwd"):
                peaks[name] = round(memory(pid, "VmHWM") - before[name], 1)
        return "trial 0 succeeded" in run.said()

    project.open_gate(0)
    until(lambda: (project.run_dir / "trials/0/stdout.log").exists() and project.log(0))
    project.open_gate(1)
    until(has_ended, 500)
    has_ended()
    assert run.said().index("trial 1 succeeded") < run.said().index("trial 0 succeeded")
    project.open_gate(2)
    ends(run)
    print(f"{megabytes} MB of {line!r} raised the peak memory, in MiB, by {peaks}")
    assert peaks["dispatcher"] < 50
    assert peaks["runner"] + peaks["keeper"] < 50
    log, row = project.log(0), results(project)[0]
    assert (log[:9], log[-9:]) == ("head v=1\n", "tail v=3\n")
    assert HEAD + TAIL < len(log) < HEAD + TAIL + 200
    assert "bytes are left out here" in log[HEAD : HEAD + 200]
    (whole,) = one.work_dir.glob("runs/*/trials/0/stdout.full.log")
    assert whole.stat().st_size == megabytes * 10**6 + 27
    assert (row.value, row.intermediate[-1].value) == (9, 3)
    assert row.intermediate[-1].step == (2 if line == "noise" else megabytes * 10_000 + 2)
    assert len(row.intermediate) < 1.1 * MOST_REPORTS
    assert states(project) == ["succeeded"] * 3
