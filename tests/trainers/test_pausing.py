"""Real Lightning and Trainer scripts, released in mid-run, carry on on a second sshd host."""

import sys
from pathlib import Path

import attrs
import pytest

from tests.faults.lab import ends
from tests.manual.pages import block_with
from tests.manual.reader import need_package
from tests.support.sshd import home_of, hosts
from tests.support.sweeps import as_keys
from tests.support.waiting import until

pytestmark = [pytest.mark.trainers, pytest.mark.timeout(900)]

COMMON = """
import argparse, os, time, torch
torch.manual_seed(0)
x = torch.randn(40, 4)

def note(step):
    with open(os.environ["BOARD"] + "/steps", "a") as file:
        print(step, os.environ["HOME"], file=file)
    time.sleep(0.01 if os.path.exists(os.environ["BOARD"] + "/open") else 0.5)
"""
LIGHTNING = """
import lightning as L
from lightning.pytorch.callbacks import ModelCheckpoint

class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 1)
    def training_step(self, batch, _):
        note(self.global_step)
        return (self.net(batch) - batch[:, :1]).square().mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

parser = argparse.ArgumentParser()
parser.add_argument("--out")
out = parser.parse_args().out
saver = ModelCheckpoint(out, save_last=True, save_on_exception=True, enable_version_counter=False)
trainer = L.Trainer(default_root_dir=out, max_steps=200, callbacks=[saver], accelerator="cpu")
loader = torch.utils.data.DataLoader(x, batch_size=4, num_workers=2)
trainer.fit(Model(), loader, ckpt_path="last")
print("steps", trainer.global_step)
"""
TRAINER = """
from transformers import Trainer, TrainerCallback, TrainingArguments

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 1)
    def forward(self, x):
        return {"loss": (self.net(x) - x[:, :1]).square().mean()}

class Noter(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        note(state.global_step - 1)

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir")
parser.add_argument("--enable_jit_checkpoint", action="store_true")
parser.add_argument("--resume", action="store_true")
given = vars(parser.parse_args())
resumes = given.pop("resume")
options = {"per_device_train_batch_size": 4, "dataloader_num_workers": 2, "use_cpu": True}
arguments = TrainingArguments(**given, **options, max_steps=200, report_to=[])
trainer = Trainer(Model(), arguments, train_dataset=[{"x": row} for row in x], callbacks=[Noter])
trainer.train(resume_from_checkpoint=resumes)
print("steps", trainer.state.global_step)
"""


@pytest.mark.parametrize(
    ("package", "script", "recipe"),
    [("lightning", LIGHTNING, "to save in"), ("transformers", TRAINER, "resume_command: ")],
    ids=["lightning", "transformers"],
)
def test_it_ends_with_the_steps_of_an_unbroken_run(project, package, script, recipe):
    need_package(package)
    project.write("train.py", COMMON + script)
    (log := project.board / "steps").touch()
    env = {"BOARD": str(project.board), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with hosts("sshd", 2, gpus=1) as machines:
        keys = {"path": str(Path(sys.executable).parent), "env": env | {"OMP_NUM_THREADS": "1"}}
        listed = [as_keys(attrs.evolve(each, **keys)) for each in machines]
        more = f"machines: {listed}\nmetric_pattern: 'steps {{{{steps}}}}'\n"
        project.write("config.yml", block_with("docs/how-to/give-gpus-back.md", recipe) + more)
        run = project.start()
        until(lambda: log.read_text().count("\n") > 12, 300)
        [first] = [each for each in machines if str(home_of(each)) == log.read_text().split()[1]]
        project.call("release", first.name)
        until(lambda: len(set(log.read_text().split()[1::2])) == 2, 300)
        project.open_gate()
        assert run.wait(400) == 0
        ends(run)
    [row] = project.export()
    assert (row["value"], row["attempts"], row["warnings"]) == (200, 2, [])
    assert row["machine"] != first.name
    steps = list(map(int, log.read_text().split()[::2]))
    assert steps == sorted(steps) and set(steps) == set(range(200))
    # Trainer may save just before an optimizer step, and still finish that step.
    assert len(steps) <= 200 + (package == "transformers")
