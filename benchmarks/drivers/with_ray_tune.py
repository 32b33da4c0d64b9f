"""Ray Tune's ASHA on this computer, with one actor that is reused and no checkpoints."""

import json
import os
import sys

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import numpy
import ray
from digits import Training
from ray import tune
from ray.tune.schedulers import ASHAScheduler

address, seed, space = json.loads(sys.argv[1])


def train(config):
    training = Training(**config)
    while True:
        tune.report({"accuracy": training.train_one_epoch()})


numpy.random.seed(seed)
ray.init(
    num_cpus=1,
    include_dashboard=False,
    log_to_driver=False,
    object_store_memory=200_000_000,
    _node_ip_address=address,
    runtime_env={"env_vars": {"PYTHONPATH": os.path.dirname(__file__)}},
)
tune.run(
    train,
    config={n: getattr(tune, k)(*ends) for n, each in space.items() for k, ends in each.items()},
    metric="accuracy",
    mode="max",
    scheduler=ASHAScheduler(max_t=27, grace_period=1, reduction_factor=3),
    num_samples=-1,
    reuse_actors=True,
    verbose=0,
)
