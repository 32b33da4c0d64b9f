"""The placement rules again, by brute force, sharing no code with the scheduler."""

import itertools

import attrs

from remotetrial.scheduler import Place


@attrs.define
class Box:
    settings: object
    cores: int | None = None
    up: bool = False
    hopeless: bool = False
    gpus: tuple | None = None
    unreadable: bool = False
    prepared: bool = False
    aside: set = attrs.field(factory=set)


@attrs.frozen
class Trial:
    group: int
    request: object
    places: tuple


@attrs.define
class World:
    boxes: dict = attrs.field(factory=dict)
    limits: dict = attrs.field(factory=dict)
    trials: dict = attrs.field(factory=dict)

    def has_room(self, group):
        groups = [trial.group for trial in self.trials.values()]
        counts = {None: len(groups), group: groups.count(group)}
        return all(
            self.limits.get(key) is None or n < self.limits[key] for key, n in counts.items()
        )

    def need(self, box, request):
        if request.gpus is None:
            return 1 if request.gpu_memory or box.gpus != () else 0
        return request.gpus

    def cap(self, box, gpu, request):
        if request.alone or gpu.exclusive:
            return 1
        packed = request.gpu_memory and gpu.memory_total_mib
        return box.settings.trials_per_gpu or (None if packed else 1)

    def allows(self, group, request, place, since):
        """Whether one more trial at this place breaks no rule."""
        box = self.boxes[place.machine]
        here = [
            (trial.request, each)
            for trial in self.trials.values()
            for each in trial.places
            if each.machine == place.machine
        ]
        if not box.up or None in box.aside or (request.environment and not box.prepared):
            return False
        if request.gpus != 0 and (box.gpus is None or box.unreadable):
            return False
        if len(set(place.gpus)) != self.need(box, request):
            return False
        slots = box.settings.slots
        if slots and len(here) >= slots:
            return False
        bounds = slots, place.gpus, request.cpus, self.limits.get(None), self.limits.get(group)
        if not any(bounds) and sum(not each.gpus for _, each in here) >= box.cores:
            return False
        if request.cpus and request.cpus + sum(each.cpus or 0 for each, _ in here) > box.cores:
            return False
        if not place.gpus:
            return True
        used = {uuid for _, each in here for uuid in each.gpus}
        idle = {g.uuid for g in box.gpus if not (g.busy or g.fault or g.holders or g.uuid in used)}
        if idle & set(place.gpus) and len(idle - set(place.gpus)) < box.settings.leave_free:
            return False
        return self.large_enough(box, request) and all(
            self.gpu_allows(box, gpu, request, since, [h for h in here if gpu.uuid in h[1].gpus])
            for gpu in box.gpus
            if gpu.uuid in place.gpus
        )

    def gpu_allows(self, box, gpu, request, since, ours):
        caps = [self.cap(box, gpu, request)]
        caps += [place.cap for _, place in ours] + [holder.cap for holder in gpu.holders]
        memory = sum(each.gpu_memory or 0 for each, _ in ours) + gpu.outside_mib
        memory += sum(holder.memory_mib for holder in gpu.holders) + (request.gpu_memory or 0)
        return (
            self.suits(box, gpu, request)
            and not gpu.fault
            and gpu.uuid not in box.aside
            and not (gpu.busy and (gpu.exclusive or not box.settings.use_active_gpu))
            and all(cap is None or len(ours) + len(gpu.holders) < cap for cap in caps)
            and not (request.gpu_memory and memory > (gpu.memory_total_mib or memory))
            and (gpu.claimed_since is None or (since is not None and since <= gpu.claimed_since))
        )

    def suits(self, box, gpu, request):
        indices, total = box.settings.gpu_indices, gpu.memory_total_mib
        return (indices is None or gpu.index in indices) and (
            total is None or total >= (request.gpu_memory or 0)
        )

    def large_enough(self, box, request):
        if box.cores is not None and (request.cpus or 0) > box.cores:
            return False
        need = self.need(box, request)
        if box.gpus is None or not need:
            return True
        suitable = sum(self.suits(box, gpu, request) for gpu in box.gpus)
        return need <= min(suitable, len(box.gpus) - box.settings.leave_free)

    def ever_fits(self, request):
        usable = [
            b for b in self.boxes.values() if not b.hopeless and self.large_enough(b, request)
        ]
        return len(usable) >= request.nodes

    def free_machines(self, group, request, since):
        """Those on which some set of GPUs would do."""
        return [
            name
            for name, box in self.boxes.items()
            if any(
                self.allows(group, request, Place(name, uuids), since)
                for uuids in itertools.combinations(
                    [gpu.uuid for gpu in box.gpus or ()], self.need(box, request)
                )
            )
        ]
