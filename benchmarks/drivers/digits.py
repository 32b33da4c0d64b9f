"""A small network that learns to read digits, as a script that carries on from its checkpoint."""

import argparse
import os
import time
from pathlib import Path

import torch


class Training:
    def __init__(self, lr, decay, momentum, dropout):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.board = Path(os.environ["BOARD"])
        self.x, self.y, self.test_x, self.test_y = torch.load(self.board / "digits.pt")
        layers = torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Dropout(dropout)
        layers += torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)
        self.net = torch.nn.Sequential(*layers)
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr, momentum, weight_decay=decay)
        self.epoch = 0

    def train_one_epoch(self):
        torch.manual_seed(self.epoch)
        self.net.train()
        for rows in torch.randperm(len(self.y)).split(16):
            x = self.x[rows] + 0.2 * torch.randn(len(rows), 64)
            self.optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self.net(x), self.y[rows]).backward()
            self.optimizer.step()
        self.net.eval()
        with torch.no_grad():
            accuracy = (self.net(self.test_x).argmax(1) == self.test_y).float().mean().item()
        self.epoch += 1
        with (self.board / "clock").open("a") as file:
            print(time.time(), accuracy, file=file)
        return accuracy

    def save(self, path):
        torch.save((self.epoch, self.net.state_dict(), self.optimizer.state_dict()), path)

    def load(self, path):
        self.epoch, net, optimizer = torch.load(path)
        self.net.load_state_dict(net)
        self.optimizer.load_state_dict(optimizer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("lr", "decay", "momentum", "dropout", "TRIAL_BUDGET"):
        parser.add_argument(f"--{name}", type=float, default=27)
    given = vars(parser.parse_args())
    epochs = given.pop("TRIAL_BUDGET")
    training = Training(**given)
    checkpoint = Path(os.environ["REMOTETRIAL_OUTPUT_DIR"], "last.pt")
    if checkpoint.exists():
        training.load(checkpoint)
    while training.epoch < epochs:
        accuracy = training.train_one_epoch()
        print(f"epoch {training.epoch} accuracy {accuracy}", flush=True)
    training.save(checkpoint)
