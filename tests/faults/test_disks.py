"""Disks that are full, cleaned, removed or hung, and files that are damaged."""

import errno
import os
import shutil
import signal
import stat

import pytest

import remotetrial as rt
from remotetrial.runner.keeper.output import Output
from tests.faults.lab import (
    ends,
    grid,
    hook,
    mounted_again,
    ran_apart,
    remove,
    results,
    says,
    started,
    states,
)
from tests.support.waiting import until

GATED = "python clocked.py gate; echo v={{x}}"
VALUE = {"metric_pattern": "v={{v}}"}


def values(project):
    return sorted(row.value for row in results(project))


def test_a_full_disk_here_stops_the_dispatcher_and_loses_nothing(request, project, box, small_disk):
    if ran_apart(request, required=True):
        return
    project.run_dir = small_disk.mount() / "run"
    command = "python clocked.py gate; seq 9999; echo v={{x}}"
    project.config(command, machines=[box(gpus=2).machine], space=grid(4), metric_pattern="v=(.)")
    run = project.start()
    until(lambda: states(project) == ["running"] * 2)
    small_disk.fill()
    project.open_gate()
    assert "Make room, then `remotetrial resume" in ends(run, 1)
    assert len(project.export()) >= 2
    assert project.status()["state"] == "interrupted"
    assert "Make room" in project.call("resume", project.run_dir, expect=1).said
    small_disk.free()
    project.call("resume", project.run_dir)
    assert len(project.clock("start")) == 4
    for row in results(project):
        assert row.value == row.parameters["x"]
        assert project.log(row.number).split() == [*map(str, range(1, 10000)), f"v={row.value}"]


def test_a_full_disk_there_keeps_the_value_and_starts_no_more(request, project, box, small_disk):
    if ran_apart(request, required=True):
        return
    one = box(work_dir=str(small_disk.mount()))
    command = "python clocked.py gate; seq 9999; echo v={{x}}"
    project.config(command, machines=[one.machine], space={"x": [5, 6]}, metric_pattern="v=(.)")
    run = project.start()
    started(project, 1)
    small_disk.fill()
    project.open_gate()
    says(run, "log could not be stored: No space left on device")
    says(run, "Make room (`remotetrial gc` may help), or set `work_dir`")
    assert states(project) == ["succeeded", "waiting"]
    small_disk.free()
    ends(run)
    assert sorted((row.value, row.attempts) for row in results(project)) == [(5, 1), (6, 1)]


def test_a_full_disk_there_keeps_a_functions_value_and_reports(request, project, box, small_disk):
    if ran_apart(request, required=True):
        return
    one, gate = box(gpus=0, work_dir=str(small_disk.mount())), project.board / "open"

    def train():
        import time

        rt.report(0.1)
        while not gate.exists():
            time.sleep(0.02)
        rt.report(note="x" * 9000, loss=0.2)
        return {"loss": 0.3, "weights": bytes(100_000)}

    with rt.Pool([one.machine], dir=project.run_dir) as pool:
        trial = pool.submit(train, gpus=0)
        until(lambda: trial.intermediate)
        small_disk.fill()
        gate.touch()
        result = trial.result(60)
    assert (result.value, result.attempts) == ({"loss": 0.3, "weights": bytes(100_000)}, 1)
    assert [each.value for each in result.intermediate] == [0.1, 0.2]


def test_a_trial_that_a_full_disk_fails_runs_again(request, project, box, small_disk):
    if ran_apart(request, required=True):
        return
    one = box(work_dir=str(small_disk.mount()))
    command = "python clocked.py gate; seq 9999 > {{output_dir}}/model && echo v={{x}}"
    project.config(command, machines=[one.machine], space={"x": [5]}, **VALUE)
    run = project.start()
    started(project, 1)
    small_disk.fill()
    project.open_gate()
    says(run, "Trial 0 runs again: the disk of `work_dir` was full")
    small_disk.free()
    ends(run)
    assert values(project) == [5]


