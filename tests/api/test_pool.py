import asyncio
import contextlib
import os
import threading
from pathlib import Path

import attrs
import pytest

import remotetrial as rt
from remotetrial.record import RunFolder, inbox
from remotetrial.testing.gpus import SimulatedGpus
from tests.api.trials import gated, is_alive, pid_in
from tests.support.waiting import until


def test_a_command_gets_its_parameters_and_a_gpu(pool, hosts):
    trial = pool.submit(
        'echo "score={{x}} on $CUDA_VISIBLE_DEVICES"; echo {{path}} >&2',
        {"x": 0.5, "path": Path("a b")},
        gpus=1,
        metric_pattern=r"score=(\S+)",
    )
    result = trial.result()
    assert (result.state, result.value, trial.state) == ("succeeded", 0.5, "succeeded")
    assert result.machine in [each.name for each in hosts]
    assert trial.logs() == f"score=0.5 on {result.gpus[0]}\na b\n"
    assert trial.logs("stderr") == (trial.dir / "stderr.log").read_text() == "a b\n"


def test_a_failure_carries_the_result_and_the_log(pool):
    with pytest.raises(rt.TrialError, match=r"(?s)exit status 3.*first\nsecond") as caught:
        pool.submit("echo first >&2; echo second >&2; exit 3", gpus=0).result()
    assert (caught.value.result.state, caught.value.result.exit_code) == ("failed", 3)


def test_waiting_is_explained_and_cancelling_ends_the_process(hosts, tmp_path):
    with rt.Pool(hosts, concurrency=1) as pool:
        first, second = (pool.submit(gated, {"gate": str(tmp_path / "no")}) for _ in range(2))
        pid = until(lambda: pid_in(first.logs()))
        assert (first.state, first.why(), second.state) == ("running", "", "waiting")
        with pytest.raises(TimeoutError, match="still waiting: `concurrency` is 1") as caught:
            second.result(timeout=0)
        assert isinstance(caught.value, rt.Error)
        second.cancel()
        first.cancel()
        assert (first.state, second.state, is_alive(pid)) == ("cancelled", "cancelled", False)
        with pytest.raises(rt.TrialError, match="Trial 0 was cancelled"):
            first.result()


def test_an_outside_scheduler_stops_a_trial_by_its_reports(pool, tmp_path):
    def train(loss):
        rt.report(loss, step=7)
        return gated(tmp_path / "no") if loss > 1 else loss

    trials = [pool.submit(train, {"loss": loss}, gpus=1) for loss in (0.5, 9.0)]
    ended = {}
    for event in pool.events(until_idle=True):
        if event.kind == "report" and event.report.value > 1:
            assert trials[event.trial].intermediate == (rt.Report(7, 9.0),)
            trials[event.trial].cancel()
        elif event.kind == "ended":
            ended[event.trial] = event.result.state, event.result.value
    assert ended == {0: ("succeeded", 0.5), 1: ("cancelled", 9.0)}


def test_a_blocked_user_is_told_why(hosts, capsys):
    gpus = SimulatedGpus(Path(hosts[0].work_dir).parent / "gpus", 2)
    gpus.add_process(0, 4_000_000, "someone-else")
    try:
        with rt.Pool(attrs.evolve(hosts[0], gpu_indices=[0])) as pool:
            [machine] = until(lambda: [m for m in pool.gpus() if m["gpus"][0]["processes"]])
            assert [gpu["usable"] for gpu in machine["gpus"]] == [False, False]
            assert "4000000" in machine["gpus"][0]["reason"]
            trial = pool.submit("true", gpus=1)
            next(event for event in pool.events() if event.kind == "waiting")
            gpus.remove_process(4_000_000)
            trial.result()
    finally:
        gpus.remove_process(4_000_000)
    assert "remotetrial: Trials wait: " in capsys.readouterr().err


def test_gpus_and_slots(pool, hosts):
    assert (pool.slots(gpus=1), pool.slots(gpus=2), pool.slots(gpus=3)) == (4, 2, 0)
    assert pool.slots(gpu_memory="10GB") == 8
    listed = pool.gpus()
    assert [(each["machine"], each["error"]) for each in listed] == [(m.name, None) for m in hosts]
    assert [(gpu["index"], gpu["usable"]) for gpu in listed[0]["gpus"]] == [(0, True), (1, True)]


