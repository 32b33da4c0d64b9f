"""Reads the GPUs through nvidia-smi. This reader is tried first."""

from __future__ import annotations

import itertools
import re

from .devices import Device, ProbeError, lost_device

_FIELDS = "index uuid memory.total memory.used utilization.gpu compute_mode display_active"
_NEWER_FIELDS = "mig.mode.current gpu_recovery_action"  # since drivers 450 and 570
_APPS = "--query-compute-apps=gpu_uuid,pid,used_memory,process_name"
_CSV = "--format=csv,noheader,nounits"
_MARK = "remotetrial-status"
_LOST = "Unable to determine the device handle"
_BAD_ARGUMENT = 2
_NOT_FOUND = 6


class Smi:
    """Writes the nvidia-smi command and reads its output, adapting to what the driver knows.

    `parse` returns None when `command` has changed and should be run again at once.
    """

    def __init__(self) -> None:
        self._newer_fields = _NEWER_FIELDS.split()
        self._list_instances = False
        self._one_by_one = False

    @property
    def _fields(self) -> list[str]:
        return [*_FIELDS.split(), *self._newer_fields, "name"]  # last, as it may hold commas

    def command(self) -> str:
        gpus = self._ask(f"--query-gpu={','.join(self._fields)} {_CSV}")
        instances = "nvidia-smi -L; " if self._list_instances else ""
        return f"{gpus}; echo; echo {_MARK} $s; {instances}{self._ask(f'{_APPS} {_CSV}')}"

    def _ask(self, query: str) -> str:
        if not self._one_by_one:
            return f"nvidia-smi {query}; s=$?"
        return (
            f"i=0; while [ $i -lt 32 ]; do nvidia-smi -i $i {query}; s=$?; "
            f"case $s in {_NOT_FOUND}|{_BAD_ARGUMENT}) break;; esac; i=$((i+1)); done"
        )

    def parse(self, output: bytes) -> list[Device] | None:
        """Believes rows over the exit status: 14 comes with good rows, and 0 with lost GPUs."""
        head, _, tail = output.decode(errors="replace").partition(f"\n{_MARK} ")
        status, *details = tail.split("\n")
        lines = [line.strip() for line in head.split("\n") if line.strip()]
        rows = [row for row in map(self._row, lines) if row]
        lost = {line for line in lines if line.startswith(_LOST)}

        if not rows:
            if _number(status) == _BAD_ARGUMENT and self._newer_fields:
                self._newer_fields.pop()  # One unknown field spoils the whole query.
                return None
            if lost and not self._one_by_one:
                self._one_by_one = True  # So can one lost GPU.
                return None
            self._one_by_one = False
            said = " ".join(dict.fromkeys(lines))[:300] or "it printed nothing"
            raise ProbeError(f"nvidia-smi failed (exit status {status[:3] or 'unknown'}): {said}")
        if not self._list_instances and any(map(_in_mig_mode, rows)):
            self._list_instances = True
            return None

        devices = [device for row in rows for device in _devices(row, details)]
        taken = {device.index for device in devices}
        gaps = (index for index in itertools.count() if index not in taken)
        devices += map(lost_device, itertools.islice(gaps, len(lost)))
        unique = {device.uuid: device for device in devices}
        return sorted(unique.values(), key=lambda device: device.index)

    def _row(self, line: str) -> dict[str, str] | None:
        fields = self._fields
        cells = [cell.strip() for cell in line.split(",", len(fields) - 1)]
        if len(cells) < len(fields) or _number(cells[0]) is None:
            return None
        return dict(zip(fields, cells))


def _number(cell: str) -> int | None:
    match = re.fullmatch(r"\s*([0-9]{1,12})( MiB| %)?\s*", cell)
    return int(match[1]) if match else None


def _in_mig_mode(row: dict[str, str]) -> bool:
    return row.get("mig.mode.current") == "Enabled"


def _devices(row: dict[str, str], details: list[str]) -> list[Device]:
    index = int(row["index"].split()[0])
    uuid = row["uuid"]
    fault = _fault(row)
    if not re.fullmatch(r"[\w-]+", uuid):
        if fault or "Error" in uuid or "lost" in uuid:
            return [lost_device(index)]
        uuid = f"unnamed-{index}"  # Some Jetsons have no UUID.
    gpu = Device(
        index,
        uuid,
        row["name"],
        total=_number(row["memory.total"]),
        used=_number(row["memory.used"]),
        utilization=_number(row["utilization.gpu"]),
        processes=_processes(row["uuid"], details),
        exclusive=row["compute_mode"].startswith("Exclusive"),
        display=row["display_active"] == "Enabled",
        fault=fault,
    )
    if not _in_mig_mode(row) or fault:
        return [gpu]
    instances = _instances(gpu, details)
    gpu.fault = "unsliced"
    return instances or [gpu]


def _fault(row: dict[str, str]) -> str | None:
    action = row.get("gpu_recovery_action", "")
    if "[GPU is lost]" in row.values():
        return "lost"
    if "[GPU requires reset]" in row.values() or re.search("Reset|Reboot", action):
        return "reset"
    return "prohibited" if row["compute_mode"] == "Prohibited" else None


def _processes(uuid: str, details: list[str]) -> list[tuple[int, str, int | None]]:
    found = []
    for line in details:
        cells = [cell.strip() for cell in line.split(",", 3)]
        pid = _number(cells[1]) if len(cells) == 4 and cells[0] == uuid else None
        if pid is not None:
            found.append((pid, cells[3], _number(cells[2])))
    return found


def _instances(gpu: Device, details: list[str]) -> list[Device]:
    """nvidia-smi names the instances, but gives processes and memory only for their parent."""
    found = []
    under_it = False
    for line in details:
        match = re.match(r"\s+(MIG \S+)\s+Device\s+\d+: \(UUID: (MIG-[\w/-]+)\)", line)
        if line.startswith("GPU "):
            under_it = f"(UUID: {gpu.uuid})" in line
        elif match and under_it:
            name = f"{gpu.name} {match[1]}"
            found.append(
                Device(gpu.index, match[2], name, processes=gpu.processes, parent=gpu.uuid)
            )
    return found
