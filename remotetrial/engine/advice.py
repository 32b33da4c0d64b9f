"""What is worth telling the user about the way trials behave. Each thing is said once."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..code.left_out import bring_back
from ..code.line_endings import crlf_advice, crlf_complaint
from ..code.objects import Objects
from ..errors import MachineError
from ..record import RunFolder
from ..record.rows import TrialRow
from ..remote.link import Link
from ..runner.protocol import TimeImports
from ..runner.shell import python_entry
from .events import Events
from .groups import Group, GroupSpec
from .machines.host import Host
from .trials.states import Attempt, Trial
from .trials.tally import Tally
from .turns import Turns

_MOSTLY_EMPTY = 0.4
_HEADROOM = 1.25
_SAMPLE = 3  # trials
_LEAST_IMPORTS = 0.5  # seconds
_LARGE_SHARE = 0.25  # of a trial's time
_LONG_TRIAL = 120.0  # seconds; no imports are a large share of a longer one


def _python_call(trial: Trial) -> list[str] | None:
    """The interpreter and what it runs, if a fork could do that."""
    words = trial.group.work(trial.call, trial.row.parameters)["argv"]
    argv = ["".join(filter(None, word)) for word in words or ()]
    return [argv[0], *target] if (target := python_entry(argv)) else None


def preload_advice(seconds: Mapping[str, float], usual: float) -> str | None:
    """`seconds` is each module's import time, and `usual` a whole trial's."""
    total = sum(seconds.values())
    slow = [name for name, each in seconds.items() if each >= total / 20]
    if not slow or total < max(_LEAST_IMPORTS, _LARGE_SHARE * usual):
        return None
    return (
        f"Imports take about {min(total, usual):.1f} s of each trial's {usual:.1f} s.\n"
        f"With `preload: [{', '.join(slow)}]` each machine would do them only once."
    )


class Advice:
    def __init__(
        self, folder: RunFolder, turns: Turns, events: Events, hosts: Mapping[str, Host]
    ) -> None:
        self._folder = folder
        self._objects = Objects(folder.objects)
        self._turns = turns
        self._notice = events.notice
        self._hosts = hosts
        self.missing_metric: dict[int, str] = {}  # by group: how to find the metric that it lacks
        self._preloaded: str | None = None  # the command that was last checked against `preload`
        self._begun: str | None = None  # the command of the latest attempt
        self._peaks: dict[int, tuple[int, int]] = {}  # the highest peak, and the smallest GPU
        self._lengths: dict[int, list[float]] = {}  # by group, of its first trials that succeeded

    def on_begin(self, attempt: Attempt) -> None:
        trial, command = attempt.trial, attempt.trial.call.get("command")
        is_new = trial.group.spec.environment.preload and command != self._preloaded
        self._preloaded = command if is_new else self._preloaded
        if is_new and _python_call(trial) is None:
            self._notice(
                "`preload` has no effect on this command, so trials start cold. It serves "
                "`python script.py ...` and `python -m module ...`, with no shell syntax."
            )
        if command != self._begun:
            self._begun = command
            self._crlf(trial.group, command or "")
        place = attempt.row.places[0]
        is_by_default = attempt.trial.group.spec.trial.gpus is None and not place["uuids"]
        if is_by_default and any(host.gpus for host in self._hosts.values()):
            self._notice(
                f"{place['machine']} has no GPU, so its trials run without one. Set `gpus: 1` to "
                "keep trials off such machines.",
                "no GPU",
            )

    def on_end(self, attempt: Attempt) -> None:
        trial, part = attempt.trial, attempt.parts[0]
        outcome = attempt.outcomes[0]
        if outcome.get("wrote"):
            self._notice(
                f"Trials write into the copy of the code that they share ({outcome['wrote']}), so "
                "they may overwrite each other's files. Write under {{output_dir}} instead.",
                "wrote",
            )
        if outcome.get("deleted"):
            self._notice(
                f"What a trial writes into its own copy of the code ({outcome['deleted']}) is "
                "deleted when it ends. To keep a file, write it under {{output_dir}}.",
                "deleted",
            )
        if outcome.get("write_error"):
            self._notice(
                f"{part.machine}: part of trial {trial.row.number}'s log could not be stored: "
                f"{outcome['write_error']}. Make room there; `remotetrial gc` may help.",
                ("write", part.machine),
            )
        host, place = self._hosts.get(part.machine), attempt.row.places[0]
        if host and outcome.get("code") == 0 and "stopped" not in outcome:
            self._watch_start_up(trial, host, outcome["ended"] - outcome.get("started", 0))
            self._watch_artifacts(attempt)
        peak = None if trial.group.spec.job else outcome.get("peak_mib")
        if peak and host and place["cap"] == 1:
            gpu = host.gpus.get(place["uuids"][0])
            if gpu and gpu.memory_total_mib:
                highest, smallest = self._peaks.get(trial.group.number, (0, gpu.memory_total_mib))
                sizes = max(highest, peak), min(smallest, gpu.memory_total_mib)
                self._peaks[trial.group.number] = sizes

    def _watch_artifacts(self, attempt: Attempt) -> None:
        group, number = attempt.trial.group, attempt.row.trial
        patterns = group.spec.trial.artifacts
        if not patterns or attempt.note or (self._folder.trial(number) / "artifacts").exists():
            return
        folder = "remotetrial.output_dir()" if group.spec.function else "{{output_dir}}"
        self._notice(
            f"Trial {number} left no file that matches `artifacts` ({', '.join(patterns)}). Only "
            f"its output folder is searched, not its working folder: save under {folder}.",
            ("no artifacts", group.number),
        )

    def _watch_start_up(self, trial: Trial, host: Host, lasted: float) -> None:
        """After a group's first few trials, has its imports timed if they might matter."""
        spec, lengths = trial.group.spec, self._lengths.setdefault(trial.group.number, [])
        if len(lengths) == _SAMPLE or spec.function or spec.environment.preload:
            return
        lengths.append(lasted)
        is_ready = host.ready.get(trial.group.number) and spec.environment.reuse
        if len(lengths) < _SAMPLE or not (host.link and is_ready):
            return
        usual = sum(lengths) / _SAMPLE
        if _LEAST_IMPORTS <= usual <= _LONG_TRIAL and (argv := _python_call(trial)):
            self._turns.spawn(self._suggest_preload(host.link, trial.group, argv, usual))

    async def _suggest_preload(
        self, link: Link, group: Group, argv: list[str], usual: float
    ) -> None:
        request = TimeImports(op="imports", group=group.number, argv=argv, patience=5 + 2 * usual)
        try:
            seconds = await link.call(request, dict[str, float])
        except MachineError as error:  # advice is not worth a word about its own failure
            self._turns.log.debug("imports_not_timed", error=str(error))
            return
        if text := preload_advice(seconds, usual):
            self._notice(text, "preload")

    def on_no_value(
        self, spec: GroupSpec, row: TrialRow, reason: str, tally: Tally, files: Sequence[str]
    ) -> None:
        from .metric_hints import likeliest_name, metric_hints  # slow to import, and rarely needed

        run, group, trial = self._turns.run, row.group, row.number
        if group in self.missing_metric:
            return
        if tally.names:
            likely = likeliest_name(tally.names, spec.metric)
            name = shlex.quote(f"metric={likely}")
            if objectives := spec.search and spec.search.criteria.objectives:
                name = shlex.quote(
                    f"goal={json.dumps(dict([(likely, objectives[0][1]), *objectives[1:]]))}"
                )
            fix = f"For example, with no new training: remotetrial resume {run} --set {name}"
        else:
            fix = metric_hints(self._folder, run, trial, spec, files)
        self.missing_metric[group] = fix
        self._notice(f"Trial {trial} ended with no value: {reason}.\n{fix}")

    def on_search_end(self, group: Group) -> None:
        peak, total = self._peaks.get(group.number, (0, 0))
        if peak and peak < total * _MOSTLY_EMPTY and not group.packer:
            need = math.ceil(peak * _HEADROOM / 1024)
            self._notice(
                f"Trials used at most {peak:,} of a GPU's {total:,} MiB. `gpu_memory: auto`, "
                f"`gpu_memory: {need}GB` or "
                f"`trials_per_gpu: {min(8, max(2, total // (need * 1024)))}` would pack them."
            )

    def kept_back(self, group: Group, log: str) -> str | None:
        """Advises on what a failed trial's log says is missing. Names a file that is to blame."""
        command = (group.spec.call or {}).get("command", "")
        hint = self._ignored(group, log) or self._crlf(group, f"{command}\n{log}")
        if not hint and (missing := re.search(r"No module named '([\w.]{1,100})'", log)):
            if group.spec.environment.requirements is not None:
                fix = "Add its package to `requirements`, and use `resume --retry-failed`."
            elif group.spec.environment.setup:
                fix = "Install it in the environment that `setup` activates."
            else:
                fix = (
                    "Activate an environment that has it: set `setup` to a line such as "
                    "`conda activate ml` or `source ~/venv/bin/activate`. Or name your packages "
                    "under `requirements`."
                )
            self._notice(f"The trials' Python cannot import {missing[1]}. {fix}", "no module")
        return hint

    def _crlf(self, group: Group, text: str) -> str | None:
        if not group.spec.snapshot or group.spec.environment.cwd:
            return None
        if complaint := crlf_complaint(self._objects, group.spec.snapshot.manifest, text):
            self._notice(crlf_advice(complaint))
        return complaint

    def _ignored(self, group: Group, log: str) -> str | None:
        if not group.spec.snapshot:
            return None
        missing = r"No such file|not found|does not exist|cannot (?:open|access)"
        modules = re.findall(r"No module named '([\w.]+)'", log)
        modules += (f"{b}.{a}" for a, b in re.findall(r"import name '(\w+)' from '([\w.]+)'", log))
        lines = "\n".join(re.findall(rf"(?im)^.*(?:{missing}).*$", log))
        for path, ignore_file in group.spec.snapshot.kept_back.items() if lines or modules else ():
            # A package may lie in a folder such as src, and be a compiled `name.abi3.so`.
            dotted = "." + re.sub(r"(/__init__)?\.(py|[^/]*so)$", "", path).replace("/", ".")
            if any(dotted.endswith(f".{module}") for module in modules) or re.search(
                rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", lines
            ):
                last = group.spec.environment.ignore_files[-1]
                rule = bring_back(group.spec.environment.code or Path(), path)
                hint = f"{path} was not copied, because {ignore_file} names it"
                self._notice(
                    f"{hint}. To copy it, add the line `{rule}` to {last}, or name it under `data`."
                )
                return hint
        return None
