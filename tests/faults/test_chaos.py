"""A sweep on three OpenSSH servers under seeded random faults, judged by the trials' own record.

REMOTETRIAL_TEST_SEED chooses other faults.
"""

import collections
import contextlib
import itertools
import os
import random
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from remotetrial.record import Reader, RunFolder
from tests.faults.lab import SmallDisk, ends, is_apart, kill, ran_apart, remove
from tests.support.waiting import until
from tests.unattended.night import asleep

KINDS = ["cut", "silence", "dispatcher", "runner", "machine", "tmp", "work_dir", "stop", "disk"]
PER_GPU, IN_ALL = 2, 10  # of 12 slots, so that both caps bind
LONG_SILENCE = 30
LONGEST_ABSENCE, ABSENT_TRIALS = 20, 16


class Chaos:
    def __init__(self, project, boxes, seed):
        self.project, self.boxes = project, boxes
        self.random = random.Random(seed)
        self.dispatchers = [project.start()]
        self.harms = []  # what may end trials: its kind, the machine, and from when to when
        self.done = collections.Counter()
        self.started_alone = 0
        self._mending = {}

    def strike(self, kind, allowed, *, long):
        """Lets more trials end, and strikes a connected machine while they do."""
        box, dice = self.random.choice(self.boxes), random.Random(self.random.random())
        self.mended(box)
        until(lambda: box.runner() or self.dispatchers[-1].poll() is not None, 120)
        assert self.dispatchers[-1].poll() is None, self.dispatchers[-1].said()[-3000:]
        self.allow(allowed)
        time.sleep(dice.uniform(0, 0.8))
        began = time.time()
        getattr(self, kind)(box, dice, LONG_SILENCE if long else dice.uniform(0, 2))
        if kind in ("machine", "work_dir", "disk", "stop"):
            for each in self.boxes if kind == "stop" else [box]:
                self.harms.append((kind, each.home, began, time.time()))
        self.done[kind] += 1

    def allow(self, count):
        allowed = self.project.board / "allowed"
        os.truncate(allowed, max(count, allowed.stat().st_size))

    def later(self, box, delay, *steps):
        self._mending[box] = threading.Timer(delay, lambda: [step() for step in steps])
        self._mending[box].start()

    def mended(self, box):
        if timer := self._mending.pop(box, None):
            timer.join()

    def cut(self, box, dice, lasts):
        box.unplug()
        self.later(box, dice.choice([0, lasts]), box.plug)

    def silence(self, box, dice, lasts):
        """Half of the silences end in a cut, which loses the bytes that were under way."""
        box.relay.silence()
        self.later(box, lasts, *dice.choice([[], [box.relay.cut]]), box.relay.restore)

    def dispatcher(self, box, dice, lasts):
        kill(self.dispatchers[-1])
        self.resume()

    def stop(self, box, dice, lasts):
        self.close()
        self.project.call("stop", self.project.run_dir)
        self.dispatchers[-1].wait(120)
        self.resume()

    def sleep(self, box, dice, lasts):
        self.close()
        with asleep(self.dispatchers[-1], self.boxes):
            self.stay_away()

    def leave(self, box, dice, lasts):
        kill(self.dispatchers[-1])
        self.stay_away()
        self.resume()

    def stay_away(self):
        """Until more trials have ended than were running, unless other faults took the reserves."""
        clock, deadline = self.project.clock, time.monotonic() + LONGEST_ABSENCE
        before, wanted = len(clock("start")), len(clock("end")) + ABSENT_TRIALS
        self.allow(wanted)
        until(lambda: len(clock("end")) >= wanted or time.monotonic() > deadline)
        self.started_alone += len(clock("start")) - before

    def resume(self):
        preload = "[colorsys]" if len(self.dispatchers) % 2 else "[]"
        resume = "resume", self.project.run_dir, "--set", f"preload={preload}"
        self.dispatchers.append(self.project.start(*resume))

    def runner(self, box, dice, lasts):
        os.kill(until(box.runner), signal.SIGKILL)

    def machine(self, box, dice, lasts):
        box.crash()
        self.later(box, lasts / 2, box.plug)

    def tmp(self, box, dice, lasts):
        box.clean_tmp()

    def work_dir(self, box, dice, lasts):
        remove(box.work_dir)

    def disk(self, box, dice, lasts):
        disk = SmallDisk(box.work_dir.parent)
        disk.fill()
        time.sleep(1 + lasts / 2)  # the fault's length
        disk.free()

    def harmed(self, start, before, *kinds):
        """Whether such a fault struck that start's machine after it, and before that time."""
        return any(
            kind in kinds and home == start["home"] and start["at"] < ended + 1 and began < before
            for kind, home, began, ended in self.harms
        )

    def close(self):
        for box in self.boxes:
            self.mended(box)


