"""`show`: prints what a run or a trial ran, and on what."""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from ...config import to_yaml
from ...record import Reader
from ...record.finding import find_run
from ...record.origins import run_origin, trial_origin
from ..naming import only_trial, run_and_trial, trial_number
from ..planned import planned_command
from ..text import numbers_text, one_line, parameters_text, place_text, say, schedule_lines


def show(arguments: Namespace) -> None:
    run, trial = run_and_trial(arguments.run, arguments.trial)
    with Reader(find_run(run)) as reader:
        found = {} if trial else run_origin(reader)
        if trial or (only_trial(reader) == 0 and reader.next_number()):
            found |= trial_origin(reader, number := trial_number(reader, trial))
            found["command"] = found["command"] or planned_command(reader, number)
    if arguments.json:
        print(json.dumps(found, indent=2))
        return
    name = f" ({one_line(found['name'])})" if found["name"] else ""
    which = f", trial {found['trial']}: {found['state']}" if "trial" in found else ""
    say(f"Run {found['id']}{name}{which}")
    for title, text in _sections(found):
        say(f"\n{title}\n{textwrap.indent(text.rstrip(), '  ')}")


def _sections(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "trial" in found:
        yield "Command", found["command"] + (f"\nin {found['folder']}" if found["folder"] else "")
        if found["image"]:
            yield "Image", found["image"]
        if found["parameters"]:
            yield "Parameters", parameters_text(found["parameters"], digits=17)
        if lines := schedule_lines([(s["trial"], s["parameters"]) for s in found["schedule"]]):
            yield "Schedule", "\n".join(lines)
    yield "Config", to_yaml(found["config"])
    versions = found.get("versions") or [found]
    for each in (each for each in versions if each["code"]):
        trials = (
            f", for trials {numbers_text(each['trials'])}"
            if versions[1:] and each["trials"]
            else ""
        )
        yield f"Code {each['code']}{trials}", "\n".join(_git_lines(each["git"]))
    shown: dict[str, str] = {}  # by list of packages, the first machine that has it
    for each in [found] if found.get("machine") else found.get("machines", ()):
        lines = [f"GPU {each['gpu_model'] or 'unknown'}, driver {each['driver']}"] * bool(
            each["driver"]
        )
        lines += [f"Python {each['python']}"] * bool(each["python"])
        if packages := " ".join(f"{name}=={n}" for name, n in (each["packages"] or {}).items()):
            first = shown.setdefault(packages, each["machine"])
            wrapped = textwrap.wrap(packages, 96, break_long_words=False, break_on_hyphens=False)
            lines += wrapped if first == each["machine"] else [f"The same packages as on {first}."]
        title = f"On {place_text(each['machine'], each.get('gpus', ()))}"
        yield title, "\n".join(lines) or "Nothing was recorded."


def _git_lines(git: dict[str, Any] | None) -> Iterator[str]:
    if git is None:
        yield "No commit of Git is known for it."
        return
    branch = f" on {git['branch']}" if git["branch"] else ""
    edits = "uncommitted changes" if git["dirty"] else "no uncommitted change"
    yield f"Commit {git['commit']}{branch}, with {edits}."
    for label, key in (("Changed", "changed"), ("Not in Git", "untracked")):
        if git[key]:
            yield f"{label}: {', '.join(git[key])}"
    yield git["diff"]
