"""`exec`: runs one command on a free GPU, here in the terminal or in a queue."""

from __future__ import annotations

import os
import shutil
import threading
import time
from argparse import Namespace
from pathlib import Path

from ... import system
from ...config import read_job
from ...config.settings import Config
from ...errors import ConfigError, Error
from ...model.machine import LOCAL
from ...record import Reader, RunFolder
from ...transport import refuse_local
from ...transport.ssh.target import load_asyncssh
from ..jobs import NEVER_RAN, has_run, job_status, job_summary
from ..text import complain, place_text, say


def execute(arguments: Namespace) -> int:
    words = arguments.words[arguments.words[:1] == ["--"] :]
    if not words:
        raise ConfigError("Say what to run, as in `remotetrial exec -- python train.py`.")
    if len(words) > 1:  # PowerShell completes a name as `.\train.py`
        words = [word.replace(os.sep, "/") if _is_copied(word) else word for word in words]
    options = {
        "machines": ("--on", arguments.on),
        "gpus": ("--gpus", arguments.gpus),
        "name": ("--name", arguments.name),
    }
    config = read_job(words, options, arguments.overrides)
    refuse_local(config.machines)
    if system.has_input():
        complain("A job's standard input is empty. Put that input in a file of this folder.")
    if not arguments.detach:
        return _in_foreground(config)
    for note in config.notes:
        complain(note)
    job = _enqueue(config)
    try:
        return _await_place(job)
    finally:
        say(job.path.name)


def _is_copied(word: str) -> bool:
    """Whether it is a relative path that exists here, alone or after `--option=`."""
    path = Path(word.rpartition("=")[2])
    return bool(path.parts) and not path.anchor and os.path.exists(path)


def _in_foreground(config: Config) -> int:
    if any(each.host != LOCAL and each.transport == "asyncssh" for each in config.machines):
        # Its import waits for other programs, so ours can go on meanwhile.
        threading.Thread(target=load_asyncssh, daemon=True).start()
    from ...experiment import running
    from ..foreground import Foreground

    job = running.create(config, None, simulate=False)
    try:
        return Foreground(job).main(config)
    except Error as error:
        with Reader(job) as reader:
            if not has_run(reader):
                raise
        complain(f"remotetrial: {error}")
        return 1


def _enqueue(config: Config) -> RunFolder:
    from ...experiment import running
    from ...experiment.queue import joining
    from .. import queue_holder

    with joining.in_turn(complain):
        queue = joining.queue_for(config)
        queue_holder.start(queue, config)
        job = running.create(config, None, simulate=False)
        try:
            joining.prepare(job, config, complain)
            joining.submit(job, queue)
        except ConfigError:
            shutil.rmtree(job.path)
            raise
    return job


def _await_place(job: RunFolder) -> int:
    """Afterwards the laptop may be shut."""
    heard = 0.0
    while True:
        is_live = job.is_live()
        with Reader(job) as reader:
            run, view = reader.meta.id, reader.meta.view
            for at, message in view["news"]:
                if at > heard:
                    heard = at
                    complain(message)
            if not is_live:
                for line in job_summary(reader):
                    complain(line)
                return NEVER_RAN if job_status(reader) == NEVER_RAN else 0
            if view.get("is_placed") and (view["running"] or view["obstacle"]):
                break
        time.sleep(0.03)
    if view["running"]:
        [place] = view["running"]
        complain(f"Job {run} runs on {place_text(place['machine'], place['gpus'])}.")
    else:
        complain(f"Job {run} waits: {view['obstacle'].rstrip('.')}.")
    complain(f"Follow it with: remotetrial watch {run}")
    return 0
