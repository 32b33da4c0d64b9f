"""Real `torch.distributed`, with gloo on the CPU."""

import importlib.util
import json
import shutil
from datetime import datetime

from tests.distributed.networks import two_networks
from tests.support.needs import ROOT, need
from tests.support.sweeps import as_keys

need("torch", importlib.util.find_spec("torch"), "install torch")

EXAMPLE = ROOT / "examples" / "distributed"

SIGNALLING = """
import os, pathlib
import torch, torch.distributed as dist
import clocked, remotetrial as rt

dist.init_process_group("gloo")
rank, x = dist.get_rank(), rt.params()["x"]
ready = pathlib.Path(os.environ["REMOTETRIAL_SIGNAL_DIR"], "ready")
if rank == 3:
    clocked.note("start")
    clocked.wait(lambda: clocked.count("start") >= 4)
    assert not any(ready.parent.iterdir())
    ready.with_name("draft").write_text(str(x))
    ready.with_name("draft").rename(ready)
clocked.wait(ready.exists)
total = torch.tensor(int(ready.read_text()) + rank)
dist.all_reduce(total)
if rank == 0:
    ready.unlink()
    clocked.note("end")
print(os.environ["REMOTETRIAL_SIGNAL_ID"])
rt.report(total)
dist.destroy_process_group()
"""


def test_the_example_between_two_networks(project, pair, tmp_path):
    shutil.copytree(EXAMPLE, project.code, dirs_exist_ok=True)
    with two_networks() as networks:
        machines = [each.hold(one, tmp_path) for each, one in zip(networks, pair, strict=True)]
        listed = project.write("machines.json", json.dumps(list(map(as_keys, machines))))
        project.run("--set", f"machines={listed}", "--set", "concurrency=4")
    rows = project.export()
    errors = [row["value"] for row in rows]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.01 < 1 < errors[0]
    assert project.log(3, "stdout.rank3").startswith("rank 3 of 4")
    started, ended = (
        [datetime.fromisoformat(row[k]) for row in rows] for k in ("started", "ended")
    )
    assert sorted(started)[1] < min(ended)


def test_twenty_trials_meet_through_files_in_one_folder(project, pair, tmp_path):
    project.write("train.py", SIGNALLING)
    keys = {"nodes": 2, "ranks": 2, "gpus": 1, "trials_per_gpu": 2, "preload": ["torch"]}
    project.config("python3 train.py", machines=pair, space={"x": list(range(20))}, **keys)
    project.run()
    assert [row["value"] for row in project.export()] == [4 * x + 6 for x in range(20)]
    assert project.most_at_once() == {None: 4}
    names = ["stdout", "stdout.rank1", "stdout.rank2", "stdout.rank3"]
    ids = [{project.log(trial, name) for name in names} for trial in range(20)]
    assert {len(each) for each in ids} == {1}
    assert len(set().union(*ids)) == 20
    [signals] = tmp_path.glob("shared/runs/*/signals")
    assert not any(signals.iterdir())


def test_torchrun_as_the_command(project, pair):
    project.write("train.py", (EXAMPLE / "train.py").read_text().replace("if rank == 0", "if True"))
    project.config("torchrun --nproc-per-node 2 train.py", machines=pair, nodes=2, gpus=2)
    project.run()
    [row] = project.export()
    assert row["value"] < 0.01
    assert len(row["intermediate"]) == 1
    assert "rank 1 of 4" in project.log(0)
    assert "rank 3 of 4" in project.log(0, "stdout.rank1")
