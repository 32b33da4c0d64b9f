"""Finds a slot on this machine by the scheduler's rules. A test holds the two to the same answers.

The leases then decide, as they do for a slot that the dispatcher has chosen.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Sequence
    from typing import Any, TypeAlias

    from ..protocol import Needs, Slot, State, Terms

    Gpu: TypeAlias = dict[str, Any]  # as in a `Reading`


class Room:
    """The machine as it is now. `running` are this run's attempts, each with its group's needs."""

    def __init__(
        self,
        terms: Terms,
        gpus: Sequence[Gpu],
        running: Sequence[tuple[State, Needs | None]],
        barred: Container[str],
        since: float | None,
    ) -> None:
        self.wanted: list[str] = []  # GPUs that other runs should leave to us
        self.needed = 1  # of those, at once
        self.waits_for_others = False  # a new reading could give a slot
        self._terms = terms
        self._gpus = gpus
        self._running = running
        self._barred = barred
        self._since = since

    def slot(self, needs: Needs, *, alone: bool) -> Slot | None:
        if self._is_full(needs):
            return None
        if not needs["gpus"]:
            return {"gpus": [], "cap": None, "since": None}
        usable = [gpu for gpu in self._gpus if self._is_usable(gpu, needs)]
        usable.sort(key=lambda gpu: self._cost([gpu], needs))
        free = [gpu for gpu in usable if self._has_room(gpu, needs, alone)]
        if chosen := self._choose(free, needs):
            caps = [self._cap(gpu, needs, alone) for gpu in chosen]
            cap = None if None in caps else max(filter(None, caps))
            uuids = [gpu["uuid"] for gpu in chosen]
            return {"gpus": uuids, "cap": cap, "since": self._since, "memory": needs["memory"]}
        self.waits_for_others |= any(not self._ours(gpu) for gpu in self._gpus)
        rivalled = [gpu for gpu in usable if gpu["holders"] or gpu["claimed_since"] is not None]
        if rivalled and not self.wanted and len(usable) >= needs["gpus"]:
            self.waits_for_others = True
            wanted = rivalled if needs["gpus"] == 1 else usable[: needs["gpus"]]
            self.wanted, self.needed = sorted(gpu["uuid"] for gpu in wanted), needs["gpus"]
        return None

    def _is_full(self, needs: Needs) -> bool:
        terms, running = self._terms, self._running
        alike = sum(each is needs for _, each in running)
        cpus = sum(each["cpus"] for _, each in running if each)
        gpuless = sum(not state.get("gpus") for state, _ in running)
        limits = (len(running), terms["share"]), (len(running), terms["slots"])
        return (
            any(
                most is not None and now >= most for now, most in (*limits, (alike, needs["share"]))
            )
            or bool(needs["cpus"] and cpus + needs["cpus"] > terms["cores"])
            or (needs["by_cores"] and gpuless >= terms["cores"])
        )

    def _ours(self, gpu: Gpu) -> list[tuple[State, Needs | None]]:
        return [each for each in self._running if gpu["uuid"] in each[0].get("gpus", ())]

    def _trials(self, gpu: Gpu) -> int:
        return len(self._ours(gpu)) + len(gpu["holders"])

    def _is_usable(self, gpu: Gpu, needs: Needs) -> bool:
        """Whether only trials, ours or other runs', could keep it from us."""
        terms, total = self._terms, gpu["memory_total_mib"]
        return not (
            gpu["fault"]
            or gpu["uuid"] in self._barred
            or gpu["uuid"] in terms["barred"]
            or (terms["gpu_indices"] is not None and gpu["index"] not in terms["gpu_indices"])
            or (gpu["busy"] and (gpu["exclusive"] or not terms["use_active_gpu"]))
            or (total and total < needs["memory"])
        )

    def _cap(self, gpu: Gpu, needs: Needs, alone: bool) -> int | None:
        if alone or gpu["exclusive"]:
            return 1
        by_memory = needs["memory"] and gpu["memory_total_mib"]
        caps = self._terms["trials_per_gpu"] or (None if by_memory else 1), needs.get("cap")
        return min(filter(None, caps), default=None)

    def _has_room(self, gpu: Gpu, needs: Needs, alone: bool) -> bool:
        ours, holders, claimed = self._ours(gpu), gpu["holders"], gpu["claimed_since"]
        caps = [self._cap(gpu, needs, alone), *(state.get("cap") for state, _ in ours)]
        caps += [holder["cap"] for holder in holders]
        if any(cap and self._trials(gpu) >= cap for cap in caps):
            return False
        taken = gpu["outside_mib"] + sum(each["memory"] for _, each in ours if each)
        taken += sum(holder["memory_mib"] for holder in holders)
        total = gpu["memory_total_mib"]
        if needs["memory"] and total and needs["memory"] > total - taken:
            return False
        return claimed is None or (self._since is not None and self._since <= claimed)

    def _choose(self, best_first: list[Gpu], needs: Needs) -> list[Gpu]:
        """Of one model if possible, and no more of the idle ones than `leave_free` allows."""
        idle = [g for g in self._gpus if not (g["busy"] or g["fault"] or self._trials(g))]
        count, spare = needs["gpus"], max(0, len(idle) - self._terms["leave_free"])
        models = dict.fromkeys(gpu["name"] for gpu in best_first) if count > 1 else ()
        pools = [[g for g in best_first if g["name"] == name and not g["mig"]] for name in models]
        sets = []
        for pool in (best_first, *pools):
            too_many = [gpu for gpu in pool if gpu in idle][spare:]
            chosen = [gpu for gpu in pool if gpu not in too_many][:count]
            if len(chosen) == count:
                sets.append(sorted(chosen, key=lambda gpu: gpu["index"]))
        return min(sets, key=lambda gpus: self._cost(gpus, needs), default=[])

    def _cost(self, gpus: list[Gpu], needs: Needs) -> tuple[int, ...]:
        """Lower is better: one model, then least company, then no outsider, then the smallest."""
        mixed = len(gpus) > 1 and any(gpu["mig"] or gpu["name"] != gpus[0]["name"] for gpu in gpus)
        outsiders = sum(bool(gpu["busy"]) for gpu in gpus)
        memory = sum(gpu["memory_total_mib"] or 0 for gpu in gpus) if needs["memory"] else 0
        return mixed, sum(map(self._trials, gpus)) + outsiders, outsiders, memory
