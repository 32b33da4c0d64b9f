"""Trains a convolutional network to find the direction of stripes in noisy, generated images."""

import math

import torch
from torch import nn

import remotetrial as rt

CLASSES = 8
DEFAULTS = {"lr": 3e-3, "channels": 16, "batch": 64, "epochs": 5}


def stripes(count, device):
    labels = torch.randint(CLASSES, (count,))
    angle = (labels * math.pi / CLASSES).view(-1, 1, 1, 1)
    phase = torch.rand(count, 1, 1, 1) * 2 * math.pi
    x = torch.arange(16.0)
    images = torch.sin(x * angle.cos() + x.view(-1, 1) * angle.sin() + phase)
    return (images + 2 * torch.randn_like(images)).to(device), labels.to(device)


def network(channels):
    return nn.Sequential(
        nn.Conv2d(1, channels, 5),
        nn.ReLU(),
        nn.Conv2d(channels, channels, 5, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels, CLASSES),
    )


def train(lr, channels, batch, epochs):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images, labels = stripes(4096, device)
    test_images, test_labels = stripes(1024, device)
    model = network(channels).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)

    for epoch in range(epochs):
        for chosen in torch.randperm(len(images), device=device).split(batch):
            loss = nn.functional.cross_entropy(model(images[chosen]), labels[chosen])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = (model(test_images).argmax(1) == test_labels).float().mean()
        print(f"epoch {epoch} on {device}: accuracy {accuracy:.3f}")
        rt.report(accuracy=accuracy, loss=loss, step=epoch)

    torch.save(model.state_dict(), rt.output_dir() / "model.pt")


if __name__ == "__main__":
    train(**{**DEFAULTS, **rt.params()})
