"""How soon the command answers."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

from ..contenders import ours
from ..lab import Lab
from ..options import Options
from ..results import Table, Target
from .dispatch import no_ops


def command(options: Options) -> Iterator[Table]:
    """`--help`, and `status` of a run of 1,000 trials, against Python's own start."""
    bare, *commands = "python -c pass", "remotetrial --help", "remotetrial status"
    with Lab() as lab:
        lab.start(ours(lab, no_ops(lab, options.size(1000, 10))))
        lab.finish()

        def measure(line: str) -> float:
            lab.start(line.split())
            lab.process.wait()
            took = time.time() - lab.typed
            lab.finish()
            return 1000 * took

        table = Table("The command's answer", "ms", "lower", bare)
        table.targets = [Target(line, "at most", 10, bare) for line in commands]
        contenders = {line: partial(measure, line) for line in (bare, *commands)}
        yield table.measure(contenders, options.rounds_or(21))
