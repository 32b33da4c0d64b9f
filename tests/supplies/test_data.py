"""`data` on real sshd, and code that runs on this computer share."""

import glob
import os
import re
import shutil

import pytest

import remotetrial as rt
from remotetrial.runner import files
from remotetrial.runner.environment import kept
from remotetrial.runner.layout import Layout
from tests.faults.lab import SmallDisk, ends, ran_apart, started
from tests.support.sshd import sshd
from tests.support.users import real_user
from tests.support.waiting import until

MB = 1 << 20


def used(*folders):
    """Bytes in files of a megabyte or more. Hard links count once."""
    found = (path.lstat() for folder in folders for path in folder.rglob("*"))
    return sum({each.st_ino: each.st_size for each in found if each.st_size >= MB}.values())


def test_it_is_sent_once_and_stored_nowhere_here(project, box):
    project.write(".gitignore", "data/")
    project.write("data/a/label", "cat\n")
    (project.code / "data/empty").mkdir()
    (project.code / "data/big").write_bytes(os.urandom(3 * MB))
    (project.home / "w.bin").write_text("weights\n")
    data = {"data": "data", "deep/w.pt": "~/w.bin"}
    command = "cat data/a/label deep/w.pt; ls -d data/empty"
    project.config(command, machines=[(one := box()).machine], data=data)
    for label in ("cat", "dog", "cat"):
        project.write("data/a/label", f"{label}\n")
        assert "Not copied" not in project.call("run", "config.yml").said
        assert project.call("logs", "0").stdout.split() == [label, "weights", "data/empty"]
    assert (used(one.work_dir), used(project.home)) == (3 * MB, 0)
    assert re.search(r"freed [34](\.\d)? MiB", project.call("gc").said)
    assert used(one.work_dir) == 0


def test_a_live_run_keeps_its_version_and_resume_tells_of_a_change(project, box):
    project.write("data/x", "old\n")
    command = "python clocked.py gate; cat data/x"
    project.config(command, machines=[box().machine], data=["data"], gpus=0)
    run = project.start()
    started(project, 1)
    project.write("data/x", "new\n")
    project.call("run", "config.yml", "--set", "command=grep new data/x")
    project.call("gc", "--yes")
    project.open_gate()
    ends(run)
    assert project.log(0) == "old\n"
    said = project.call("rerun", project.run_dir, "0").said
    assert "has changed" in said and "new" in said


def test_what_a_trial_or_a_cleaner_did_to_it_is_mended(project, box):
    project.write("data/x", "one\n")
    project.write("data/y", "two\n")
    command = "cat data/x data/y; chmod +w data/x; echo ONE >data/x; rm data/y"
    project.config(command, machines=[box().machine], data=["data"])
    for _ in range(2):
        project.call("run", "config.yml")
        assert project.call("logs", "0").stdout.split() == ["one", "two"]


def test_local_copies_nothing_and_a_link_counts_as_its_target(project, box, tmp_path):
    (source := tmp_path / "elsewhere").mkdir()
    (source / "big").write_bytes(bytes(MB))
    (project.code / "data").symlink_to(source)
    project.config("wc -c <data/big", data=["data"], gpus=0)
    project.run()
    assert (project.log(0), used(project.home, project.run_dir)) == (f"{MB}\n", 0)
    project.config("wc -c <data/big", data=["data"], machines=[box().machine])
    assert "leads nowhere" not in project.call("run", "config.yml").said


def test_a_file_goes_on_where_each_cut_left_it(project, box):
    (project.code / "big").write_bytes(content := os.urandom(24 * MB))
    project.config(
        "cp big {{output_dir}}",
        machines=[(one := box(delay=0.02)).machine],
        data=["big"],
        artifacts=["big"],
    )
    run = project.start()
    cut_midway(one, one.work_dir, "kept/files/*.*")
    cut_midway(one, project.run_dir, "trials/0/.fetching-0/*")
    ends(run)
    assert (project.run_dir / "trials/0/artifacts/big").read_bytes() == content


def cut_midway(box, folder, drafts):
    def largest():
        return max(map(size_of, glob.glob(f"{folder}/{drafts}")), default=0)

    until(lambda: largest() > 2 * MB)
    box.relay.cut()
    before = largest()
    while now := largest():
        assert now >= before


def size_of(path):
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def test_too_little_room_is_found_before_sending(request, project, box, tmp_path):
    if ran_apart(request, required=True):
        return
    disk = SmallDisk(tmp_path / "small").mount()
    (project.code / "big").write_bytes(bytes(50 * MB))
    project.config(machines=[box(work_dir=str(disk)).machine], data=["big"])
    assert "50 MB must be sent" in project.run(expect=1).said
    assert used(disk) == 0


def test_a_pool_sees_data_that_was_edited_between_submits(project, box, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.chdir(project.code)
    project.write("x", "")
    with rt.Pool([box().machine], data=["x"]) as pool:
        for text in ("one", "another"):
            project.write("x", text)
            assert pool.submit(f"grep {text} x").result().state == "succeeded"


def test_runs_share_equal_code_and_each_stands_alone(project, tmp_path):
    (project.code / "big").write_bytes(os.urandom(2 * MB))
    project.config("wc -c <big", gpus=0)
    project.call("run", "config.yml")
    project.run()
    assert used(project.home / ".remotetrial", project.run_dir) == 2 * MB
    shutil.copytree(project.run_dir, copy := tmp_path / "copy")
    for folder in (project.run_dir, project.home / ".remotetrial", project.home / ".cache"):
        shutil.rmtree(folder)
    (project.code / "big").unlink()
    assert str(2 * MB) in project.call("rerun", copy, "0").said


def test_stop_does_not_wait_for_a_download_and_resume_finishes_it(project, box):
    one = box(delay=0.5)
    project.config("truncate -s 200M {{output_dir}}/big", machines=[one.machine], artifacts=["big"])
    run = project.start()
    until(lambda: any(map(size_of, project.run_dir.glob("trials/0/.fetching-0/*"))))
    said = project.call("stop", project.run_dir).said
    run.wait(60)
    assert "artifacts" in run.said() and "still be running" not in said + run.said()
    one.relay.delay = 0
    project.call("resume", project.run_dir)
    assert (project.run_dir / "trials/0/artifacts/big").stat().st_size == 200 * MB


@pytest.mark.parametrize("is_local", [True, False])
def test_a_path_below_a_link_in_the_code(project, box, tmp_path, is_local):
    (outside := tmp_path / "mnt/cats").mkdir(parents=True)
    (project.code / "sets").symlink_to(outside.parent)
    machines = ["local"] if is_local else [box().machine]
    for text in ("old", "new"):
        (outside / "x").write_text(text)
        project.config(f"grep {text} sets/cats/x", data=["sets/cats"], machines=machines, gpus=0)
        project.call("run", "config.yml")


def test_a_trial_cannot_leave_files_in_it(project):
    project.write("data/x", "")
    with real_user() as user, sshd(user=user) as server:
        project.config("! touch data/cache", data=["data"], machines=[server.machine()])
        project.run()
        project.call("gc")
        assert not [*(server.folder / "work").glob("kept/*/*")]


def test_gc_puts_back_what_a_run_takes_meanwhile(tmp_path, monkeypatch):
    old, new = (Layout(str(tmp_path), run, "") for run in ("old", "new"))
    os.mkdir(tree := kept.use(old, "data", "a" * 64))
    rename = os.rename
    monkeypatch.setattr(
        os, "rename", lambda *ends: (kept.use(new, "data", "a" * 64), rename(*ends))
    )
    files.collect(old, ["old"], [], kept=True)
    assert os.path.isdir(tree)