def test_a_machine_that_is_full_at_the_start_is_tried_again(request, project, box, small_disk):
    if ran_apart(request, required=True):
        return
    one = box(work_dir=str(small_disk.mount()))
    small_disk.fill()
    project.config("echo v={{x}}", machines=[one.machine], space=grid(2), **VALUE)
    run = project.start()
    says(run, "No space left on device")
    small_disk.free()
    ends(run)
    assert values(project) == [0, 1]


def test_a_write_that_is_refused_only_as_its_file_closes_is_kept(tmp_path, monkeypatch):
    """So NFS does with a quota. This stands in for it."""

    class Late:
        def __init__(self, fd, _):
            self.fd, self.seek, self.write = fd, lambda _: None, len

        def __enter__(self):
            return self

        def __exit__(self, *_):
            refuse(self.fd)

    def refuse(fd, close=os.close):
        close(fd)
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    (tmp_path / "0.1.metrics").write_text("0.5\n")
    output = Output(str(tmp_path / "0.1"), str(tmp_path / "spare"), [], None)
    with monkeypatch.context() as patch:
        patch.setattr("remotetrial.runner.keeper.output.open", Late, raising=False)
        output.close_logs()
    assert b'"value": 0.5' in output.unwritten and "reports" not in output.sizes
    output = Output(str(tmp_path / "1.1"), str(tmp_path / "spare"), [], None)
    output.log("stdout", b"a line")
    with monkeypatch.context() as patch:
        patch.setattr(os, "close", refuse)
        output.close(durable=True, was_cut_short=False)
    assert output.write_error == "Disk quota exceeded"


def test_a_cleaned_tmp_costs_no_trial_and_runs_none_twice(project, box):
    one = box(gpus=2)
    project.config(GATED, machines=[one.machine], space=grid(12), **VALUE)
    run = project.start()
    started(project, 2)
    one.clean_tmp()
    os.kill(one.runner(), signal.SIGKILL)  # its successor waits for the keepers' new sockets
    says(run, "is back")
    one.clean_tmp()
    project.open_gate()
    ends(run)
    assert values(project) == list(range(12)) and len(project.clock("start")) == 12


@pytest.mark.parametrize("keys", [{}, {"setup": "mkdir once", "preload": ["colorsys"]}])
def test_a_removed_work_dir_is_made_again_and_private(project, box, keys):
    one = box(gpus=2)
    command = "python clocked.py gate && touch {{output_dir}}/model && echo v={{x}}"
    project.config(command, machines=[one.machine], space=grid(8), **VALUE, **keys)
    run = project.start()
    started(project, 2)
    remove(one.work_dir)
    says(run, "runs again: its `work_dir` was removed")
    project.open_gate()
    ends(run)
    assert values(project) == list(range(8))
    for folder in (one.work_dir, *one.work_dir.glob("runs/*")):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_function_is_sent_again_to_a_machine_that_lacks_it(project, box):
    one = box(gpus=0)
    with rt.Pool([one.machine], dir=project.run_dir) as pool:
        for damage in (lambda: None, lambda: remove(one.work_dir / "objects")):
            damage()
            assert pool.submit(lambda x: 2 * x, {"x": 4}, gpus=0).result(60).value == 8


def test_a_folder_that_others_can_read_gets_only_private_files(project):
    project.run_dir.mkdir(0o755)
    project.config("echo secret", gpus=0)
    project.run("--detach")
    until(lambda: project.status()["state"] == "finished")
    assert [each.name for each in project.run_dir.iterdir() if each.stat().st_mode & 0o077] == []


def test_a_hung_disk_takes_its_machine_out_and_is_named(request, project, box, tmp_path):
    if ran_apart(request, required=True):
        return
    (real := tmp_path / "real").mkdir()
    with mounted_again(real, tmp_path / "mount") as disk:
        hung, sound = box(work_dir=str(tmp_path / "mount")), box()
        machines = [hung.machine, sound.machine]
        project.config(GATED, machines=machines, space=grid(2), lost_after=3, **VALUE)
        run = project.start()
        started(project, 2)
        disk.send_signal(signal.SIGSTOP)
        until(lambda: "disk of" in str(project.status()["machines"]))
        project.open_gate()
        ends(run)
        disk.send_signal(signal.SIGCONT)
    assert values(project) == [0, 1]
    assert {row.machine for row in results(project)} == {sound.name}


