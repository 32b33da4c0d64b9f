"""The README's Lightning lines and its config, with the real Lightning."""

import contextlib
import sys

import pytest

from tests.manual.pages import block_with
from tests.manual.reader import Lab, Reader, need_package
from tests.manual.test_readme import project_of_the_readme, release
from tests.support.waiting import until

pytestmark = [pytest.mark.trainers, pytest.mark.timeout(600)]

# The trials' environment is built with no index, so Lightning comes from the tests' own.
BEFORE = f"""
import sys
sys.path += {sys.path!r}
import argparse, pathlib, time
import lightning as L, torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--out")
args = parser.parse_args()
board = pathlib.Path(pathlib.Path("data/board.txt").read_text())
torch.manual_seed(0)
x = torch.randn(40, 4)

class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 1)
    def loss(self, batch):
        return (self.net(batch) - batch[:, :1]).square().mean()
    def training_step(self, batch):
        if args.lr == 0.1 and self.current_epoch >= 2 and not self.trainer.ckpt_path:
            (board / "held").touch()
            time.sleep(1)
        return self.loss(batch)
    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=args.lr / 10)
    def train_dataloader(self):
        return torch.utils.data.DataLoader(x, batch_size=4)
    val_dataloader = train_dataloader

model = Model()
"""


@pytest.fixture
def reader(tmp_path):
    (folder := tmp_path / "lab").mkdir()
    with (
        contextlib.closing(Lab(folder)) as lab,
        contextlib.closing(Reader(tmp_path, lab)) as opened,
    ):
        yield opened


def test_a_lightning_sweep_gives_a_gpu_back(reader):
    need_package("lightning")
    project_of_the_readme(reader, BEFORE + block_with("README.md", "ModelCheckpoint"))
    run = reader.start()
    until((reader.board / "held").exists, 300)
    release(reader, 0)
    assert run.wait(300) == 0
    rows = reader.export()
    assert [(row["attempts"], row["warnings"]) for row in rows] == [(2, []), (1, []), (1, [])]
    assert "Restored all states" in reader.log(0, "stderr")

    reader.sh(block_with("README.md", "remotetrial results"))
    best = min(path.name for path in (reader.home / "best").iterdir())
    assert best == f"best-val_loss={rows[0]['value']:.4f}.ckpt"
