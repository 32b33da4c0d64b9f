"""Runs for the page to show, written through the real journal."""

import heapq
import math
import random

from remotetrial.record import Journal, Meta, RunFolder
from remotetrial.record.rows import AttemptRow, ReportRow, TrialRow

START = 1_750_000_000.0


class Run:
    def __init__(self, path, *, goal="maximize", metric=None, **meta):
        (path / "inbox").mkdir(parents=True)
        self.folder = RunFolder(path)
        Journal.create(self.folder, Meta())
        self.journal = Journal(self.folder)
        for key, value in {"id": "k3vq8w2n", "state": "finished", **meta}.items():
            setattr(self.journal.meta, key, value)
        self.journal.commit()
        self.journal.save_group(0, {"config": {}, "search": {"goal": goal, "metric": metric}})
        self.count = 0

    def add(self, parameters, value=None, *, at=None, seconds=8, curve=(), log=None, **fields):
        """By default a trial succeeds on gpu1's GPU 0, ten seconds after the one before began."""
        fields = {"group": 0, "state": "succeeded", "machine": "gpu1", "gpus": [0], **fields}
        row = TrialRow(self.count, parameters=parameters, value=value, **fields)
        self.count += 1
        self.journal.save_trial(row)
        if row.state == "waiting":
            row.machine = row.gpus = None
            return row
        row.attempts, row.started = 1, START + (10 * row.number if at is None else at)
        attempt = AttemptRow(row.number, 1, [{"machine": row.machine, "gpus": row.gpus}])
        attempt.started = row.started
        if row.state != "running":
            row.ended = attempt.ended = row.started + seconds
            attempt.outcome = row.state
        self.journal.save_attempt(attempt)
        for step, each in enumerate(curve):
            self.report(row, step, each)
        if log:
            self.log(row, log)
        return row

    def report(self, row, step, value):
        value, metrics = (None, value) if isinstance(value, dict) else (value, None)
        self.journal.add_report(ReportRow(row.number, row.attempts, step, step, value, metrics))

    def log(self, row, text, stream="stdout"):
        self.folder.trial(row.number).mkdir(parents=True, exist_ok=True)
        self.folder.stream(row.number, stream).write_text(text)

    def close(self):
        self.journal.commit()
        self.journal.close()
        return self.folder


def sweep(path, trials, *, machines=2, gpus=3, steps=20, **meta):
    """A made-up search that looks like a real one, with nested and conditional parameters."""
    run = Run(path, metric="accuracy", name="resnet-sweep", **meta)
    rng = random.Random(4)
    free = [(rng.uniform(0, 30), f"gpu{m + 1}", g) for m in range(machines) for g in range(gpus)]
    heapq.heapify(free)
    for number in range(trials):
        at, machine, gpu = heapq.heappop(free)
        focus = rng.random() < number / trials
        lr = 10 ** (rng.gauss(-2.7, 0.4) if focus else rng.uniform(-5, -1))
        optimizer = {"_name": rng.choice(["adam", "adamw", "sgd"])}
        if optimizer["_name"] == "sgd":
            optimizer["momentum"] = rng.uniform(0.5, 0.99)
        batch, dropout, layers = (
            rng.choice([32, 64, 128, 256]),
            rng.random() / 2,
            rng.randint(2, 12),
        )
        top = 0.95 - 0.055 * (math.log10(lr) + 2.7) ** 2 - 0.7 * (dropout - 0.2) ** 2
        top -= 0.15 / layers + 0.03 * (len(optimizer) - 1) + abs(rng.gauss(0, 0.015))
        pace = rng.uniform(4, 8) / steps
        curve = [top - 0.5 * math.exp(-pace * s) + rng.gauss(0, 0.004) for s in range(steps)]
        fields = {"exit_code": 0, "gpu_model": "NVIDIA RTX A5000", "peak_mib": 70 * batch}
        if batch == 256 and layers > 9:
            curve = curve[:1]
            fields |= {"state": "failed", "exit_code": 1, "reason": "It ran out of GPU memory."}
        elif top < 0.72 and number > trials / 5:
            curve = curve[: steps // 3]
            fields |= {"state": "pruned", "exit_code": None}
        seconds = (120 + 25 * layers) * len(curve) / steps + 15
        value = None if fields.get("state") == "failed" else curve[-1]
        run.add(
            {"lr": lr, "batch": batch, "dropout": dropout, "layers": layers, "opt": optimizer},
            value,
            metrics=value and {"accuracy": value, "loss": -math.log(max(value, 0.01))},
            at=at,
            seconds=seconds,
            machine=machine,
            gpus=[gpu],
            curve=curve,
            log="".join(f"epoch {s} accuracy={each:.4f}\n" for s, each in enumerate(curve)),
            **fields,
        )
        pause = rng.uniform(200, 900) if rng.random() < 0.04 else 0.5
        heapq.heappush(free, (at + seconds + pause, machine, gpu))
    return run