@pytest.mark.parametrize("interruption", ["stop", "reboot"])
def test_setup_always_gets_a_fresh_copy(project, box, interruption):
    one = box()
    setup = "ln -s /etc/passwd data; mkdir made"
    project.config(GATED, machines=[one.machine], setup=setup, space=grid(1), **VALUE)
    run = project.start()
    started(project, 1)
    if interruption == "stop":
        project.call("stop", project.run_dir)
        run = project.start("resume", project.run_dir)
    else:
        one.crash()
        one.plug()
    started(project, 2)
    project.open_gate()
    ends(run)
    assert values(project) == [0]
    assert len(list(one.work_dir.glob("runs/*/code/*/made"))) == 1  # the used one is removed


def test_a_slow_setup_shows_its_output(project):
    hook(project, "from remotetrial.supplies import errand; errand.SLOW = 0.5")
    setup = f"echo Proceed y/n; until [ -e {project.board}/open ]; do sleep 0.05; done"
    project.config(setup=setup, gpus=0)
    run = project.start()
    says(run, "Its output ends:\n  Proceed y/n")
    project.open_gate()
    ends(run)


def test_a_fork_that_fails_while_a_machine_gets_ready_is_tried_again(project):
    """The runner's first keeper is that of `setup`."""
    hook(
        project,
        """
        import marshal, zlib
        from remotetrial.remote import bundle
        modules = marshal.loads(bundle.modules())
        source = zlib.decompress(modules["runner.keeper.pool"][1]) + b'''
        def fail_once(self, sock, fork=Keepers._fork):
            Keepers._fork = fork
            raise BlockingIOError(11, "Resource temporarily unavailable")
        Keepers._fork = fail_once
        '''
        modules["runner.keeper.pool"] = False, zlib.compress(source)
        bundle.modules = lambda: marshal.dumps(modules, 2)
        """,
    )
    project.config(setup="true", gpus=0)
    assert "Resource temporarily unavailable" in project.run().said
    assert states(project) == ["succeeded"]


def largest(folder):
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


@pytest.fixture
def counted(project, box):
    """A run that has counted the lines of its data once, on a machine that is then replaced."""
    project.write("data", "row\n" * 100_000)
    command = "echo v=$(wc -l < data) {{x}}"
    first = box(gpus=0)
    project.config(
        command, machines=[first.machine], space=grid(2), search="grid", trials=1, **VALUE
    )
    project.run()
    return first


@pytest.mark.parametrize("damage", ["truncated", "gone"])
def test_damaged_objects_here_are_restored_from_their_source(project, counted, damage):
    if damage == "gone":
        shutil.rmtree(project.run_dir / "objects")
    else:
        os.truncate(largest(project.run_dir / "objects"), 40_000)
    remove(counted.work_dir)
    project.call("resume", project.run_dir, "--set", "trials=2")
    assert values(project) == [100_000] * 2


def test_damaged_objects_with_no_source_are_refused_with_advice_that_works(project, counted):
    os.truncate(largest(project.run_dir / "objects"), 40_000)
    remove(counted.work_dir)
    project.write("data", "row\n" * 7)
    said = project.call("resume", project.run_dir, "--set", "trials=2", expect=1).said
    assert "damaged or gone" in said and "`resume --retry-failed` takes today's" in said
    project.call("resume", project.run_dir, "--retry-failed")
    assert values(project) == [7, 100_000]


def test_a_spoilt_store_on_a_machine_is_mended(project, counted):
    with largest(counted.work_dir / "objects").open("r+b") as file:
        file.write(b"spoilt" * 1000)
    next(counted.work_dir.glob("libraries/*/remotetrial/__init__.py")).write_text("raise Oops")
    project.run_dir = project.run_dir.with_name("second")
    project.run("--set", "command=python3 -c 'import remotetrial' && echo v=$(wc -l < data) {{x}}")
    assert values(project) == [100_000]
