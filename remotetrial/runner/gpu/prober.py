"""Getting one reading at a time, from whichever reader works on this machine."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from ..loop import Loop, Timer
from . import nvml
from .child import Child
from .devices import Device, ProbeError
from .smi import Smi

DEADLINE = 30.0  # A healthy driver without persistence mode has been seen to take 24 s.
SLOW = 2.0
_NVML_PAUSE = 60.0  # how long NVML is left alone after it failed
_WSL_FOLDER = "/usr/lib/wsl/lib"
_DRIVER_FILES = ("/proc/driver/nvidia/version", "/dev/nvidiactl")


class Prober:
    """Answers each `probe()` once, by the deadline, with the devices or a `ProbeError`.

    It has at most one child, so probes cannot pile up on a wedged driver.
    """

    def __init__(
        self,
        loop: Loop,
        *,
        environ: Mapping[str, str],
        cwd: str,
        on_result: Callable[[list[Device] | ProbeError], None],
        need_nvml: Callable[[], None],
    ) -> None:
        self._loop = loop
        self._environ = {**environ, "PATH": f"{environ.get('PATH', os.defpath)}:{_WSL_FOLDER}"}
        self._cwd = cwd
        self._on_result = on_result
        self._need_nvml: Callable[[], None] | None = need_nvml
        self._smi = Smi()
        self._child: Child | None = None
        self._deadline: Timer | None = None  # set while an answer is owed
        self._started = 0.0
        self._nvml_source: str | None = None
        self._nvml_error: str | None = None
        self._nvml_paused_until = 0.0
        self._known: dict[int, str] = {}  # each whole GPU's UUID, by index

    def probe(self) -> None:
        self._started = time.monotonic()
        self._deadline = self._loop.call_later(DEADLINE, self._time_out)
        if self._child is None:
            self._start_reader()
        elif self._child.killed:
            self._answer(ProbeError("the NVIDIA driver hangs, and the last probe is stuck in it"))
        else:
            self._child.send(b"\n")

    def use_nvml(self, source: str) -> None:
        self._nvml_source = source
        if self._deadline is not None and self._child is None:
            self._start_reader()

    def close(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        if self._child is not None:
            self._child.close()
        self._deadline = self._child = None

    def _start_reader(self) -> None:
        if self._nvml_source is not None and time.monotonic() >= self._nvml_paused_until:
            program = nvml.__loader__.get_source(nvml.__name__)  # type: ignore[union-attr]
            self._spawn('exec "$1" -I -S -c "$2"', [sys.executable, program], self._nvml_spoke)
            if self._child is not None:
                self._child.send(json.dumps(self._nvml_source).encode() + b"\n\n")
        elif self._found("PATH", "nvidia-smi"):
            self._spawn(self._smi.command(), [], self._smi_spoke)
        elif self._nvml_error is not None:
            self._answer(
                ProbeError(f"nvidia-smi is not on PATH, and NVML failed: {self._nvml_error}")
            )
        elif self._has_driver():
            self._ask_for_nvml()
        else:
            self._answer([])

    def _found(self, search_path: str, name: str) -> bool:
        folders = self._environ.get(search_path, "").split(":")
        return any(os.path.exists(f"{folder}/{name}") for folder in folders if folder)

    def _has_driver(self) -> bool:
        in_kernel = any(map(os.path.exists, _DRIVER_FILES))
        return in_kernel or self._found("LD_LIBRARY_PATH", "libnvidia-ml.so.1")

    def _ask_for_nvml(self) -> None:
        ask, self._need_nvml = self._need_nvml, None
        if ask is not None:
            ask()

    def _spawn(self, line: str, arguments: Sequence[str], spoke: Callable[[Child], None]) -> None:
        def changed() -> None:
            if child.gone:
                self._child = None
            if self._deadline is not None:
                spoke(child)

        try:
            self._child = child = Child(
                self._loop, line, arguments, environ=self._environ, cwd=self._cwd, on_change=changed
            )
        except OSError as error:
            self._answer(ProbeError(f"the GPU probe could not start: {error.strerror}"))

    def _smi_spoke(self, child: Child) -> None:
        if not child.gone:
            return
        try:
            devices = self._smi.parse(child.output)
        except ProbeError as error:
            self._answer(error)
            return
        if devices is None:
            self._start_reader()
            return
        slow = time.monotonic() - self._started > SLOW
        self._answer(devices)
        if slow or any(device.parent for device in devices):
            self._ask_for_nvml()

    def _nvml_spoke(self, child: Child) -> None:
        line, newline, rest = child.output.partition(nvml.ANSWER.encode())[2].partition(b"\n")
        answer = json.loads(line) if newline else {}
        devices = [Device(**fields) for fields in answer.get("devices", ())]
        uuids = {device.parent or device.uuid for device in devices}
        # An nvidia-smi that someone wrapped or replaced may speak of other GPUs, and has the say.
        if uuids and (not self._known or uuids.intersection(self._known.values())):
            child.output = rest
            self._answer(devices)
        elif child.gone:
            self._pause_nvml(answer.get("error", "no GPU was found"))
            self._start_reader()
        elif answer:
            child.kill()

    def _pause_nvml(self, error: str) -> None:
        self._nvml_error = error
        self._nvml_paused_until = time.monotonic() + _NVML_PAUSE

    def _time_out(self) -> None:
        if self._child is None:
            self._answer(ProbeError("nvidia-smi is not on PATH, though there is an NVIDIA driver"))
            return
        self._child.kill()
        error = f"the NVIDIA driver did not answer within {DEADLINE:g} s"
        self._pause_nvml(error)
        self._answer(ProbeError(error))

    def _answer(self, result: list[Device] | ProbeError) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
            if not isinstance(result, ProbeError):
                self._name_the_lost(result)
            self._on_result(result)

    def _name_the_lost(self, devices: Sequence[Device]) -> None:
        """A lost GPU keeps its UUID, by which the trials that were on it are booked."""
        for device in devices:
            if device.uuid.startswith("lost-"):
                device.uuid = self._known.get(device.index, device.uuid)
            else:
                self._known[device.index] = device.parent or device.uuid
