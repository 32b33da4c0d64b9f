"""The chaos test's trial. It keeps its own record, and checks the caps with file locks."""

import fcntl
import json
import os
import sys
import time

BOARD = os.environ["BOARD"]
NUMBER, ATTEMPT = int(os.environ["REMOTETRIAL_TRIAL_ID"]), int(os.environ["REMOTETRIAL_ATTEMPT"])
x, per_gpu, in_all = map(int, sys.argv[1:])


def note(what):
    line = {"what": what, "at": time.time(), "trial": NUMBER, "attempt": ATTEMPT, "x": x}
    line.update(home=os.environ["HOME"], forked="colorsys" in sys.modules)
    with open(f"{BOARD}/clock", "a") as file:
        file.write(json.dumps(line) + "\n")


def lock(name, how):
    fd = os.open(f"{BOARD}/{name}.lock", os.O_WRONLY | os.O_CREAT)
    fcntl.flock(fd, fcntl.LOCK_EX | how)
    return fd


def take_a_seat(name, seats):
    """It is ours until this process and its children are gone, however they end."""
    door = lock(name, 0)
    for seat in range(seats):
        try:
            lock(f"{name}-{seat}", fcntl.LOCK_NB)
            break
        except BlockingIOError:
            continue
    else:
        note("over the cap")
    os.close(door)


def may_end():
    return os.path.getsize(f"{BOARD}/passed") < os.path.getsize(f"{BOARD}/allowed")


note("start")
take_a_seat(os.environ["HOME"].replace("/", "-") + os.environ["CUDA_VISIBLE_DEVICES"], per_gpu)
take_a_seat("run", in_all)
if x % 25 == 3 and os.fork() == 0:  # a child in its own session, which the trial leaves behind
    os.setsid()
    os.execvp("sleep", ["sleep", "900"])
deadline = time.time() + 300
for step in range(3):
    print(f"{x} {ATTEMPT} {step}\n" * (20_000 if x % 10 == 0 else 1), end="")
    with open(os.environ["REMOTETRIAL_METRICS"], "a") as metrics:
        metrics.write(json.dumps({"value": x * 10 + step}) + "\n")
    time.sleep(0.01 * (x % 7))
    while step == 1 and not may_end() and time.time() < deadline:
        time.sleep(0.03)  # so that the trials outlast the faults
with open(os.environ["REMOTETRIAL_OUTPUT_DIR"] + "/model", "w") as model:
    model.write(f"{x} {ATTEMPT}")
note("end")
with open(f"{BOARD}/passed", "a") as passed:
    passed.write(".")
