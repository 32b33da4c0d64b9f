"""A machine that is alone places trials where the scheduler would have."""

import random

import attrs
import pytest

from remotetrial.model.gpus import Holder
from remotetrial.runner.reserve.placing import Room
from remotetrial.scheduler import Request, Start
from tests.scheduler.rig import BOB, GB, Rig, gpus, only


def a_gpu(rng):
    fields = {"memory_total_mib": rng.choice([24 * GB] * 4 + [8 * GB, None])}
    fields |= {"name": rng.choice("AAAB"), "exclusive": rng.random() < 0.1}
    holder = Holder(user="al", pid=7, cap=rng.choice([None, 1, 2]), memory_mib=rng.choice([0, GB]))
    oddities = [
        {"busy": BOB, "outside_mib": rng.choice([GB, 20 * GB])},
        {"fault": "it fell off the bus"},
        {"holders": (holder,)},
        {"claimed_since": 1.0},
    ]
    return fields | rng.choice(oddities + [{}] * 6)


def by_the_machine(described, settings, request, needs_on):
    terms = {"share": None, "cores": 8, "barred": [], "gpu_indices": None, **settings}
    needs = {"memory": request.gpu_memory or 0, "cpus": request.cpus or 0, "share": None}
    needs["gpus"], needs["by_cores"] = needs_on
    read, running = [attrs.asdict(gpu) for gpu in gpus("a", described)], []
    while slot := Room(terms, read, running, (), None).slot(needs, alone=request.alone):
        running.append((slot, needs))
        yield slot


@pytest.mark.parametrize("seed", range(4))
def test_both_fill_a_machine_alike(seed):
    rng, filled = random.Random(seed), 0
    for _ in range(500):
        described = [a_gpu(rng) for _ in range(rng.randrange(1, 6))]
        settings = {
            "slots": rng.choice([None, None, 3]),
            "trials_per_gpu": rng.choice([None, 1, 3]),
            "use_active_gpu": rng.random() < 0.3,
            "leave_free": rng.choice([0, 0, 1, 2]),
        }
        request = {
            "gpus": rng.choice([None, 0, 1, 1, 2]),
            "gpu_memory": rng.choice([None, None, 7 * GB, 12 * GB]),
            "cpus": rng.choice([None, None, 3]),
            "alone": rng.random() < 0.1,
        }
        rig = Rig()
        rig.machine("a", described, **settings)
        if not rig.capacity_on("a", 0, Request(**request)):  # such a machine gets no reserve
            continue
        places = [start.places[0] for start in only(Start, rig.want(1, 99, **request))]
        needs_on = rig.needs_on("a", 0, Request(**request))
        slots = list(by_the_machine(described, settings, Request(**request), needs_on))
        assert [(tuple(slot["gpus"]), slot["cap"]) for slot in slots] == [
            (place.gpus, place.cap) for place in places
        ], (described, settings, request)
        filled += len(slots) > 1
    assert filled > 100
