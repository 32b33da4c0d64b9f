"""`gpus`: lists each machine's GPUs, and who is on them."""

from __future__ import annotations

import asyncio
import json
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from ...config import read_config, read_job, read_machines
from ...errors import ConfigError, MachineError
from ...model.machine import Machine
from ...model.wording import size_text
from ...record.finding import name_our_trials
from ...remote.visit import visit
from ..text import complain, say, table
from ..tools.gpu_check import GpuCheck
from ..tools.visiting import Visits


def gpus(arguments: Namespace) -> int:
    machines: dict[str, Machine] = {}
    listed = [machine for word in arguments.places for machine in _machines(word)]
    for machine in listed or read_job(["true"], {}, ()).machines:
        machines.setdefault(machine.name, machine)
    name_our_trials(found := asyncio.run(_read_all(machines)))
    if arguments.json:
        print(json.dumps(found, indent=2))
    else:
        for line in _lines(found):
            say(line)
        if not (listed or any(each["gpus"] for each in found)):
            complain("To see other machines, name them or a config: `remotetrial gpus gpu1 gpu2`.")
    return 1 if all(each["error"] for each in found) else 0


def _machines(word: str) -> Sequence[Machine]:
    """A file named like a host, such as a log called `gpu1`, must not hide that host."""
    if not re.search(r"^[^:]*/|\.(ya?ml|json)$", word.lower()):
        return read_machines([word])
    try:
        return read_config(os.path.expanduser(word)).machines
    except ConfigError as error:
        try:
            return read_machines(word)  # a file of machines only
        except ConfigError:
            raise error from None


async def _read_all(machines: dict[str, Machine]) -> list[dict[str, Any]]:
    async with Visits() as visits:
        answers = await visits.each({name: _read(visits, each) for name, each in machines.items()})
    return [
        {"machine": name, "error": str(answer), "gpus": []}
        if isinstance(answer, MachineError)
        else {"machine": name, "error": None, "gpus": answer}
        for name, answer in answers.items()
    ]


async def _read(visits: Visits, machine: Machine) -> list[dict[str, Any]]:
    if machine.slurm:
        raise MachineError("it is a Slurm login node, whose GPUs only jobs see. Ask `sinfo`.")
    async with visit(visits.transport(machine), machine) as stay:
        reading = await stay.read_gpus()
    if reading["gpus"] is None:
        raise MachineError(f"its GPUs cannot be read: {reading['error']}")
    gpu_check = GpuCheck(machine, stay.link.hello["cores"], reading)
    return [gpu.listing(gpu_check.obstacle(gpu)) for gpu in gpu_check.gpus]


def _lines(found: list[dict[str, Any]]) -> Iterator[str]:
    rows = [_row(each["machine"], gpu) for each in found for gpu in each["gpus"]]
    if rows:
        yield table([["MACHINE", "GPU", "MODEL", "MEMORY", "LOAD", "USABLE"], *rows])
    for each in found:
        if not each["gpus"]:
            yield f"{each['machine']}: {each['error'] or 'it has no GPU.'}"


def _row(machine: str, gpu: dict[str, Any]) -> list[str]:
    used, total = (gpu[f"memory_{key}_mib"] for key in ("used", "total"))
    memory = " / ".join("?" if mib is None else size_text(mib << 20) for mib in (used, total))
    verdict = f"no: {gpu['reason']}" if gpu["reason"] else "yes"
    unnamed = [
        f"{each['user'] or 'someone'}'s {'trial' if each['kind'] == 'trial' else 'process'} "
        f"{each['pid']}"
        for each in gpu["processes"]
        if each["kind"] != "desktop" and not re.search(rf"process {each['pid']}\b", verdict)
    ]
    if ours := [
        f"trial {t['trial']} of run {t['run']}" + f" ({t['name']})" * bool(t["name"])
        for t in gpu["trials"]
    ]:
        verdict += f"; yours: {', '.join(ours)}"
    elif unnamed:
        more = f" and {len(unnamed) - 3} more" if unnamed[3:] else ""
        verdict += f"; on it: {', '.join(unnamed[:3])}{more}"
    load = "?" if gpu["utilization"] is None else f"{gpu['utilization']}%"
    return [machine, str(gpu["index"]), gpu["name"].removeprefix("NVIDIA "), memory, load, verdict]
