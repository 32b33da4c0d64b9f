"""`gpu_memory: auto` with `yield_after`."""

import contextlib
import os
import subprocess

from tests.faults.lab import ends, started
from tests.support.needs import need
from tests.support.sshd import gpus_of, sshd
from tests.support.sweeps import Project
from tests.support.users import real_user
from tests.support.waiting import until

SAVER = """
import os, signal, sys, clocked
x, probes, asked = int(sys.argv[1]), sys.argv[2], []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
saved, seen = os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/saved", os.path.getsize(probes)
clocked.note("start")
if x > 4:  # these teach the size, once a whole probe has seen them
    clocked.wait(lambda: os.path.getsize(probes) > seen + 1)
else:
    clocked.wait(lambda: asked or os.path.exists(os.environ["BOARD"] + "/open"))
print("v=%d" % (-1 if asked else x), os.path.exists(saved))
open(saved, "w").close()
"""


def test_all_the_trials_that_are_packed_on_a_gpu_yield_it_together(project, box, tmp_path):
    need("root", os.geteuid() == 0, "run as root")
    one, points = box(gpus=2), [6, 5, 4, 3, 2, 1]  # a larger number would be given more room
    gpus, keys = gpus_of(one.machine), {"gpus": 1, "gpu_memory": "auto"}
    project.write("train.py", SAVER)
    project.config(
        f"use-simulated-gpu 9000 python train.py {{{{x}}}} {gpus.folder}/probes",
        machines=[one.machine],
        space={"x": points},
        metric_pattern="v={{v}}",
        resumable=True,
        yield_after=0.1,
        **keys,
    )
    run = project.start()
    packed = started(project, 6)[2:]
    with contextlib.ExitStack() as stack:
        user = stack.enter_context(real_user())
        subprocess.run(["chmod", "-R", "a+rwX", gpus.bin.parent], check=True)
        one.server.folder.chmod(0o755)
        server = stack.enter_context(sshd(user=user, env={"PATH": f"{gpus.bin}:/usr/bin:/bin"}))
        theirs = stack.enter_context(contextlib.closing(Project(tmp_path / "theirs")))
        theirs.config("echo $CUDA_VISIBLE_DEVICES", machines=[server.machine()], **keys)
        theirs.run()
    paused = [note["trial"] for note in packed if note["gpus"] == theirs.log(0).strip()]
    assert len(paused) == 2
    until(lambda: len(project.clock("start")) == 8)  # they are packed again
    project.open_gate()
    ends(run)
    for row, x in zip(project.export(), points, strict=True):
        was_paused = row["number"] in paused
        assert (row["value"], row["attempts"]) == (x, 1 + was_paused)
        assert project.log(row["number"]) == f"v={x} {was_paused}\n"
