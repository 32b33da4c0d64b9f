"""Code on its way out, outputs on their way back, and full disks on both sides."""

import hashlib
import os

from tests.faults.lab import results
from tests.support.waiting import until

ODD_NAMES = ["a b", "new\nline", "-rf", "é$(x)'\"*", os.fsdecode(b"latin\xe9"), "n" * 255]


def test_a_retry_finds_its_output_folder_and_each_log_is_kept(project, box):
    project.config(
        "echo try $REMOTETRIAL_ATTEMPT; cd {{output_dir}}; echo . >> n; [ $(wc -l < n) = 3 ]",
        machines=[box().machine],
        retries=2,
    )
    project.run()
    assert [(row.state, row.attempts) for row in results(project)] == [("succeeded", 3)]
    logs = [project.log(0, name) for name in ("stdout.attempt1", "stdout.attempt2", "stdout")]
    assert logs == ["try 1\n", "try 2\n", "try 3\n"]


def test_modes_links_and_odd_names_survive_both_ways(project, box):
    for name in ODD_NAMES:
        (project.code / "odd").mkdir(exist_ok=True)
        (project.code / "odd" / name).write_bytes(os.fsencode(name))
    project.write("go", '#!/bin/sh\ncp -p go odd/* "$1"').chmod(0o750)
    (project.code / "empty").mkdir()
    links = {"relative": "odd/a b", "dangling": "nowhere", "up": ".."}
    for name, target in {**links, "absolute": project.code / "go"}.items():
        (project.code / name).symlink_to(target)
    one = box()
    project.config("./absolute {{output_dir}}", machines=[one.machine], artifacts=["*"])
    project.run()
    (copy,) = (path for path in one.work_dir.glob("runs/*/code/*") if path.is_dir())
    assert {name: os.readlink(copy / name) for name in links} == links
    assert os.readlink(copy / "absolute") == "go"
    assert (copy / "empty").is_dir()
    back = project.run_dir / "trials/0/artifacts"
    assert (copy / "go").stat().st_mode & 0o777 == (back / "go").stat().st_mode & 0o777 == 0o750
    assert sorted(os.listdir(back)) == sorted([*ODD_NAMES, "go"])
    assert all((back / name).read_bytes() == os.fsencode(name) for name in ODD_NAMES)


def test_only_changed_files_are_sent_again(project, box):
    one = box()
    project.write("large", "x" * 1_000_000)
    project.config("cat small", machines=[one.machine])

    def sent_by_a_run(text):
        project.write("small", text)
        before = {(path, path.stat().st_ino) for path in one.work_dir.glob("objects/*")}
        project.call("run", "config.yml")
        assert project.call("logs", 0).stdout == text
        return [p for p in one.work_dir.glob("objects/*") if (p, p.stat().st_ino) not in before]

    assert sum(path.stat().st_size for path in sent_by_a_run("one")) > 1_000_000
    assert sent_by_a_run("one") == []
    changed = sent_by_a_run("two")
    assert len(changed) == 2  # the file, and the list of files
    assert b"two" in [path.read_bytes() for path in changed]


def test_an_artifact_arrives_whole_through_a_cut_and_a_death(project, box):
    one = box(delay=0.05)
    project.config(
        "cd {{output_dir}}; head -c 24000000 /dev/urandom > model; sha256sum < model; touch other",
        machines=[one.machine],
        artifacts=["model"],
    )
    back = project.run_dir / "trials/0/artifacts"
    run = project.start()
    (draft,) = until(lambda: list(back.parent.glob(".fetching-0/*")))
    one.relay.cut()
    before = draft.stat().st_size
    until(lambda: draft.stat().st_size > before + (1 << 20))
    run.kill()
    run.wait()
    assert not (back / "model").exists()
    one.relay.delay = 0
    project.call("resume", project.run_dir)
    assert os.listdir(back) == ["model"]
    assert hashlib.sha256((back / "model").read_bytes()).hexdigest() in project.log(0)
    assert results(project)[0].attempts == 1


def test_an_artifact_that_cannot_be_written_harms_no_other(project):
    """The first attempt leaves a file where the second has a folder."""
    project.config(
        "cd {{output_dir}}; if rm a; then mkdir a z; touch a/b z/c; else touch a; false; fi",
        gpus=0,
        retries=1,
        artifacts=["*"],
    )
    assert "'a/b'" in project.run().said
    assert (project.run_dir / "trials/0/artifacts/z/c").exists()
