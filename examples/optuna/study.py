"""An Optuna objective, unchanged, with a conditional space and pruning.

python study.py [HOST,HOST or machines.yml]
"""

import sys

import optuna

import remotetrial as rt
from remotetrial.integrations.optuna import optimize


def objective(trial):
    """Descends a narrow valley, with or without momentum."""
    lr = trial.suggest_float("lr", 1e-3, 0.09, log=True)
    momentum = 0.0
    if trial.suggest_categorical("optimizer", ["plain", "momentum"]) == "momentum":
        momentum = trial.suggest_float("momentum", 0.1, 0.95)

    x, y, vx, vy = 5.0, 1.0, 0.0, 0.0
    for step in range(30):
        vx, vy = momentum * vx - lr * x, momentum * vy - lr * 20 * y
        x, y = x + vx, y + vy
        loss = x * x / 2 + 10 * y * y
        trial.report(loss, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


if __name__ == "__main__":
    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_warmup_steps=10))
    with rt.Pool(sys.argv[1] if sys.argv[1:] else "local") as pool:
        optimize(study, objective, pool, n_trials=20)
    print(f"best={study.best_value:.4f} with {study.best_params}")
