"""The folder in which an attempt runs: a shared one, a copy of its own, or a job's folder."""

from __future__ import annotations

import contextlib
import json
import os

from .. import files, layout
from ..environment import store
from ..wire import NNI_CHECKPOINTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from ..protocol import Launch, Outcome, Plan

_NAMED = 4  # of a job's outputs


class Workplace:
    """With no `order`, it is for a shared `setup`."""

    def __init__(self, plan: Plan, order: Launch | None) -> None:
        self._plan = plan
        self._order = order
        self._is_job = bool(order and plan.get("is_job") and plan.get("own_copy"))
        self._owner: str | None = None  # once a job has been handed its folder
        self._copy: str | None = None  # one that is deleted at the end
        self.may_hold_files = bool(self._is_job or plan.get("start_from") or plan.get("resumable"))
        self._doubts: list[str] = []
        self.has_outputs = False  # from before this attempt

    def make(self) -> str:
        plan, order = self._plan, self._order
        if order is None:
            return plan["cwd"]
        if self.may_hold_files:
            from ..environment import job_folder

            source, output = plan.get("start_from"), order["output"]
            if "parent" in order and not order["node"]:
                source = f"{os.path.dirname(output)}/{order['parent']}"
                if not (files.names(source) or files.names(output)):
                    self._doubts.append(f"it started without its checkpoint: {source} is gone.")
                    source = None
            job_folder.settle(output, owner=None)
            if source and not files.names(output):
                job_folder.copy_outputs(source, output)
            self.has_outputs = bool(files.names(output))
            if plan["compat"]:
                _fill_in_checkpoints(order)
            if self._is_job:
                job_folder.vacate(order["output"])
                return self._build(order["output"])
        if plan.get("own_copy"):
            self._copy = order["files"] + ".code"
            return self._build(self._copy)
        if plan["fresh_copy"]:
            import shutil

            self._copy = order["files"] + ".code"
            shutil.copytree(plan["cwd"], self._copy, symlinks=True)
        return self._copy or plan["cwd"]

    def _build(self, folder: str) -> str:
        if code := self._plan["code"]:
            store.build(self._plan["objects"], code, folder, self._plan["origin"])
        layout.make_private(folder)
        store.link_data(folder, self._plan.get("data", {}))
        return folder

    def hand_over(self) -> list[str]:
        """Call it between `setup` and the command. Gives warnings."""
        if not (self._is_job and self._order):
            return self._doubts
        from ..environment import job_folder

        renamed = job_folder.hand_over(self._order["output"], self._order["signal"])
        self._owner = self._order["signal"]
        text = f"files that it had changed are the code's again. It keeps {', '.join(renamed[:9])}."
        return [text] * bool(renamed)

    def given(self) -> Container[str]:
        """The names in a job's folder that are not its output."""
        listed = self._order and self._is_job and files.read_given(self._order["output"])
        return set(listed["marks"]) if listed else ()

    def data(self) -> list[str]:
        """The paths in the output folder that lead to `data`. Only a job has any."""
        return list(self._plan.get("data", {})) if self._is_job else []

    def settle(self, outcome: Outcome) -> None:
        """Removes what is not to be kept, and notes in `outcome` what the attempt wrote."""
        plan, order = self._plan, self._order
        if order is None:
            return
        if self._is_job:
            from ..environment import job_folder

            with contextlib.suppress(OSError):  # the next attempt finishes it
                job_folder.settle(order["output"], self._owner)
        elif self._copy:
            began = int(outcome["started"] * 1e9)
            if outcome["code"] == 0 and (name := files.first_change(self._copy, began)):
                outcome["deleted"] = name
            layout.remove_tree(self._copy)
        elif order["watch"]:
            outcome["wrote"] = files.first_change(plan["cwd"], order["watch"])
        if plan.get("is_job"):
            with contextlib.suppress(OSError):
                names = sorted(files.names(order["output"]))[:_NAMED]
                folder = order["output"]
                outcome["outputs"] = [n + "/" * os.path.isdir(f"{folder}/{n}") for n in names]


def _fill_in_checkpoints(order: Launch) -> None:
    """For NNI's PBT. The folder came from the parent, with a generation that nobody reads now."""
    folder = f"{order['output']}/{os.path.basename(NNI_CHECKPOINTS)}"
    if NNI_CHECKPOINTS + "/" in order["params"]:
        for name in files.names(folder):
            if name.isdigit() and f'{NNI_CHECKPOINTS}/{name}"' not in order["params"]:
                layout.remove_tree(f"{folder}/{name}")
        order["params"] = order["params"].replace(NNI_CHECKPOINTS, json.dumps(folder)[1:-1])
