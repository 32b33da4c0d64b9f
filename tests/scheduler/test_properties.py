"""Generated events, with every order and every wait checked against the oracle."""

import attrs
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from remotetrial.model.gpus import Holder
from remotetrial.model.machine import Machine
from remotetrial.scheduler import (
    Began,
    Claim,
    GpusRead,
    Limited,
    MachineDown,
    MachineRemoved,
    MachineSet,
    MachineUp,
    Paced,
    Prepared,
    Promoted,
    Recall,
    Refuse,
    Released,
    Request,
    Scheduler,
    SendAhead,
    SetAside,
    Start,
    Wanted,
    Watch,
)
from tests.scheduler.oracle import Box, Trial, World
from tests.scheduler.rig import BOB, GB, gpus

one_of = st.sampled_from
names = one_of("abc")
picks = st.integers(0, 99)
machines = st.builds(
    Machine,
    trials_per_gpu=one_of([None, 2, 3]),
    use_active_gpu=st.booleans(),
    gpu_indices=one_of([None, None, None, (0, 2)]),
    slots=one_of([None, None, None, 2]),
    leave_free=one_of([0, 0, 0, 1]),
)
GPU_STATES = [
    *[{}] * 8,
    {"name": "T4", "memory_total_mib": 8 * GB},
    {"memory_total_mib": None},
    {"exclusive": True},
    {"fault": "it needs a reset"},
    {"busy": BOB, "outside_mib": 10 * GB},
    {"holders": (Holder(user="al", pid=1, cap=2),)},
    {"holders": (Holder(user="al", pid=2, memory_mib=12 * GB),)},
    {"claimed_since": 0},
    {"claimed_since": 15},
]
readings = st.lists(one_of(GPU_STATES), max_size=4)
REQUESTS = [
    Request(),
    Request(gpus=0),
    Request(gpus=2),
    Request(gpus=1, environment="e", cpus=1),
    Request(gpus=0, cpus=2),
    Request(gpu_memory=7 * GB),
    Request(gpus=1, gpu_memory=20 * GB),
    Request(gpus=1, alone=True),
    Request(gpus=1, nodes=2),
    Request(gpus=3, cpus=3),
]


