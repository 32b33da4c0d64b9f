"""Trains a small neural network to tell two spirals apart, with the standard library alone.

It knows nothing of remotetrial: it takes options and prints its accuracy.
"""

import argparse
import math
import random
from operator import mul


def spirals(count, rng):
    """Points (x, y, 1), each with the number of its spiral. The 1 carries the bias."""
    for index in range(count):
        label, radius = index % 2, rng.uniform(0.2, 2)
        angle = 3 * radius + math.pi * label + rng.gauss(0, 0.35)
        yield (radius * math.cos(angle), radius * math.sin(angle), 1.0), label


class Network:
    """One hidden layer of tanh units, trained by gradient descent with momentum."""

    def __init__(self, hidden, rng):
        self.layer = [[rng.gauss(0, 1.5) for _ in range(3)] for _ in range(hidden)]
        self.output = [rng.gauss(0, 0.1) for _ in range(hidden + 1)]
        self.velocities = [[0.0] * len(weights) for weights in [*self.layer, self.output]]

    def forward(self, point):
        units = [math.tanh(sum(map(mul, weights, point))) for weights in self.layer] + [1.0]
        return units, 0.5 + 0.5 * math.tanh(sum(map(mul, self.output, units)) / 2)

    def learn(self, point, label, lr, momentum):
        units, chance = self.forward(point)
        error = chance - label
        rows = [
            (weights, error * self.output[i] * (1 - units[i] ** 2), point)
            for i, weights in enumerate(self.layer)
        ]
        rows.append((self.output, error, units))
        for row, (weights, slope, inputs) in enumerate(rows):
            velocity = self.velocities[row]
            for i, value in enumerate(inputs):
                velocity[i] = momentum * velocity[i] - lr * slope * value
                weights[i] += velocity[i]

    def evaluate(self, data):
        """The mean loss, and the share of points that it gets right."""
        chances = [1 - abs(self.forward(point)[1] - label) for point, label in data]
        loss = sum(-math.log(max(chance, 1e-12)) for chance in chances)
        return loss / len(data), sum(chance > 0.5 for chance in chances) / len(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--hidden", type=int, default=16)
    parser.add_argument("--momentum", type=float, default=0.5)
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()

    rng = random.Random(0)
    train, test = list(spirals(300, rng)), list(spirals(300, rng))
    network = Network(options.hidden, rng)
    for epoch in range(options.epochs):
        rng.shuffle(train)
        for point, label in train:
            network.learn(point, label, options.lr, options.momentum)
        loss, accuracy = network.evaluate(test)
        print(f"epoch={epoch} loss={loss:.4f} accuracy={accuracy:.4f}")


if __name__ == "__main__":
    main()