def test_what_no_machine_can_hold_is_refused(pool):
    with pytest.raises(rt.TrialError, match="3 GPUs"):
        pool.submit("true", gpus=3).result()
    with pytest.raises(rt.ConfigError, match="3 GPUs"):
        pool.search("true", gpus=3).wait()
    assert pool.submit("true", gpus=2).result().gpus == (0, 1)


def test_wrong_calls_are_refused_at_once(pool):
    def train(lr): ...

    for message, call in {
        "did you mean `gpus`": lambda: pool.submit("true", gpu=1),
        "lr": lambda: pool.submit("echo {{lr}}", {"rate": 1}),
        "a mapping from names": lambda: pool.submit("true", [1]),
        "`x` cannot be given to a command": lambda: pool.submit("true", {"x": object()}),
        "not 5": lambda: pool.submit(5),
        r"train\(rate=...\)": lambda: pool.submit(train, {"rate": 1}),
        r"train\(lr=..., x=...\)": lambda: pool.search(train, {"lr": [1], "x": [2]}),
        "needs a `goal`": lambda: pool.search(train, {"lr": {"uniform": [0, 1]}}, trials=2),
        "cannot be sent": lambda: pool.submit(train, {"lr": threading.Lock()}),
        "UNSET_HERE": lambda: pool.submit("true", env={"A": "${UNSET_HERE}"}),
        "concurrency": lambda: rt.Pool(concurrency=0),
        "already holds a run|already running": lambda: rt.Pool(dir=pool.dir),
    }.items():
        with pytest.raises(rt.Error, match=message):
            call()
    assert pool.submit("true", gpus=0).result().number == 0


def test_a_setting_with_no_effect_is_named(pool, capsys):
    pool.submit("true", gpus=0, gpu_memory="1GB").result()
    assert "`gpu_memory` has no effect" in capsys.readouterr().err


def children():
    found = set()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            found.update(Path(f"/proc/self/task/{thread}/children").read_text().split())
    return found


@pytest.mark.parametrize("where", ["local", "ssh"])
def test_closing_leaves_nothing(hosts, tmp_path, where):
    before = set(threading.enumerate()), children(), len(os.listdir("/proc/self/fd"))
    with rt.Pool(hosts if where == "ssh" else None) as pool:
        assert pool.executor(gpus=0).submit(abs, -1).result() == 1
        trial = pool.submit(gated, {"gate": str(tmp_path / "no")}, gpus=0)
        pid = until(lambda: pid_in(trial.logs()))
    until(lambda: set(threading.enumerate()) <= before[0], timeout=2)
    assert children() <= before[1] and len(os.listdir("/proc/self/fd")) <= before[2]
    assert (trial.state, is_alive(pid)) == ("cancelled", False)
    pool.close()
    trial.cancel()
    assert [event.kind for event in pool.events()][-1] == "ended"
    for call in (lambda: pool.submit("true"), pool.gpus):
        with pytest.raises(rt.RunError, match="stopped"):
            call()


def test_a_stop_from_another_terminal_ends_the_wait(pool, tmp_path):
    search = pool.search(gated, {"gate": [str(tmp_path / "no")]}, gpus=1)
    until(lambda: [each for each in search.trials if each.state == "running"])
    inbox.ask(RunFolder(pool.dir), {"op": "stop"})
    with pytest.raises(rt.RunError, match="resume"):
        search.wait()


def test_it_works_inside_a_running_loop_and_from_threads(pool):
    async def main():
        def one(x):
            return pool.submit(lambda x: x + 1, {"x": x}, gpus=1).result().value

        return one(0), await asyncio.gather(*(asyncio.to_thread(one, x) for x in range(1, 6)))

    assert asyncio.run(main()) == (1, [2, 3, 4, 5, 6])


def test_html_is_escaped(pool):
    evil = "<script>alert(1)</script>"
    trial = pool.submit("echo {{x}} >&2; exit 1", {"x": evil}, gpus=0)
    search = pool.search(lambda x: 1, {"x": [evil]}, goal="maximize", gpus=0).wait()
    until(trial.done)
    for shown in (trial, search):
        assert "&lt;script&gt;" in shown._repr_html_() and "<script" not in shown._repr_html_()
    assert "1 succeeded, 1 failed" in pool._repr_html_()
    pool.close()
    assert "closed" in pool._repr_html_() and "finished, 1 succeeded, best 1" in repr(search)
