"""Driving a GPU collector on its own loop, as the runner does."""

import os
import time

from remotetrial.remote.link import gpus_in
from remotetrial.runner.gpu.collector import Collector
from remotetrial.runner.loop import Loop


def with_smi(folder):
    """An environment in which nvidia-smi is the one in `folder`."""
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


class Watch:
    """A started collector, and all that it has said."""

    def __init__(self, environ, run="run"):
        self.loop = Loop()
        self.readings = []
        self.nvml_requests = []
        self.collector = Collector(
            self.loop,
            run=run,
            environ=environ,
            cwd="/",
            on_reading=self.readings.append,
            need_nvml=lambda: self.nvml_requests.append(len(self.readings)),
        )
        self.collector.pace("waiting")
        self.collector.start()

    def until(self, condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still false, after {self.readings[-1:]}"
            timer = self.loop.call_later(0.01, lambda: None)
            self.loop.run_once()
            timer.cancel()
        return value

    @property
    def gpus(self):
        listed = gpus_in(self.readings[-1]) if self.readings else None
        return None if listed is None else list(listed)

    def first_gpu_when(self, condition):
        return self.until(lambda: self.gpus and condition(self.gpus[0]) and self.gpus[0])

    def fresh(self):
        """The GPUs as of a new look at the leases."""
        count = len(self.readings)
        self.collector.refresh()
        self.until(lambda: len(self.readings) > count)
        return self.gpus

    def acquire(self, *indices, keeper=2**30, cap=None, memory_mib=0, since=None):
        gpus = self.until(lambda: self.gpus)
        uuids = [gpus[index].uuid for index in indices]
        return self.collector.acquire(
            uuids, keeper=keeper, cap=cap, memory_mib=memory_mib, since=since
        )


def released(grant):
    """What was noted of a trial's GPUs, once it has let go of them."""
    grant.release()
    return {"peak_mib": grant.peak_mib, "shared": grant.shared}
