"""`results`: ranks the points of one or more runs."""

from __future__ import annotations

import json
from argparse import Namespace

from ...errors import ConfigError
from ...record.finding import find_runs
from ...record.ranking import Ranking
from ...record.rows import gist
from ..ranking import notes, ranking_table, to_json
from ..text import complain, numbers_text, say, table

_SHOWN = 20


def results(arguments: Namespace) -> None:
    if arguments.most is not None and arguments.most < 1:
        raise ConfigError("-n must be 1 or more.")
    ranking, most = Ranking(find_runs(arguments.runs)), arguments.most or _SHOWN
    if arguments.json:
        print(json.dumps(to_json(ranking, arguments.most), indent=2))
        for note in notes(ranking):
            complain(note)
        return
    entries = ranking.entries
    say(table(ranking_table(ranking, most)) if entries else "No trial has succeeded with a value.")
    if hidden := entries[most:]:
        on_front = sum(bool(each.pareto) for each in hidden)
        front = f" ({on_front} on the front)" if on_front else ""
        say(f"And {len(hidden)} more{front}, which `-n {len(entries)}` shows.")
    warnings: dict[str, str] = {}
    for point in (each.result for each in entries[:most]):
        for text in point.warnings:
            who = f"trial{'s' * bool(point.trials[1:])} {numbers_text(point.trials)} of {point.run}"
            warnings.setdefault(gist(text), f"Warning for {who}: {text}")
    for line in (*warnings.values(), *notes(ranking)):
        say(line)
