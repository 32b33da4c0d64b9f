"""Checks that trials which go on from a checkpoint would train what their results say."""

from __future__ import annotations

from collections.abc import Mapping

from ..template import Template
from .nodes import Node, listed
from .settings import SearchSettings, TrialSettings


def check_continuing(
    nodes: Mapping[str, Node],
    command: str,
    trial: TrialSettings,
    search: SearchSettings,
    *,
    nni: bool,
) -> None:
    is_pbt = search.sampler.name == "pbt"
    if is_pbt and trial.nodes > 1:
        nodes["nodes"].complain("`pbt` cannot move the folders of a trial with several `nodes`.")
    if is_pbt and trial.summary == "best" and trial.metric_file:
        nodes["summary"].note(
            "under `pbt`, a `metric_file` that is appended to has the parent's rows too, so "
            "`summary: best` may credit a trial with its parent's value. Use `last`."
        )
    if nni or not trial.resume_command:
        return
    names = list(dict.fromkeys(name for each in search.parameter_names() for name in each))
    never = set(Template(command).unused(names))
    dropped = [name for name in Template(trial.resume_command).unused(names) if name not in never]
    if dropped:
        node = nodes["resume_command"]
        text = f"`command` passes {listed(dropped)}, and `resume_command` does not."
        if is_pbt or "TRIAL_BUDGET" in dropped:  # a checkpoint has only the old values
            node.complain(f"{text} Add {{{{{dropped[0]}}}}} to it.")
        else:
            node.note(f"{text} That is right only if the script reads it from its checkpoint.")
