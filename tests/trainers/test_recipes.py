"""The manual's recipes, on real frameworks over real sshd. `tox -e trainers` runs them."""

import csv
import json
import shutil
import sys
from pathlib import Path

import attrs
import pytest

from tests.manual.pages import block_with
from tests.manual.reader import need_package
from tests.support.metrics import read_file
from tests.support.needs import ROOT
from tests.support.sshd import hosts
from tests.support.sweeps import as_keys

pytestmark = [pytest.mark.trainers, pytest.mark.timeout(600)]

QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}


def scalars(folder):
    """Each tag's steps and numbers, as TensorBoard itself reads them."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def of_pytorch(output):
    return scalars(output / "logs")["loss/val"][-1][1]


def of_lightning(output):
    with (output / "csv/version_0/metrics.csv").open() as file:
        return min(float(row["val_loss"]) for row in csv.DictReader(file) if row["val_loss"])


def of_transformers(output):
    last = max(output.glob("checkpoint-*"), key=lambda path: int(path.name.partition("-")[2]))
    history = json.loads((last / "trainer_state.json").read_text())["log_history"]
    return [entry["eval_loss"] for entry in history if "eval_loss" in entry][-1]


RECIPES = {
    "pytorch": (
        "torch",
        of_pytorch,
        "model.pt",
        ["metric_pattern=val loss {{loss/val}}", "metric_file=null"],
    ),
    "lightning": ("lightning", of_lightning, "*.ckpt", ["metric_file=tensorboard"]),
    "transformers": (
        "transformers",
        of_transformers,
        "/model.safetensors",
        ["metric_file=runs", "metric=eval/loss"],
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_the_best_trial_is_the_one_that_the_frameworks_own_files_name(project, name):
    package, value_of, checkpoint, other_way = RECIPES[name]
    need_package(package)
    need_package("tensorboard")
    example = ROOT / "examples/trainers" / name
    recipe = (example / "config.yml").read_text()
    assert block_with("docs/how-to/sweep-a-training-script.md", recipe) == recipe
    shutil.copytree(example, project.code, dirs_exist_ok=True)
    with hosts("sshd", gpus=1) as (machine,):
        machine = attrs.evolve(machine, path=str(Path(sys.executable).parent), env=QUIET)
        ran = project.run("--set", f"machines={json.dumps([as_keys(machine)])}")
        rows = project.export()
        [outputs] = Path(machine.work_dir).glob("runs/*/trials")
        own = {n: value_of(outputs / str(n)) for n in (0, 1, 3)}
        best = min(own, key=own.get)
        assert [row["state"] for row in rows] == ["succeeded"] * 2 + ["pruned", "succeeded"]
        assert {n: rows[n]["value"] for n in own} == own
        assert [row["warnings"] for row in rows] == [[]] * 4 and ran.stderr == ""
        assert f"Best: trial {best}," in ran.stdout

        [fetched] = project.call("fetch", "best", checkpoint).stdout.split()
        path = Path(fetched).relative_to(project.run_dir / f"trials/{best}/artifacts")
        assert Path(fetched).read_bytes() == (outputs / str(best) / path).read_bytes()

        project.call("resume", *(f"--set={each}" for each in other_way))
        rows = project.export()
        assert {n: rows[n]["value"] for n in own} == pytest.approx(own, abs=1e-4)
        assert [rows[n]["warnings"] for n in own] == [[]] * 3


@pytest.mark.parametrize(
    "style", [{}, {"new_style": True}, {"new_style": True, "double_precision": True}]
)
def test_pytorchs_scalars_are_read_and_nothing_else(tmp_path, style):
    need_package("tensorboard")
    import torch
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_text("note", "0.5")
        writer.add_tensor("tensor", torch.tensor(3.0))
        for step, number in (-1, 0.25), (2**40, -1.5):
            writer.add_scalar("é/x", number, step, **style)
            writer.add_histogram("h", torch.arange(9), step)
    assert read_file(tmp_path / "logs") == [
        {"value": {"é/x": 0.25}, "step": -1},
        {"value": {"é/x": -1.5}, "step": 2**40},
    ]


KERAS = """
import json, sys
import numpy, tensorflow as tf
x = numpy.random.default_rng(0).normal(size=(200, 4))
model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])
model.compile("adam", "mse")
board = tf.keras.callbacks.TensorBoard(sys.argv[1], histogram_freq=1)
history = model.fit(x, x[:, 0], epochs=3, validation_split=0.25, callbacks=[board]).history
print(json.dumps(history))
"""


def test_kerass_training_and_validation_are_told_apart(project):
    need_package("tensorflow")
    project.write("train.py", KERAS)
    keys = {"metric_file": ".", "metric": "epoch_loss", "goal": "minimize", "env": QUIET}
    project.config("python3 train.py {{output_dir}}", **keys)
    assert "`metric: validation/epoch_loss`" in project.run().stdout
    history = json.loads(project.log(0).splitlines()[-1])
    for folder, name in ("validation", "val_loss"), ("train", "loss"):
        project.call("resume", "--set", f"metric={folder}/epoch_loss")
        [row] = project.export()
        assert (row["value"], row["warnings"]) == (pytest.approx(history[name][-1]), [])
