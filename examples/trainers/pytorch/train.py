"""Plain PyTorch, with a progress bar and TensorBoard. It knows nothing of remotetrial."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--out", type=Path, default=Path("out"))
args = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
points = torch.randn(2000, 8, device=device)
labels = (points[:, 0] * points[:, 1] > 0).long()
loader = DataLoader(TensorDataset(points[:1600], labels[:1600]), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
writer = SummaryWriter(args.out / "logs")

for epoch in range(1, args.epochs + 1):
    bar = tqdm(loader, desc=f"epoch {epoch}")
    for inputs, targets in bar:
        loss = nn.functional.cross_entropy(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=loss.item())
    with torch.no_grad():
        val_loss = nn.functional.cross_entropy(model(points[1600:]), labels[1600:])
    print(f"epoch {epoch}: val loss", val_loss)
    writer.add_scalar("loss/train", loss, epoch)
    writer.add_scalar("loss/val", val_loss, epoch)
    writer.add_histogram("weights", model[0].weight, epoch)

writer.close()
torch.save(model.state_dict(), args.out / "model.pt")
