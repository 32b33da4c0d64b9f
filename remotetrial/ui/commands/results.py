"""`results`: ranks the points of one or more runs."""

from __future__ import annotations

import json
from argparse import Namespace

from ...errors import ConfigError
from ...record.finding import find_runs
from ...record.rows import gist
from ..ranking import Ranking
from ..text import complain, say, table

_SHOWN = 20


def results(arguments: Namespace) -> None:
    if arguments.most is not None and arguments.most < 1:
        raise ConfigError("-n must be 1 or more.")
    ranking, most = Ranking(find_runs(arguments.runs)), arguments.most or _SHOWN
    if arguments.json:
        print(json.dumps(ranking.to_json(arguments.most), indent=2))
        for note in ranking.notes():
            complain(note)
        return
    say(table(ranking.table(most)) if ranking.points else "No trial has succeeded with a value.")
    if hidden := len(ranking.points[most:]):
        say(f"And {hidden} more, which `-n {len(ranking.points)}` shows.")
    warnings: dict[str, str] = {}
    for point in ranking.points[:most]:
        for text in point.row.warning_texts:
            who = f"trial {point.row.number} of {point.run}"
            warnings.setdefault(gist(text), f"Warning for {who}: {text}")
    for line in (*warnings.values(), *ranking.notes()):
        say(line)
