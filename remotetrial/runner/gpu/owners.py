"""Telling trials from desktops and from other people's work.

The probe lags the trials, and in a container it shows foreign process ids or none. So whatever
appears on a GPU while a lease is held there is put down to that lease, unless it is known to be
someone else's. If it outlasts the lease by more than a grace, it was someone else's after all.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from . import board
from .board import Lease
from .devices import FAULTS, Device
from .processes import is_another_users, lineage, named_keeper, user_name

GRACE = 5.0  # for the driver to forget a trial that has ended
_TINY_MIB = 64  # less than any CUDA context that computes
_UNEXPLAINED_MIB = 1024  # what may be in use with no compute process; twice that with a display
_COHERENT = r"\bG[HB]\d{2,3}\b"  # GH200, GB200 and GB10, whose memory the kernel manages
_DESKTOP_PROGRAM = (
    r"(?i)[a-z]:\\(?!.*python)|(.*/)?("
    r"x|xorg|xwayland|kwin\w*|plasmashell|gnome-[\w-]+|mutter[\w-]*|cinnamon|sway|hyprland|"
    r"nautilus|ptyxis|xdg-desktop-portal[\w-]*|snapd-desktop-integration|firefox[\w-]*|"
    r"chrome|chromium|steamwebhelper|nxnode\.bin|rustdesk|sunshine"
    r")( |$)|.* --type=gpu-process"
)


class _Process:
    def __init__(self, pid: int, name: str, memory: int | None, uid: int | None) -> None:
        self.pid = pid
        self.name = "".join(each if each.isprintable() else "?" for each in name[:200])
        self.memory = memory
        self.uid = uid
        self.kind = "outsider"
        self.suspects: set[str] = set()  # the leases whose trial it may belong to

    def describe(self) -> dict[str, object]:
        return {
            "pid": self.pid,
            "user": None if self.uid is None else user_name(self.uid),
            "name": self.name,
            "memory_mib": self.memory,
            "kind": self.kind,
        }

    def __str__(self) -> str:
        owner = "" if self.uid is None else f"{user_name(self.uid)}'s "
        unnamed = not self.name or self.name.startswith("[")
        program = "" if unnamed else f" ({os.path.basename(self.name)[:40]})"
        return f"{owner}process {self.pid}{program}"


class Usage:
    """Who uses how much of one device, as of one probe."""

    def __init__(
        self,
        device: Device,
        *,
        nearby: Sequence[Lease],
        keepers: dict[int, list[Lease]],
        before: Usage | None,
        is_ours: bool,
    ) -> None:
        self.device = device
        self._is_ours = is_ours
        self.gpu = board.key(device.uuid)
        self._nearby = {lease.name for lease in nearby}
        known = {each.pid: each for each in before._processes} if before else {}
        self._processes: list[_Process] = [
            _identify(*listed, nearby, keepers, known.get(listed[0])) for listed in device.processes
        ]
        computing = sum(each.memory or 0 for each in self._processes if each.kind != "desktop")
        self._unexplained: int = max(0, (device.used or 0) - computing)
        self._unlisted_of_trials = 0
        if nearby:
            earlier = before._unexplained if before else 0
            self._unlisted_of_trials = max(0, self._unexplained - earlier)
            self._unexplained -= self._unlisted_of_trials

    @property
    def _is_cache(self) -> bool:
        """Whether memory with no process is only the kernel's cache, as on a Grace superchip."""
        return bool(re.search(_COHERENT, self.device.name)) and not self.device.utilization

    @property
    def busy(self) -> str | None:
        if self._is_ours:
            return None
        outsiders = [each for each in self._processes if each.kind == "outsider"]
        if outsiders:
            largest = max(outsiders, key=lambda each: each.memory or 0)
            return f"{largest} and {len(outsiders) - 1} more" if outsiders[1:] else str(largest)
        usual = _UNEXPLAINED_MIB * (2 if self.device.display else 1)
        if self._unexplained > usual and not self._is_cache:
            return f"an unlisted process with {self._unexplained} MiB"
        return None

    def memory_of(self, lease: Lease) -> int:
        """What is known to be that trial's."""
        listed = sum(each.memory or 0 for each in self._processes if each.suspects == {lease.name})
        return listed + (self._unlisted_of_trials if self._nearby == {lease.name} else 0)

    def _outside(self, leases: Sequence[Lease]) -> int:
        """Memory beyond the reservations. That of trials which may have ended counts as free."""
        if self.device.used is None:
            return 0
        others = sum(each.memory or 0 for each in self._processes if each.kind == "outsider")
        live = {lease.name for lease in leases}
        excess = sum(max(0, self.memory_of(lease) - lease.memory) for lease in leases)
        if self._nearby <= live:  # Which trial uses what may be unknown, but the sum is not.
            of_trials = self.device.used - others - self._unexplained
            excess = max(excess, of_trials - sum(lease.memory for lease in leases))
        outside = others + self._unexplained * (not self._is_cache)
        return excess if self._is_ours else outside + excess

    def describe(self, leases: Sequence[Lease], run: int, claimed: int | None) -> dict[str, object]:
        """The fields of `model.gpus.Gpu`, given the leases that are on it now."""
        device = self.device
        return {
            "index": device.index,
            "uuid": device.uuid,
            "name": device.name,
            "memory_total_mib": device.total,
            "memory_used_mib": device.used,
            "utilization": device.utilization,
            "processes": [each.describe() for each in self._processes],
            "mig": device.parent is not None,
            "exclusive": device.exclusive,
            "fault": device.fault and FAULTS[device.fault],
            "busy": self.busy,
            "outside_mib": self._outside(leases),
            "holders": [
                {
                    "user": user_name(lease.uid),
                    "pid": lease.keeper,
                    "cap": lease.cap or None,
                    "memory_mib": lease.memory,
                }
                for lease in leases
                if lease.run != run
            ],
            "claimed_since": None if claimed is None else claimed / 1e6,
        }


