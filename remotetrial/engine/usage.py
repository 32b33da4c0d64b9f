"""Notes in the journal when each GPU was there to be used, for `record/usage.py`."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ..model.gpus import Gpu
from ..record import Meta
from ..record.meta import GpuUse
from .machines.host import Host

_BARRED: GpuUse = "barred"


class UsageLog:
    def __init__(self, meta: Meta, hosts: Mapping[str, Host]) -> None:
        self._meta = meta
        self._hosts = hosts
        self._seen: set[str] = set()  # machines that have begun a trial
        self._uses: dict[tuple[str, int | str], GpuUse] | None = None

    def on_begin(self, machine: str) -> None:
        """A run may be over before its second round of chores."""
        if machine not in self._seen:
            self._seen.add(machine)
            self.note(is_last=False)

    def note(self, *, is_last: bool) -> None:
        """It writes only when something has changed, and at the dispatcher's start and end."""
        before = self._uses or {}
        now = dict.fromkeys(before, _BARRED) | {
            (host.name, gpu.label): _use(host, gpu)
            for host in self._hosts.values()
            for gpu in host.gpus.values()
        }
        changed = [(*gpu, use) for gpu, use in now.items() if use != before.get(gpu, _BARRED)]
        if changed or is_last or self._uses is None:
            gpus = [] if is_last else changed  # our links are closed, but machines may go on
            self._meta.add_gpu_news({"at": time.time(), "opens": self._uses is None, "gpus": gpus})
        self._uses = now


def _use(host: Host, gpu: Gpu) -> GpuUse:
    is_left_out = not gpu.is_allowed_on(host.machine) or host.exclusions.reason(gpu.uuid)
    if gpu.fault or is_left_out or not host.is_up:
        return _BARRED
    return "others" if gpu.busy or gpu.holders else "usable"