class Run(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scheduler, self.world = Scheduler(), World()
        self.apply = self.scheduler.apply
        self.demands = {}  # oldest first
        self.searches = set()
        self.queued = {}
        self.recalled = set()
        self.claims, self.watched = {}, set()
        self.now = 0

    @initialize(fleet=st.lists(st.tuples(machines, readings), min_size=2, max_size=3))
    def start(self, fleet):
        for name, (machine, reading) in zip("abc", fleet, strict=False):
            self.set_machine(name, machine)
            self.come_up(name, prepared=True)
            self.read(name, [{}, *reading][:4])

    @rule(name=names, machine=machines)
    def set_machine(self, name, machine):
        self.world.boxes.setdefault(name, Box(machine)).settings = machine
        self.apply(MachineSet(name, machine))

    @rule(name=names, prepared=st.booleans())
    def come_up(self, name, prepared):
        if box := self.world.boxes.get(name):
            box.up, box.hopeless, box.cores = True, False, 3
            box.prepared |= prepared
        self.apply(MachineUp(name, 3))
        if prepared:
            self.apply(Prepared(name, "e"))

    @rule(name=names, mishap=one_of(["down", "hopeless", "probe", "removed", "aside"]), pick=picks)
    def suffer(self, name, mishap, pick):
        if not (box := self.world.boxes.get(name)):
            return
        if mishap == "probe":
            box.unreadable = True
            self.apply(GpusRead(name, None, "it hung"))
        elif mishap == "aside":
            gpu = [None, f"{name}0", f"{name}1"][pick % 3]
            box.aside ^= {gpu}
            self.apply(SetAside(name, gpu, "quick failures" if gpu in box.aside else None))
        elif mishap == "removed":
            del self.world.boxes[name]
            self.claims.pop(name, None)
            self.watched.discard(name)
            self.apply(MachineRemoved(name))
            for booking, trial in list(self.world.trials.items()):
                if any(place.machine == name for place in trial.places):
                    self.release(booking)
            self.queued = {n: each for n, each in self.queued.items() if each[0] != name}
        else:
            box.up, box.prepared, box.hopeless = False, False, mishap == "hopeless"
            self.apply(MachineDown(name, "no route", box.hopeless))

    @rule(name=names, reading=readings)
    def read(self, name, reading):
        if box := self.world.boxes.get(name):
            box.gpus, box.unreadable = gpus(name, reading), False
        self.apply(GpusRead(name, gpus(name, reading)))

    @rule(group=one_of([None, 0, 1]), concurrency=one_of([None, 1, 3, 6]))
    def limit(self, group, concurrency):
        self.world.limits[group] = concurrency
        self.apply(Limited(group, concurrency))

    @rule(
        batch=st.lists(
            st.tuples(one_of(REQUESTS), one_of([0, 1]), one_of([1, 1, 4, 30]), picks),
            min_size=1,
            max_size=3,
        )
    )
    def want(self, batch):
        for offset, (request, group, count, pick) in enumerate(batch):
            number, urgent = self.now * 10 + offset, pick > 90
            prefer = "b" if pick % 7 == 6 else None
            self.demands[number] = Wanted(
                demand=number,
                group=group,
                request=request,
                count=count,
                urgent=urgent,
                prefer=prefer,
            )
            if count > 1:
                self.searches.add(number)
            self.apply(self.demands[number])

    @precondition(lambda self: self.demands)
    @rule(pick=picks)
    def withdraw(self, pick):
        self.apply(attrs.evolve(self.demands.pop(choose(self.demands, pick)), count=0))

    @rule(depth=one_of([1, 2, 0]))
    def pace(self, depth):
        for name in "ab":
            for request in REQUESTS:
                self.apply(Paced(name, request, depth))

    @precondition(lambda self: self.world.trials)
    @rule(pick=picks)
    def begin(self, pick):
        self.apply(Began(choose(self.world.trials, pick)))

    @precondition(lambda self: self.world.trials)
    @rule(pick=picks)
    def end(self, pick):
        """As on a machine, the first queued trial of its kind takes over the slot."""
        booking = choose(self.world.trials, pick)
        trial = self.world.trials[booking]
        self.release(booking)
        place = trial.places[0]
        for number, queued in self.queued.items():
            if queued == (place.machine, trial.group, trial.request):
                if number not in self.recalled and self.world.boxes[place.machine].up:
                    assert self.world.has_room(trial.group)
                    assert self.world.allows(trial.group, trial.request, place, None)
                del self.queued[number]
                self.world.trials[number] = trial
                self.apply(Promoted(number, place))
                return

    @precondition(lambda self: self.recalled & set(self.queued))
    @rule()
    def give_back(self):
        for number in sorted(self.recalled & set(self.queued)):
            del self.queued[number]
            self.apply(Released(number))

    def release(self, booking):
        del self.world.trials[booking]
        self.apply(Released(booking))

    @invariant()
    def decide(self):
        self.now += 1
        for order in self.scheduler.decide(self.now):
            self.obey(order)
        since = {claim.since for claim in self.claims.values()}
        assert len(since) <= 1
        for demand in self.demands.values():
            self.check_wait(demand, min(since, default=None))
        if not self.demands:
            assert not self.claims
            assert not self.watched

    def obey(self, order):
        world = self.world
        match order:
            case Start(booking, number, places, since):
                demand = self.take(number)
                assert world.has_room(demand.group)
                assert len({place.machine for place in places}) == demand.request.nodes
                for place in places:
                    assert world.allows(demand.group, demand.request, place, since)
                    box = world.boxes[place.machine]
                    for gpu in box.gpus if len(place.gpus) == 1 else ():
                        if gpu.uuid in place.gpus:
                            assert place.cap == world.cap(box, gpu, demand.request)
                assert booking not in world.trials
                world.trials[booking] = Trial(demand.group, demand.request, places)
            case SendAhead(booking, number, machine):
                demand = self.take(number)
                assert demand.request.nodes == 1
                self.queued[booking] = machine, demand.group, demand.request
            case Recall(booking):
                assert booking in self.queued.keys() - self.recalled
                self.recalled.add(booking)
            case Refuse(number, reason):
                assert not world.ever_fits(self.demands.pop(number).request), reason
            case Claim(machine, uuids):
                assert self.claims.pop(machine, Claim(machine, (), None)) != order
                if uuids:
                    self.claims[machine] = order
            case Watch(machine, waiting):
                assert (machine in self.watched) != waiting
                self.watched ^= {machine}

    def take(self, number):
        demand = self.demands[number]
        self.demands[number] = attrs.evolve(demand, count=demand.count - 1)
        if demand.count == 1:
            del self.demands[number]
        return demand

    def check_wait(self, demand, since):
        world, request, why = self.world, demand.request, self.scheduler.why(demand.demand)
        assert world.ever_fits(request)
        assert ("`concurrency` is" in why) == (not world.has_room(demand.group)), why
        if not world.has_room(demand.group):
            return
        assert any(f"{name}{tail}" in why for name in world.boxes for tail in (": ", " GPU")), why
        free = world.free_machines(demand.group, request, since)
        if len(free) >= request.nodes:
            assert "kept for an earlier, larger trial" in why or "more reason" in why, why
            assert any(
                self.may_precede(other, demand)
                and larger(other.request, request)
                and len(free) - other.request.nodes < request.nodes
                for other in self.demands.values()
            )

    def may_precede(self, first, second):
        if first.urgent != second.urgent:
            return first.urgent
        return first.demand < second.demand or bool({first.demand, second.demand} & self.searches)


def choose(numbers, pick):
    return list(numbers)[pick % len(numbers)]


def larger(first, second):
    """In at least one respect. A trial that names no memory may need a whole GPU."""

    def sizes(request):
        gpus = 1 if request.gpus is None else request.gpus
        memory = (request.gpu_memory or 99 * GB) if gpus else 0
        return gpus, memory, request.cpus or 0, request.nodes, request.alone

    return any(a > b for a, b in zip(sizes(first), sizes(second), strict=True))


TestRun = Run.TestCase
TestRun.settings = settings(max_examples=100, stateful_step_count=50)
