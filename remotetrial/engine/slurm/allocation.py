"""One Slurm job of the run, and its nodes as hosts."""

from __future__ import annotations

import time
from typing import Any

import attrs

from ..machines.host import Host
from .commands import Listing
from .sizes import Size


class NodeHost(Host):
    """One node of a Slurm job. Once that job is ending, its link's ups and downs go unsaid."""

    def _announce(self, text: str) -> None:
        if not self.is_leaving:
            super()._announce(text)


@attrs.define(eq=False)
class Allocation:
    """One Slurm job of the run."""

    name: str  # Slurm's name for the job, by which it is found if `sbatch`'s answer is lost
    size: Size
    id: str | None = None
    started: bool = False  # its nodes have been hosts, so trials may be recorded there
    listing: Listing | None = None  # None until Slurm has been asked
    unseen: bool = False  # `sbatch` took it, and `squeue` has yet to list it
    nodes: list[NodeHost] = attrs.field(factory=list)
    needed_at: float = attrs.field(factory=time.monotonic)
    leaving: bool = False
    taken: bool = False  # it is ending, and not because we gave it back
    written_off: bool = False  # its trials are out of reach, so it is cancelled under them
    cancelled: bool = False
    over: bool = False  # none of its processes is left
    judged: set[int] = attrs.field(factory=set)  # the groups that it was seen to suit, or not
    unfit: set[int] = attrs.field(factory=set)

    def to_json(self) -> dict[str, Any]:
        size = attrs.asdict(self.size)
        return {"name": self.name, "size": size, "id": self.id, "started": self.started}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Allocation:
        return cls(stored["name"], Size(**stored["size"]), stored["id"], stored["started"])

    @property
    def state(self) -> str | None:
        return self.listing.state if self.listing else None

    @property
    def ending(self) -> str:
        """Slurm forgets a job some minutes after its end."""
        return f" ({self.state})" if self.state else ""

    def why_it_ended(self, log: str | None) -> str:
        if self.unseen:
            return (
                "`sbatch` succeeded, but `squeue` had no job of the name that it was given. Check "
                "that each of `options` has its value, and that the cluster does not rename jobs"
            )
        text = f"job {self.id} ended before it was ready{self.ending}"
        if log is None:
            return f"{text}, and wrote no log. `work_dir` must be on a disk that the nodes share"
        return f"{text}: {log}" if log else text

    def place(self, node: int) -> str:
        """Names a node's files and sockets. Unlike the id, it is known before `sbatch` runs."""
        return f"{self.name}.{node}"

    def host_name(self, login: str, node: int) -> str:
        return f"{login}/{self.id}" + (f".{node}" if self.size.nodes > 1 else "")

    def wait_text(self) -> str | None:
        """What Slurm says, if the job is not simply running."""
        if self.listing is None:
            return "a job is being submitted to Slurm"
        if self.state == "PENDING":
            reason = self.listing.reason
            return f"Slurm job {self.id} is pending" + (f" ({reason})" * (reason != "None"))
        if self.state == "RUNNING" or self.over:
            return None
        return f"Slurm job {self.id} is {self.state}"
