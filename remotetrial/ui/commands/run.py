"""`run`, `resume` and `rerun`: start a run, carry on with one, or try one point again."""

from __future__ import annotations

import shlex
from argparse import Namespace

import attrs

from ...config import read_config
from ...errors import ConfigError
from ...experiment import running
from ...experiment.edits import passed_over
from ...record import Reader, RunFolder
from ...record.finding import find_run, latest_unfinished
from ..detaching import Detacher
from ..foreground import Foreground
from ..jobs import job_status
from ..naming import run_and_trial, trial_number
from ..text import complain


def run(arguments: Namespace) -> int:
    if arguments.one_trial and arguments.detach:
        raise ConfigError("--try shows a trial's output, so it cannot go with --detach.")
    config = read_config(arguments.config, arguments.overrides)
    if arguments.one_trial:
        first = {name: values[:1] for name, values in (config.search.repeat or {}).items()}
        if first:
            complain("`--try` keeps only the first value of `repeat`, also on `resume`.")
        search = attrs.evolve(config.search, trials=1, repeat=first or None)
        config = attrs.evolve(config, search=search)
    detacher = Detacher() if arguments.detach else None
    folder = running.create(config, arguments.dir, simulate=arguments.simulate)
    return Foreground(folder, detacher, one_trial=arguments.one_trial).main(config)


def resume(arguments: Namespace) -> int:
    detacher = Detacher() if arguments.detach else None
    folder = find_run(arguments.run)
    if running.is_queued(folder) and (queue := running.queue_of(folder)):
        return _resume_queue(queue, folder, arguments)
    with Reader(folder) as reader:
        for text in passed_over(reader, arguments.overrides, arguments.retry_failed, _as_options):
            complain(text)
        has_finished = reader.state() == "finished"
    is_bare = not (arguments.run or arguments.overrides or arguments.retry_failed)
    if has_finished and is_bare and (other := latest_unfinished()):
        complain(f"Only an earlier run is unfinished: remotetrial resume {other}")
    session = Foreground(folder, detacher)
    return session.main(None, overrides=arguments.overrides, retry_failed=arguments.retry_failed)


def _resume_queue(queue: RunFolder, job: RunFolder, arguments: Namespace) -> int:
    from ...experiment.queue.joining import in_turn
    from .. import queue_holder
    from .watch import watch

    if arguments.overrides:
        raise ConfigError("A queued job cannot be changed. Stop it first.")
    with in_turn(complain):
        queue_holder.start(queue)
    complain("Its queue goes on in the background, with all its jobs.")
    if arguments.detach:
        return 0
    watch(Namespace(run=str(job.path)))
    with Reader(job) as reader:
        return job_status(reader)


def rerun(arguments: Namespace) -> int:
    from ...experiment.again import create_rerun

    run, trial = run_and_trial(arguments.run, arguments.trial)
    with Reader(find_run(run)) as reader:
        number, continues = trial_number(reader, trial), arguments.continues
        made = create_rerun(reader, number, arguments.overrides, arguments.dir, continues=continues)
    folder, config, spec = made
    return Foreground(folder, one_trial=not config.search.repeat).main(config, spec=spec)


def _as_options(overrides: list[str]) -> str:
    return " ".join(f"--set {shlex.quote(each)}" for each in overrides)
