"""What is worth telling the user about the way trials behave. Each thing is said once."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import MachineError
from ..hosts.left_out import bring_back
from ..hosts.link import Link, Message
from .clues import clues, likeliest_name
from .host import Host
from .jobs import Job, JobSpec
from .run import Run
from .tally import Tally
from .trial import Attempt, Trial

_MOSTLY_EMPTY = 0.4
_HEADROOM = 1.25
_SAMPLE = 3  # trials
_LEAST_IMPORTS = 0.5  # seconds
_LARGE_SHARE = 0.25  # of a trial's time
_LONG_TRIAL = 120.0  # seconds; no imports are a large share of a longer one


def _python_call(order: Message) -> list[str] | None:
    """The interpreter and what it runs, if a fork could do that."""
    from ..runner.forked import entry

    argv = ["".join(filter(None, word)) for word in order["argv"] or ()]
    return [argv[0], *target] if (target := entry(argv)) else None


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
    def __init__(self, run: Run, hosts: dict[str, Host]) -> None:
        self._run = run
        self._hosts = hosts
        self.missing_metric: dict[int, str] = {}  # by job: how to find the metric that it lacks
        self._peaks: dict[int, tuple[int, int]] = {}  # the highest peak, and the smallest GPU
        self._lengths: dict[int, list[float]] = {}  # by job, of its first trials that succeeded

    def on_order(self, job: Job, order: Message) -> None:
        if job.spec.environment.preload and _python_call(order) is None:
            self._run.notice(
                "`preload` has no effect on this command, so trials start cold. It serves "
                "`python script.py ...` and `python -m module ...`, with no shell syntax."
            )

    def on_begin(self, attempt: Attempt) -> None:
        """Says so if trials run on the CPU here, while other machines have GPUs."""
        place = attempt.row.places[0]
        is_by_default = attempt.trial.job.spec.trial.gpus is None and not place["uuids"]
        if is_by_default and any(host.gpus for host in self._hosts.values()):
            self._run.notice(
                f"{place['machine']} has no GPU, so its trials run without one. Set `gpus: 1` to "
                "keep trials off such machines.",
                "no GPU",
            )

    def on_end(self, attempt: Attempt) -> None:
        trial, part = attempt.trial, attempt.parts[0]
        outcome = part.outcome or {}
        if outcome.get("wrote"):
            self._run.notice(
                f"Trials write into the copy of the code that they share ({outcome['wrote']}), so "
                "they may overwrite each other's files. Write under {{output_dir}} instead.",
                "wrote",
            )
        if outcome.get("deleted"):
            self._run.notice(
                f"What a trial writes into its own copy of the code ({outcome['deleted']}) is "
                "deleted when it ends. To keep a file, write it under {{output_dir}}.",
                "deleted",
            )
        if outcome.get("write_error"):
            self._run.notice(
                f"{part.machine}: part of trial {trial.row.number}'s log could not be stored: "
                f"{outcome['write_error']}. Make room there; `remotetrial gc` may help.",
                ("write", part.machine),
            )
        host, place = self._hosts.get(part.machine), attempt.row.places[0]
        if host and outcome.get("code") == 0 and "stopped" not in outcome:
            self._watch_start_up(trial, host, outcome["ended"] - outcome["started"])
            self._watch_artifacts(attempt)
        if (peak := outcome.get("peak_mib")) and host and place["cap"] == 1:
            gpu = host.gpus.get(place["uuids"][0])
            if gpu and gpu.memory_total_mib:
                highest, smallest = self._peaks.get(trial.job.number, (0, gpu.memory_total_mib))
                sizes = max(highest, peak), min(smallest, gpu.memory_total_mib)
                self._peaks[trial.job.number] = sizes

    def _watch_artifacts(self, attempt: Attempt) -> None:
        job, number = attempt.trial.job, attempt.row.trial
        patterns = job.spec.trial.artifacts
        if not patterns or attempt.note or (self._run.folder.trial(number) / "artifacts").exists():
            return
        folder = "remotetrial.output_dir()" if job.spec.function else "{{output_dir}}"
        self._run.notice(
            f"Trial {number} left no file that matches `artifacts` ({', '.join(patterns)}). Only "
            f"its output folder is searched, not its working folder: save under {folder}.",
            ("no artifacts", job.number),
        )

    def _watch_start_up(self, trial: Trial, host: Host, lasted: float) -> None:
        """After a job's first few trials, has its script's imports timed if they might matter."""
        spec, lengths = trial.job.spec, self._lengths.setdefault(trial.job.number, [])
        if len(lengths) == _SAMPLE or spec.function or spec.environment.preload:
            return
        lengths.append(lasted)
        if len(lengths) < _SAMPLE or not (host.link and spec.environment.reuse):
            return
        usual = sum(lengths) / _SAMPLE
        if _LEAST_IMPORTS <= usual <= _LONG_TRIAL and (
            argv := _python_call(trial.job.order(trial.call, trial.row.parameters))
        ):
            self._run.spawn(self._suggest_preload(host.link, trial.job, argv, usual))

    async def _suggest_preload(self, link: Link, job: Job, argv: list[str], usual: float) -> None:
        try:
            seconds = await link.call("imports", job=job.number, argv=argv, patience=5 + 2 * usual)
        except MachineError as error:  # advice is not worth a word about its own failure
            self._run.log.debug("imports_not_timed", error=str(error))
            return
        if text := preload_advice(seconds, usual):
            self._run.notice(text, "preload")

    def on_no_value(
        self, job: int, spec: JobSpec, trial: int, reason: str, tally: Tally, files: Sequence[str]
    ) -> None:
        run = self._run
        if job in self.missing_metric:
            return
        if tally.names:
            name = shlex.quote(f"metric={likeliest_name(tally.names, spec.metric)}")
            fix = f"For example, with no new training: remotetrial resume {run.id} --set {name}"
        else:
            fix = clues(run.folder, run.id, trial, spec, files)
        self.missing_metric[job] = fix
        run.notice(f"Trial {trial} ended with no value: {reason}.\n{fix}")

    def on_search_end(self, job: Job) -> None:
        peak, total = self._peaks.get(job.number, (0, 0))
        if peak and peak < total * _MOSTLY_EMPTY:
            need = math.ceil(peak * _HEADROOM / 1024)
            self._run.notice(
                f"Trials used at most {peak:,} of a GPU's {total:,} MiB. `gpu_memory: {need}GB` "
                f"or `trials_per_gpu: {min(8, max(2, total // (need * 1024)))}` would run more "
                "at once."
            )

    def kept_back(self, job: Job, log: str) -> str | None:
        """Advises on what a failed trial's log says is missing. Names it if it was ignored."""
        hint = self._ignored(job, log)
        if not hint and (missing := re.search(r"No module named '([\w.]{1,100})'", log)):
            if job.spec.environment.setup:
                fix = "Install it in the environment that `setup` activates."
            else:
                fix = (
                    "Activate an environment that has it: set `setup` to a line such as "
                    "`conda activate ml` or `source ~/venv/bin/activate`."
                )
            self._run.notice(f"The trials' Python cannot import {missing[1]}. {fix}", "no module")
        return hint

    def _ignored(self, job: Job, log: str) -> str | None:
        if not job.spec.snapshot:
            return None
        missing = r"No such file|not found|does not exist|cannot (?:open|access)"
        modules = re.findall(r"No module named '([\w.]+)'", log)
        modules += (f"{b}.{a}" for a, b in re.findall(r"import name '(\w+)' from '([\w.]+)'", log))
        lines = "\n".join(re.findall(rf"(?im)^.*(?:{missing}).*$", log))
        for path, ignore_file in job.spec.snapshot.kept_back.items() if lines or modules else ():
            # A package may lie in a folder such as src, and be a compiled `name.abi3.so`.
            dotted = "." + re.sub(r"(/__init__)?\.(py|[^/]*so)$", "", path).replace("/", ".")
            if any(dotted.endswith(f".{module}") for module in modules) or re.search(
                rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", lines
            ):
                last = job.spec.environment.ignore_files[-1]
                rule = bring_back(job.spec.environment.code or Path(), path)
                hint = f"{path} was not copied, because {ignore_file} names it"
                self._run.notice(f"{hint}. To copy it, add the line `{rule}` to {last}.")
                return hint
        return None
