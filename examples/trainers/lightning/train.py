"""A Lightning script. It knows nothing of remotetrial."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, lr: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("val_loss", loss, prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--out", default="out")
args = parser.parse_args()

lightning.seed_everything(0)
points = torch.randn(2000, 8)
labels = (points[:, 0] * points[:, 1] > 0).long()
trainer = lightning.Trainer(
    max_epochs=20,
    logger=[CSVLogger(args.out, name="csv"), TensorBoardLogger(args.out, name="tensorboard")],
    callbacks=[ModelCheckpoint(f"{args.out}/checkpoints", monitor="val_loss")],
)
trainer.fit(
    Classifier(args.lr),
    DataLoader(TensorDataset(points[:1600], labels[:1600]), batch_size=16, shuffle=True),
    DataLoader(TensorDataset(points[1600:], labels[1600:]), batch_size=400),
)