@pytest.mark.parametrize("unattended", [None, "1h"], ids=["attended", "unattended"])
@pytest.mark.parametrize(
    ("trials", "faults", "long_silences"),
    [
        pytest.param(80, 9, 0, id="short"),
        pytest.param(1000, 200, 2, id="long", marks=[pytest.mark.chaos, pytest.mark.timeout(1500)]),
    ],
)
def test_each_trial_has_one_result(
    request, project, box, tmp_path, trials, faults, long_silences, unattended
):
    if ran_apart(request):
        return
    seed, began = int(os.environ.get("REMOTETRIAL_TEST_SEED", 1)), time.monotonic()
    kinds, boxes = KINDS if is_apart() else KINDS[:-1], []
    if unattended:
        kinds, faults = ["sleep", "leave", *kinds], max(faults, len(kinds) + 2)
    kinds = (kinds * faults)[:faults]
    absent_trials = ABSENT_TRIALS * (kinds.count("sleep") + kinds.count("leave"))
    trials, paced = trials + absent_trials, trials
    for delay in (0, 0.005, 0.025):
        disk = SmallDisk(tmp_path / f"disk-{delay}")
        work_dir = str((disk.mount() if is_apart() else disk.path) / "work")
        boxes.append(box(gpus=2, delay=delay, trials_per_gpu=PER_GPU, work_dir=work_dir))
    (project.board / "allowed").touch()
    (project.board / "passed").touch()
    project.write("trial.py", Path(__file__).with_name("chaos_trial.py").read_text())
    project.config(
        f"python trial.py {{{{x}}}} {PER_GPU} {IN_ALL}",
        machines=[each.machine for each in boxes],
        space={"x": list(range(trials))},
        gpus=1,
        concurrency=IN_ALL,
        artifacts=["model"],
        setup="mkdir once",
        unattended=unattended,
    )
    project.environ["REMOTETRIAL_DEBUG"] = "1"
    with contextlib.closing(Chaos(project, boxes, seed)) as chaos:
        chaos.random.shuffle(kinds)
        silences = [at for at, kind in enumerate(kinds) if kind == "silence"]
        long = chaos.random.sample(silences, long_silences)
        for at, kind in enumerate(kinds):
            extra = ABSENT_TRIALS * (chaos.done["sleep"] + chaos.done["leave"])
            due = extra + (paced - 4 * IN_ALL) * at // faults
            chaos.allow(due)
            until(lambda due=due: len(project.clock("end")) >= due)
            chaos.strike(kind, extra + (paced - 2 * IN_ALL) * (at + 1) // faults, long=at in long)
        chaos.allow(10 * trials)
    ends(chaos.dispatchers[-1])
    said = "".join(each.said() for each in chaos.dispatchers)
    assert not re.findall(r".*(?:Traceback|met a fault).*", said)

    rows, starts = project.export(), collections.defaultdict(list)
    for note in project.clock("start"):
        starts[note["x"]].append(note)
    assert sorted(row["parameters"]["x"] for row in rows) == list(range(trials))
    for row in rows:
        check_result(project, chaos, row, starts[row["parameters"]["x"]])
    with Reader(RunFolder(project.run_dir)) as reader:
        attempts = reader.attempts()
    closed = [each.trial for each in attempts if each.outcome not in ("lost", "interrupted")]
    assert sorted(closed) == list(range(trials))
    announced = re.findall(r"\] trial (\d+) ", said)
    assert len(announced) == len(set(announced))
    again = [pair for notes in starts.values() for pair in itertools.pairwise(notes)]
    for first, second in again:
        is_excused = chaos.harmed(first, second["at"], "machine", "work_dir", "disk", "stop")
        assert is_excused, f"it ran again with no cause: {first}, {second}"
    assert not project.clock("over the cap")
    for each in boxes:  # a runner that was cut off at the end lingers
        until(lambda each=each: not each.processes(), 30)

    forked = sum(notes[-1]["forked"] for notes in starts.values())
    ahead = len(set(re.findall(r"event=start .*attempt=(\d+)\..* ahead$", said, re.MULTILINE)))
    assert ahead and 0 < forked < trials
    assert set(starts) == set(range(trials))
    assert chaos.started_alone >= absent_trials / 2
    print(
        f"seed {seed}: {trials} trials in {time.monotonic() - began:.0f} s under {dict(chaos.done)}"
        f"; {len(again)} runs repeated, {ahead} sent ahead, {forked} preloaded, "
        f"{chaos.started_alone} started alone"
    )


def check_result(project, chaos, row, starts):
    x, number, attempt = row["parameters"]["x"], row["number"], starts[-1]["attempt"]
    assert (row["state"], row["value"], row["attempts"]) == ("succeeded", x * 10 + 2, attempt), row
    assert {note["trial"] for note in starts} == {number}
    assert [each["value"] for each in row["intermediate"]] == [x * 10 + step for step in range(3)]
    lines = (f"{x} {attempt} {step}\n" * (20_000 if x % 10 == 0 else 1) for step in range(3))
    is_whole = project.log(number) == "".join(lines)
    model = project.run_dir / f"trials/{number}/artifacts/model"
    if not (is_whole and model.exists()):  # then the result says so
        assert row["reason"] and chaos.harmed(starts[-1], time.time(), "work_dir", "disk"), row
    assert not model.exists() or model.read_text() == f"{x} {attempt}"
