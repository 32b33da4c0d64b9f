"""One run's leases and claims, and the rules by which a lease is given."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable, Sequence

from . import board
from .board import Claim, Lease, Want
from .devices import FAULTS, Device

CLAIM_LIFE = 4.0  # A claim that is not renewed lapses, so a stopped runner holds nobody up.


class Refused(Exception):
    """The GPUs cannot be had now. The text says why."""


class Grant:
    """A trial's leases, one for each of its GPUs."""

    def __init__(
        self,
        leases: Sequence[Lease],
        sockets: Sequence[socket.socket],
        on_release: Callable[[Grant], None],
    ) -> None:
        self.leases = leases
        self.cuda_devices: list[str] = []
        self.nvidia_devices: list[str] = []
        self.peak_mib: int | None = None
        self.load, self.looks = 0.0, 0  # the sum of its shares of the GPU's time, and their number
        self.shared = False
        self.strayed_to: set[int] = set()  # GPUs that are not its own, on which it was seen
        self._sockets = sockets
        self._on_release = on_release

    @property
    def fds(self) -> list[int]:
        """Other runs see the leases for as long as any process has these open."""
        return [each.fileno() for each in self._sockets]

    def close_fds(self) -> None:
        for each in self._sockets:
            each.close()
        self._sockets = []

    def release(self) -> None:
        """To be called when the trial's processes are gone."""
        self.close_fds()
        self._on_release(self)


class Leases:
    """The board as one run sees it. `live` and `claims` are as of the last `read`.

    A run that knows a machine by two names has two runners there. Each counts the other's leases,
    but they claim as one `claimant`, or each would wait for the other.
    """

    def __init__(self, run: str, claimant: str | None = None) -> None:
        self.run = board.key(run)
        self._claimant = board.key(claimant or run)
        self.grants: list[Grant] = []
        self.live: list[Lease] = []
        self.claims: dict[int, int] = {}  # by GPU: since when the first other run has waited
        self.wants: list[Want] = []  # of other users
        self._released: set[str] = set()  # A keeper may report its trial's end before it exits.
        self._claim_sockets = contextlib.ExitStack()

    def read(self) -> None:
        posted, claims, wants = board.read()
        leases = {lease.name: lease for lease in posted}
        self._released.intersection_update(leases)
        leases.update((lease.name, lease) for grant in self.grants for lease in grant.leases)
        self.live = [lease for name, lease in leases.items() if name not in self._released]
        self.claims = {}
        now = time.time()
        self.wants = [w for w in wants if w.uid != os.geteuid() and w.expiry / 1e6 > now]
        for claim in claims:
            # The upper bound keeps a stopped runner's claim from reviving if the clock steps back.
            if claim.run != self._claimant and 0 < claim.expiry / 1e6 - now < 2 * CLAIM_LIFE:
                self.claims[claim.gpu] = min(claim.since, self.claims.get(claim.gpu, claim.since))

    def on(self, gpu: int) -> list[Lease]:
        return [lease for lease in self.live if lease.gpu == gpu]

    def acquire(
        self,
        devices: Sequence[Device],
        *,
        keeper: int,
        cap: int | None,
        memory_mib: int,
        since: float | None,
        on_release: Callable[[Grant], None],
    ) -> Grant:
        leases = [
            Lease.new(
                board.key(each.uuid), self.run, keeper, 1 if each.exclusive else cap, memory_mib
            )
            for each in devices
        ]
        try:
            with board.mutexes([lease.gpu for lease in leases]), contextlib.ExitStack() as undo:
                posted = (board.post(lease.name) for lease in leases)
                sockets = [undo.enter_context(each) for each in posted if each is not None]
                grant = Grant(leases, sockets, on_release)
                self.grants.append(grant)
                undo.callback(self.release, grant)
                self.read()
                for device, lease in zip(devices, leases):
                    obstacle = self._obstacle(device, lease, since)
                    if obstacle is not None:
                        raise Refused(f"GPU {device.index}: {obstacle}")
                undo.pop_all()
        except OSError as error:
            raise Refused(f"the GPUs could not be reserved: {error.strerror}") from error
        return grant

    def _obstacle(self, device: Device, wanted: Lease, since: float | None) -> str | None:
        if device.fault is not None:
            return FAULTS[device.fault]
        leases = self.on(wanted.gpu)  # `wanted` is among them.
        cap = min((lease.cap for lease in leases if lease.cap), default=None)
        if cap is not None and len(leases) > cap:
            return f"{len(leases) - 1} running there already, and the lowest cap is {cap}"
        reserved = sum(lease.memory for lease in leases)
        if device.total is not None and reserved > device.total:
            free = device.total - reserved + wanted.memory
            return f"{wanted.memory} MiB are needed, and {free} MiB are not reserved"
        claimed = self.claims.get(wanted.gpu)
        if claimed is not None and (since is None or claimed < board.microseconds(since)):
            return "another run has waited longer for it"
        return None

    def release(self, grant: Grant) -> None:
        self.grants.remove(grant)
        self._released.update(lease.name for lease in grant.leases)
        self.live = [lease for lease in self.live if lease.name not in self._released]

    def claim(self, uuids: Sequence[str], since: float, needs: int = 1) -> None:
        """Replaces this run's claims with no gap between the old and the new."""
        expiry = board.microseconds(time.time() + CLAIM_LIFE)
        with self._claim_sockets:
            self._claim_sockets = contextlib.ExitStack()
            for uuid in uuids:
                claim = Claim(board.key(uuid), self._claimant, board.microseconds(since), expiry)
                for name in (claim.name, Want(claim.gpu, os.geteuid(), needs, expiry).name):
                    with contextlib.suppress(OSError):  # Without these, a run only loses its turn.
                        if (posted := board.post(name)) is not None:
                            self._claim_sockets.enter_context(posted)
