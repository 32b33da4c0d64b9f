"""Fits a polynomial to a noisy wave by gradient descent. It is written for NNI alone."""

import argparse
import math
import random
from operator import mul

import nni
from nni.utils import merge_parameter


def wave(count, degree, rng):
    """Noisy heights of a wave, each with the Chebyshev polynomials of its position."""
    for _ in range(count):
        x = rng.uniform(-1, 1)
        features = [math.cos(n * math.acos(x)) for n in range(degree + 1)]
        yield features, math.sin(5 * x) + rng.gauss(0, 0.1)


def mean_error(weights, data):
    return sum((sum(map(mul, weights, features)) - y) ** 2 for features, y in data) / len(data)


def main(options):
    rng = random.Random(0)
    train, test = (list(wave(200, options.degree, rng)) for _ in range(2))
    weights = [0.0] * (options.degree + 1)
    for _ in range(10):
        for features, y in train:
            error = sum(map(mul, weights, features)) - y
            for i, feature in enumerate(features):
                weights[i] -= options.lr * (error * feature + options.decay * weights[i])
        nni.report_intermediate_result(mean_error(weights, test))
    result = {"default": mean_error(weights, test), "train_error": mean_error(weights, train)}
    print(f"trial {nni.get_sequence_id()}: test error {result['default']:.4f}")
    nni.report_final_result(result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--degree", type=int, default=7)
    parser.add_argument("--decay", type=float, default=0.0)
    main(merge_parameter(parser.parse_args(), nni.get_next_parameter()))
