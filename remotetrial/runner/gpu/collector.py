"""Watches a machine's GPUs, reports changes, and hands out leases on them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence

from ..loop import Loop, Timer
from . import board
from .devices import Device, ProbeError
from .leases import CLAIM_LIFE, Grant, Leases, Refused
from .owners import Owners
from .preset import Preset
from .prober import Prober
from .processes import lineage, user_name
from .visibility import indices_mislead, within_preset

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol import Reading

__all__ = ["Collector", "Grant", "Refused"]

# Seconds between probes, and between looks at other runs' leases and claims.
PACES = {"waiting": (2.0, 0.1), "running": (5.0, 1.0), "idle": (15.0, 15.0)}
_FULL = 95  # percent
_FIRST_RETRY = 0.5
_HOPELESS_AFTER = 3
_SOON = 0.02  # lets a burst of starts and ends cost one look
_LOOK_SHARE = 0.004  # of a core: a look costs more on a machine with thousands of sockets


class Collector:
    """Watches the GPUs. It calls `on_reading` at first, and then on each change."""

    def __init__(
        self,
        loop: Loop,
        *,
        run: str,
        environ: Mapping[str, str],
        cwd: str,
        on_reading: Callable[[Reading], None],
        need_nvml: Callable[[], None],
        claimant: str | None = None,
        reads_profile: bool = False,
        grants_all: bool = False,
    ) -> None:
        """With `grants_all`, Slurm has given us each GPU that we see, whoever else is on it."""
        if grants_all:
            board.scope = environ["SLURM_JOB_ID"]
        self._loop = loop
        self._on_reading = on_reading
        self._preset = Preset(loop, environ, cwd, reads_profile=reads_profile)
        # Slurm renumbers a job's GPUs, but a container daemon outside the job does not.
        self._renumbered = "SLURM_JOB_ID" in environ
        self._indices_mislead = False
        self._prober = Prober(
            loop, environ=environ, cwd=cwd, on_result=self._probed, need_nvml=need_nvml
        )
        self._leases = Leases(run, claimant)
        self._owners = Owners(grants_all)
        self._pace = "idle"
        self._active = False
        self._probing = False
        self._probed_at = -math.inf
        self._has_worked = False
        self._failures = 0
        self._error: str | None = None
        self._sent: Reading | None = None
        self._claim: tuple[list[str], float, int] = ([], 0.0, 1)
        self._claimed_at = 0.0
        self._timer: Timer | None = None
        self._timer_due = math.inf

    def start(self) -> None:
        def begin() -> None:
            self._active = True
            self._tick()

        self._preset.when_known(begin)

    def pace(self, pace: str) -> None:
        """Sets how closely to watch: a key of `PACES`."""
        faster = PACES[pace] < PACES[self._pace]
        self._pace = pace
        if faster:
            self._wake(_SOON)

    def refresh(self) -> None:
        """Sends a reading soon, even if nothing has changed."""
        self._sent = None
        self._wake(_SOON)

    def use_nvml(self, source: str) -> None:
        """Reads through pynvml, given as source text, from now on."""
        self._probed_at = -math.inf
        self._prober.use_nvml(source)
        self._wake(0)

    def acquire(
        self,
        uuids: Sequence[str],
        *,
        keeper: int,
        cap: int | None,
        memory_mib: int,
        since: float | None,
    ) -> Grant:
        """Leases all these GPUs to the trial under process `keeper`, or raises `Refused`.

        `since` is when the trial began to wait. Runs that have claimed a GPU for longer go first.
        """
        usages = self._owners.usages
        for uuid in uuids:
            if uuid not in usages:
                raise Refused(f"{uuid} is not among the GPUs that were last read")
        devices = [usages[uuid].device for uuid in uuids]
        grant = self._leases.acquire(
            devices,
            keeper=keeper,
            cap=cap,
            memory_mib=memory_mib,
            since=since,
            on_release=self._release,
        )
        grant.cuda_devices = [
            each.uuid if self._indices_mislead else str(each.index) for each in devices
        ]
        grant.nvidia_devices = list(uuids if self._renumbered else grant.cuda_devices)
        self._note_leases()
        self._wake(_SOON)
        return grant

    def claim(self, uuids: Sequence[str], since: float | None, needs: int = 1) -> None:
        """Tells other runs that this one has waited for these GPUs. No `uuids` ends the claim."""
        claim = ([], 0.0, 1) if since is None else (list(uuids), since, needs)
        if claim != self._claim:
            self._claim = claim
            self._post_claim()
            self._wake(CLAIM_LIFE / 4)

    def close(self) -> None:
        self._active = False
        if self._timer is not None:
            self._timer.cancel()
        self.claim([], None)
        for grant in self._leases.grants:
            grant.close_fds()
        self._preset.close()
        self._prober.close()

    def _release(self, grant: Grant) -> None:
        if grant not in self._leases.grants:
            return
        if not grant.shared and any(lease.cap != 1 for lease in grant.leases):
            self._look()  # A newcomer since the last look may be why it ran out of memory.
        self._leases.release(grant)
        self._note_leases()
        if grant.shared and self._busy().intersection(lease.gpu for lease in grant.leases):
            # The outsider may have been the trial itself, at work through `docker run`.
            self._probed_at = min(self._probed_at, time.monotonic() - PACES[self._pace][0] + 1)
        self._wake(_SOON)

    def _post_claim(self) -> None:
        self._claimed_at = time.monotonic()
        self._leases.claim(*self._claim)

    def _wake(self, delay: float) -> None:
        due = time.monotonic() + delay
        if self._active and due < self._timer_due:
            if self._timer is not None:
                self._timer.cancel()
            self._timer, self._timer_due = self._loop.call_later(delay, self._tick), due

    def _tick(self) -> None:
        self._timer_due = math.inf
        now, spent = time.monotonic(), time.process_time()
        self._look()
        spent = time.process_time() - spent
        self._wake(max(PACES[self._pace][1], min(1.0, spent / _LOOK_SHARE)))
        if self._claim[0]:
            if now - self._claimed_at >= CLAIM_LIFE / 4:
                self._post_claim()
            self._wake(CLAIM_LIFE / 4)
        self._publish()
        if self._probing or not self._active:
            return
        if self._until_probe() > 0:
            self._wake(self._until_probe())
        else:
            self._probing = True
            self._owners.forget_leases(now)
            self._prober.probe()

    def _until_probe(self) -> float:
        undecided = not self._has_worked and self._failures < _HOPELESS_AFTER
        interval = _FIRST_RETRY if undecided else PACES[self._pace][0]
        return self._probed_at + interval - time.monotonic()

    def _probed(self, result: list[Device] | ProbeError) -> None:
        if (
            self._preset.value == ""
        ):  # As in a Slurm job that was granted none, where nvidia-smi fails.
            result = []
        self._probing = False
        self._probed_at = time.monotonic()
        self._look()
        if isinstance(result, ProbeError):
            self._error = str(result)
            self._failures += 1
        else:
            self._error = None
            self._has_worked = True
            self._indices_mislead = indices_mislead(result)
            self._owners.see_devices(within_preset(result, self._preset.value))
            self._note_leases()
            self._note_peaks()
            self._note_strays(result)
        self._wake(self._until_probe())
        self._publish()

    def _look(self) -> None:
        try:
            self._leases.read()
        except OSError:  # Out of descriptors, say. The last look stands until the next.
            return
        self._note_leases()

    def _busy(self) -> set[int]:
        return {each.gpu for each in self._owners.usages.values() if each.busy}

    def _note_leases(self) -> None:
        self._owners.see_leases(self._leases.live, time.monotonic())
        alone = [grant for grant in self._leases.grants if not grant.shared]
        busy = self._busy() if alone else set()
        for grant in alone:
            grant.shared = any(
                lease.gpu in busy or len(self._leases.on(lease.gpu)) > 1 for lease in grant.leases
            )

    def _note_peaks(self) -> None:
        usages = {each.gpu: each for each in self._owners.usages.values()}
        for grant in self._leases.grants:
            used = [usages[each.gpu].memory_of(each) for each in grant.leases if each.gpu in usages]
            grant.peak_mib = max([grant.peak_mib or 0, *used]) or None
            if usage := any(used) and usages.get(grant.leases[0].gpu):
                load, trials = usage.device.utilization, len(self._leases.on(usage.gpu)) or 1
                # On a full GPU, each of several trials would take more if it could.
                if load is not None and not usage.busy and (trials == 1 or load < _FULL):
                    grant.load, grant.looks = grant.load + load / trials, grant.looks + 1

    def _note_strays(self, devices: Sequence[Device]) -> None:
        """A script may set CUDA_VISIBLE_DEVICES itself. MIG instances count as their whole GPU."""
        index_of = {board.key(each.uuid): each.index for each in devices}
        grants = {grant.leases[0].keeper: grant for grant in self._leases.grants}
        for device in devices if grants else ():
            for pid, _, _ in device.processes:
                for grant in filter(None, map(grants.get, lineage(pid)[1])):
                    if all(index_of.get(lease.gpu) != device.index for lease in grant.leases):
                        grant.strayed_to.add(device.index)

    def gpus(self) -> list[dict[str, Any]]:
        """As a `Reading` lists them. There are none while the probe fails."""
        leases = self._leases
        described = []
        for each in self._owners.usages.values() if self._error is None else ():
            gpu = each.describe(leases.on(each.gpu), leases.run, leases.claims.get(each.gpu))
            if rivals := sorted({(w.uid, w.needs) for w in leases.wants if w.gpu == each.gpu}):
                gpu["rivals"] = [{"user": user_name(uid), "needs": needs} for uid, needs in rivals]
            described.append(gpu)
        return described

    def _publish(self) -> None:
        if not self._has_worked and self._error is None:
            return
        reading: Reading = {
            "op": "gpus",
            "gpus": self.gpus() if self._error is None else None,
            "error": self._error,
            "hopeless": not self._has_worked and self._failures >= _HOPELESS_AFTER,
        }
        if reading != self._sent:
            self._sent = reading
            self._on_reading(reading)
