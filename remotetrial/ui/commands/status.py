"""`status`: says how one run stands."""

from __future__ import annotations

import json
import time
from argparse import Namespace
from collections import defaultdict

from ...model.wording import duration_text
from ...record import Reader
from ...record.describing import status_json
from ...record.finding import find_run
from ...record.meta import RunningLine
from ..summary import other_warnings
from ..text import counts_text, one_line, resume_hints, say, table, value_text
from ..verdict import verdict_lines


def status(arguments: Namespace) -> None:
    with Reader(find_run(arguments.run)) as reader:
        found, held = status_json(reader), reader.meta.slurm_jobs
        best, away = reader.best(), reader.folder.lock.holder_elsewhere()
        ends, hook = reader.reserve_ends(), reader.folder.hook_failure()
        starts = {row.number: row.started for row in reader.trials(state="running")}
        results = [*verdict_lines(reader, best), *other_warnings(reader, best)]
        is_over = reader.meta.is_job and found["state"] in ("finished", "stopped")
        ending = _job_ending(reader) if is_over else []
    if arguments.json:
        print(json.dumps(found, indent=2))
        return
    if ending:
        say("\n".join(filter(None, [hook, *ending])))
        return
    name = f" ({one_line(found['name'])})" if found["name"] else ""
    say(f"Run {found['id']}{name}: {found['state']}. {counts_text(found['counts'])}.")
    if away and found["state"] == "running":
        say(f"Its dispatcher is on {one_line(away['host'])}.")
    if found["error"]:
        say(found["error"])
    if hook and found["state"] != "running":
        say(hook)
    for line in (*resume_hints(found["id"], found["state"], found["counts"], ends), *results):
        say(line)
    if found["state"] != "running":
        for login, jobs in held.items():
            ids, run = ", ".join(f"job {job['id']}" for job in jobs), found["id"]
            say(f"Slurm may still hold {ids} on {login}. To cancel: remotetrial stop {run}")
        return
    if found["running"]:
        head = ["TRIAL", "MACHINE", "GPU", "TIME", "STEP", "VALUE"]
        say(
            table([head, *(_running(each, starts.get(each["trial"])) for each in found["running"])])
        )
    reasons = defaultdict(list)
    for each in found["waiting"]:
        reasons[each["reason"]].append(each["trial"])
    for reason, (first, *others) in reasons.items():
        say(f"Trial {first} {f'and {len(others)} more wait' if others else 'waits'}: {reason}")
    say(table([[m["name"], m["state"], m["reason"] or ""] for m in found["machines"]]))


def _running(line: RunningLine, started: float | None) -> list[str]:
    return [
        str(line["trial"]),
        line["machine"],
        ",".join(map(str, line["gpus"])),
        duration_text(max(0, time.time() - started)) if started else "",
        "" if line["step"] is None else str(line["step"]),
        "" if line["value"] is None else value_text(line["value"]),
    ]


def _job_ending(reader: Reader) -> list[str]:
    from ..jobs import job_summary  # it loads asyncio

    return list(job_summary(reader))
