"""Whole runs from the Windows command, on a real sshd."""

import json
import shutil

import pytest

from tests.support.relay import Relay
from tests.support.slurm import cluster
from tests.support.sshd import sshd
from tests.support.waiting import until

pytestmark = [pytest.mark.windows, pytest.mark.timeout(600)]

SWEEP = {"space": {"x": [1, 2, 3, 4]}, "metric_pattern": "value={{value}}", "goal": "maximize"}
GATED = "python3 clocked.py gate; echo value={{x}}"


@pytest.fixture(scope="module")
def server():
    with sshd(gpus=2) as server:
        yield server


def values(laptop):
    return [(row["state"], row["value"]) for row in laptop.export()]


def test_a_cut_link_a_kill_and_a_resume_lose_no_trial(laptop, server):
    with Relay(server.port) as relay:
        laptop.config(GATED, machines=[relay.before(server.machine())], **SWEEP)
        run = laptop.start()
        until(lambda: len(laptop.clock("start")) == 2)
        assert "is already running" in laptop.call("resume", expect=1).said
        relay.cut()
        laptop.open_gate(0)
        until(lambda: len(laptop.clock("start")) == 3)
        assert relay.connections > 1, run.said()
        laptop.kill()
        assert laptop.status()["state"] == "interrupted"
        laptop.open_gate()
        laptop.call("resume")
    assert values(laptop) == [("succeeded", x) for x in (1, 2, 3, 4)]
    assert len(laptop.clock("start")) == 4
    assert (laptop.run_dir / "trials/3/stdout.log").read_bytes() == b"value=4\n"


def test_a_detached_run_outlives_its_command_and_obeys_set_and_stop(laptop, server):
    hook = ["echo first> first.txt", "echo second> second.txt"]
    laptop.config(GATED, machines=[server.machine()], concurrency=1, on_end=hook, **SWEEP)
    assert "carries on in the background" in laptop.run("--detach").said
    run = json.loads(laptop.call("status", "--json").stdout)
    assert run["state"] == "running"
    laptop.call("set", run["id"][:5], "concurrency=2")
    until(lambda: len(laptop.clock("start")) == 2)
    assert "has stopped" in laptop.call("stop", run["id"]).said
    assert laptop.clock("end") == []
    captured = "[sys.executable, '-m', 'remotetrial', 'resume', '--detach'], capture_output=True"
    laptop.python(f"import subprocess, sys; subprocess.run({captured}, check=True)")
    assert laptop.status()["state"] == "running"  # so it has let go of its caller's pipes
    laptop.open_gate()
    laptop.call("wait")
    assert [value for _, value in values(laptop)] == [1, 2, 3, 4]
    assert (laptop.run_dir / "trials/0/stdout.attempt1.log").exists()
    assert (laptop.code / "second.txt").read_text() == "second\n"
    assert "4 succeeded" in (laptop.run_dir / "dispatcher.log").read_text()
    until(lambda: not laptop.programs())
    laptop.call("rm", run["id"], "--yes")
    assert not laptop.run_dir.exists()
    assert list(laptop.profile.glob(".remotetrial/runs/*")) == []


def test_a_detached_run_that_cannot_start_says_so(laptop, server):
    laptop.config(machines=[server.machine(user="no-such-user")])
    assert "the login was refused" in laptop.run("--detach", expect=1).said


def test_jobs_run_here_and_in_a_queue(laptop, server):
    laptop.config(machines=[server.machine()])
    keys = json.loads((laptop.code / "config.yml").read_text())
    (laptop.profile / ".remotetrial").mkdir()
    defaults = {"machines": keys["machines"], "env": keys["env"]}
    (laptop.profile / ".remotetrial/defaults.yml").write_text(json.dumps(defaults))
    laptop.write("src/job.py", "print('żółć\\r\\nend'); open('out.txt', 'w').write('x'); exit(7)")
    assert laptop.call("exec", "--", "python3", r".\src\job.py", expect=7).stdout == "żółć\r\nend\n"
    queued = "exec", "--detach", "--", "echo early; python3 clocked.py gate; echo late >late.txt"
    first, second = (laptop.call(*queued).stdout.strip() for _ in range(2))
    until(lambda: "early" in laptop.call("logs", first, "0").stdout)
    laptop.call("stop", second)
    watching = laptop.start("watch", first)
    until(lambda: "early" in watching.said())
    laptop.open_gate()
    assert watching.wait(60) == 0, watching.said()
    laptop.call("fetch", first, "-o", r"got\here")
    assert (laptop.code / "got/here/late.txt").read_text() == "late\n"
    log = laptop.profile / f".remotetrial/runs/{first}/trials/0/stdout.log"
    assert log.read_text() == "early\n"
    until(lambda: not laptop.programs())
    assert list(laptop.profile.glob(".remotetrial/queues/*/journal.sqlite")) == []