def _identify(
    pid: int,
    name: str,
    memory: int | None,
    nearby: Sequence[Lease],
    keepers: dict[int, list[Lease]],
    before: _Process | None,
) -> _Process:
    uid, pids = lineage(pid)
    process = _Process(pid, name, memory, uid)
    keeper = next((each for each in pids if each in keepers), None)
    if keeper is None and nearby and before is None:
        keeper = next((each for each in map(named_keeper, pids[:-1]) if each in keepers), None)
    desktop = re.match(_DESKTOP_PROGRAM, name[:1000]) is not None
    if keeper is not None:
        process.suspects = {lease.name for lease in keepers[keeper][-1:]}
    elif before is not None:  # It may have lost its keeper or ended since; its origin stays.
        recent = {lease.name for leases in keepers.values() for lease in leases}
        process.suspects = before.suspects & recent
        process.uid = before.uid if uid is None else uid
    elif not pids and not desktop:
        not_ours = os.geteuid() if is_another_users(pid) else None
        process.suspects = {lease.name for lease in nearby if lease.uid != not_ours}
    if process.suspects:
        process.kind = "trial"
    elif desktop or (memory is not None and 0 < memory < _TINY_MIB):
        process.kind = "desktop"
    return process


class Owners:
    """Works out whose each process on a GPU is, from the recent leases and the last probes."""

    def __init__(self, are_ours: bool = False) -> None:
        self._are_ours = are_ours
        self.usages: dict[str, Usage] = {}  # by UUID
        self._live: dict[str, Lease] = {}
        self._ended: list[tuple[float, Lease]] = []

    def see_leases(self, leases: Sequence[Lease], now: float) -> None:
        live = {lease.name: lease for lease in leases}
        self._ended += [(now, lease) for name, lease in self._live.items() if name not in live]
        self._live = live

    def forget_leases(self, probe_start: float) -> None:
        """Drops the leases that ended too long ago to explain what a probe will see."""
        self._ended = [each for each in self._ended if each[0] > probe_start - GRACE]

    def see_devices(self, devices: Sequence[Device]) -> None:
        recent = [*(lease for _, lease in self._ended), *self._live.values()]
        usages = {}
        for device in devices:
            # Where a MIG instance's memory is unknown, it shows its siblings' processes too.
            blurred = device.parent is not None and device.used is None
            siblings = [each for each in devices if each.parent == device.parent and blurred]
            gpus = {board.key(each.uuid) for each in (device, *siblings)}
            nearby = [lease for lease in recent if lease.gpu in gpus]
            keepers: dict[int, list[Lease]] = {}
            for lease in recent + nearby:  # A keeper's newest lease on this device comes last.
                keepers.setdefault(lease.keeper, []).append(lease)
            before = self.usages.get(device.uuid)
            usages[device.uuid] = Usage(
                device, nearby=nearby, keepers=keepers, before=before, is_ours=self._are_ours
            )
        self.usages = usages
