"""How many trials of one shape the machines could hold if nobody used them."""

from __future__ import annotations

import bisect

from .books import MachineBooks, fewest_gpus
from .fleet import RankedMachines
from .messages import Elastic, Request
from .obstacles import Shape, limited_by_cores, own_cap, too_small, unavailable


def capacity(fleet: RankedMachines, request: Request) -> int:
    limit = fleet.limits.get(None)
    shape = Shape(request, limited=limit is not None)
    each = [capacity_on(host, shape, limit) for host in fleet.hosts.values()]
    total = _sets(each, request.nodes)
    return total if limit is None else min(total, limit)


def capacity_on(host: MachineBooks, shape: Shape, limit: int | None) -> int:
    request, cores = shape.request, host.cores or 1
    # An environment that is still being prepared will be there soon, so only a failed one counts.
    failed = host.environments.get(request.environment) is not None
    bare = Request(gpus=request.gpus, gpu_memory=request.gpu_memory)
    if failed or too_small(host, request) or unavailable(host, bare):
        return 0
    bounds = [limit, host.settings.slots, cores if limited_by_cores(host, shape) else None]
    if request.cpus:
        bounds.append(cores // request.cpus)
    if need := host.gpus_needed(request):
        shares = []
        for gpu in host.allowed_gpus():
            if not gpu.fault and gpu.uuid not in host.aside:
                total, memory = gpu.memory_total_mib, request.gpu_memory
                by_memory = total // memory if total and memory else None
                shares.append(_lowest([own_cap(host, gpu, request), by_memory]))
        ours = sum(not gpu.fault for gpu in host.gpus or ()) - host.settings.leave_free
        bounds.append(_sets(sorted(shares, reverse=True)[: max(ours, 0)], need))
    return _lowest(bounds)


def _lowest(bounds: list[int | None]) -> int:
    return min(bound for bound in bounds if bound is not None)


def _sets(shares: list[int], width: int) -> int:
    """How many trials fit when each needs one share from each of `width` different holders."""

    def too_many(trials: int) -> bool:
        return sum(min(share, trials) for share in shares) < trials * width

    return bisect.bisect_left(range(sum(shares) + 1), True, key=too_many) - 1


def could_hold(source: Elastic, request: Request) -> bool:
    """Whether the machines that `source` can bring are large enough, as far as is known."""
    return (source.gpus is None or source.gpus >= fewest_gpus(request)) and (
        source.cores is None or source.cores >= (request.cpus or 0)
    )