def test_a_sweep_runs_on_slurm(laptop):
    with cluster() as slurm, sshd(env=slurm.env) as login:
        machine = login.machine(slurm={"gpus_per_job": 2, "time": "10"})
        laptop.config("echo value={{x}} job=$SLURM_JOB_ID", machines=[machine], **SWEEP)
        laptop.run()
        until(lambda: not slurm.queue())
    assert values(laptop) == [("succeeded", x) for x in (1, 2, 3, 4)]
    assert (laptop.run_dir / "trials/0/stdout.log").read_text().split("job=")[1].strip().isdigit()


def test_scripts_and_paths_cross_as_they_were_typed(laptop, server):
    laptop.config(machines=[server.machine(key_file=r"keys\pinned")])
    keys = json.loads((laptop.code / "config.yml").read_text())
    laptop.write("lab/machines.json", json.dumps(keys["machines"]))
    (laptop.code / "lab/keys").mkdir()
    for path in server.folder.glob("pinned*"):
        shutil.copy(path, laptop.code / "lab/keys")
    script = '#!/bin/sh\nmkdir "$1/ck"; stat -c %a . bin/train data.txt >"$1/ck/modes"\n'
    laptop.write("my src/bin/train", script + 'echo \'{"a": 1, "b": 2}\' >"$1/ck/m.json"')
    laptop.write("my src/data.txt", "")
    text = r"""
        code: .\my src
        command: .\bin\train {{output_dir}}
        machines: lab\machines.json
        artifacts: ck\*
        metric_file: ck\m.json
        metric: a
    """
    laptop.write("config.yml", "").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    laptop.run()
    assert (laptop.run_dir / "trials/0/artifacts/ck/modes").read_text().split()[1:] == [
        "755",
        "644",
    ]
    assert values(laptop) == [("succeeded", 1)]
    shutil.rmtree(server.folder / f"work/runs/{laptop.status()['id']}")
    laptop.call("resume", "--set", "metric=b")  # from the artifacts
    assert values(laptop) == [("succeeded", 2)]


def test_names_that_windows_cannot_hold_are_kept_and_stay_inside(laptop, server):
    names = ["a.pt", "A.pt", "12:30.pt", "aux.txt", "NUL", "end.", "end", "why?", r"..\..\..\up"]
    names += ["C:drive", "Dir/x", "dir/x", "tab\t", "żółć"]
    source = f"""
        import os, pathlib
        for name in {names!r}:
            path = pathlib.Path(os.environ["REMOTETRIAL_OUTPUT_DIR"], name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(name.encode())
        os.kill(os.getpid(), 7)
    """
    laptop.write("odd.py", source)
    laptop.config("python3 odd.py", machines=[server.machine()], artifacts="*")
    said = laptop.run(expect=None).said
    assert "is kept as" in said and "SIGBUS" in said
    for _ in range(2):
        laptop.call("fetch", "0", "-o", "got")
    kept = []
    for folder in (laptop.run_dir / "trials/0/artifacts", laptop.code / "got"):
        files = {p.relative_to(folder): p.read_text() for p in folder.rglob("*") if p.is_file()}
        assert sorted(files.values()) == sorted(names)
        kept.append(files)
    assert kept[0] == kept[1]


@pytest.mark.parametrize("first", ["windows", "linux"])
def test_a_runs_folder_is_resumed_on_the_other_system(laptop, server, first):
    calls = (laptop.call, laptop.on_linux)[:: 1 if first == "windows" else -1]
    laptop.write("sub/run.sh", "#!/bin/sh\necho value=$1\n").chmod(0o755)
    laptop.config("sub/run.sh {{x}}", machines=[server.machine()], trials=2, **SWEEP)
    calls[0]("run", "config.yml", "--dir", laptop.run_dir)
    moved = laptop.run_dir.rename(laptop.run_dir.with_name("moved"))
    assert calls[1]("logs", moved, "1").stdout == (moved / "trials/1/stdout.log").read_text()
    key = f"machines.0.key_file={server.folder}/pinned"
    calls[1]("resume", moved, "--set", "trials=4", "--set", key)
    assert (
        len(
            {
                call("export", moved, "--format", "csv").stdout.replace("\r\n", "\n")
                for call in calls
            }
        )
        == 1
    )
    rows = json.loads(calls[0]("export", moved, "--format", "json").stdout)
    assert sorted(row["value"] for row in rows) == [1, 2, 3, 4]


def test_doctor_and_gpus_look_at_a_machine(laptop, server):
    laptop.write("sub/train.py", "")
    laptop.config(r"python3 sub\train.py", machines=[server.machine()])
    assert "All is well" in laptop.call("doctor", "config.yml").said
    assert len(json.loads(laptop.call("gpus", "config.yml", "--json").stdout)[0]["gpus"]) == 2


@pytest.mark.parametrize(
    "words", [("run", "config.yml"), ("run", "config.yml", "--simulate"), ("exec", "--", "true")]
)
def test_trials_on_windows_itself_are_refused(laptop, words):
    laptop.config()
    assert "inside WSL" in laptop.call(*words, expect=125 if "exec" in words else 2).said
    assert list(laptop.profile.glob(".remotetrial/runs/*")) == []
