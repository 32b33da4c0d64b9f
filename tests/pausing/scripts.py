"""Trials that save and load, and ways to see where their folders are."""

SAVER = """
import json, os, signal, subprocess, sys, time, clocked
folder, state = os.environ["REMOTETRIAL_OUTPUT_DIR"], {"step": 0}
if os.path.exists(folder + "/state"):
    state = json.load(open(folder + "/state"))
worker = subprocess.Popen(["sleep", "600"])
asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
first = max(0, state["step"] - 1)  # like many scripts, it repeats a step
for step in range(first, 6):
    print("step", step, "v", 10 * step + int(os.environ["REMOTETRIAL_ATTEMPT"]), flush=True)
    if step == first + 2:
        clocked.note("start")
        clocked.wait(lambda: asked or os.path.exists(os.environ["BOARD"] + "/open"))
    if asked:
        time.sleep(0.3)  # saving takes a while, and needs the worker
        assert worker.poll() is None
        json.dump({"step": step + 1}, open(folder + "/state", "w"))
        with open(os.environ["REMOTETRIAL_METRICS"], "a") as file:
            file.write(json.dumps({"value": {"v": 999}, "final": True}) + "\\n")
        break
worker.kill()
"""
"""Six steps. It waits after its third, and on TERM it saves, reports a last value, and exits 0."""

KEYS = {"resumable": True, "metric_pattern": "step {{step}} v {{v}}", "gpus": 1}


def folders(box):
    """The output folders on that machine, by their names."""
    return {path.name: path for path in box.work_dir.glob("runs/*/trials/*")}


def box_of(boxes, note):
    return next(each for each in boxes if each.home == note["home"])
