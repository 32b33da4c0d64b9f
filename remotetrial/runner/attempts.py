"""The attempts on this machine, from the order to start one until the order to forget it.

Everything that the dispatcher must learn is in an attempt's files. So after any cut or death
the two sides only compare what they have (`sync`), and no message needs to be replayed.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence

from . import children, disk, files, session
from .children import Failure, describe
from .environment.pool import Environments
from .environment.store import Store
from .gpu.collector import Collector
from .gpu.leases import Grant, Refused
from .keeper import tree
from .keeper.pool import Handle, Keepers
from .layout import Layout, append_state, make_folder, make_private, read_state, remove_tree
from .loop import Loop
from .rendezvous import Port, own_addresses
from .shipping import Shipment, Shipper, is_cut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .children import Done
    from .protocol import (
        Address,
        Begun,
        FromKeeper,
        Held,
        Hold,
        Launch,
        Outcome,
        Sizes,
        Slot,
        Start,
        State,
        StopCause,
    )
    from .shipping import Send

_STRANGERS_PATIENCE = 15.0
_SOCKET_PATIENCE = 2.5  # a keeper whose socket was removed makes it again within a second


class _Lacking(Failure):
    """Files that an attempt needs are not here. The text says why, if a write failed."""


class Attempt:
    """One attempt on this machine, live or ended."""

    def __init__(self, key: str, layout: Layout) -> None:
        self.key = key
        self.files = layout.attempt(key)
        self.shipment = Shipment(key, self.files)
        self.state: State = {}
        self.keeper: Handle | None = None
        self.grant: Grant | None = None
        self.port: Port | None = None
        self.wanted = True  # the dispatcher on this link knows of it
        self.is_abandoned = False  # no dispatcher will ask for it
        self.order: Start | None = None  # while it runs
        self.pruned_at: int | None = None

    @property
    def group(self) -> int:
        return int(self.state.get("lane", "0").rstrip("!"))


class Attempts:
    """Starts and stops this machine's attempts, and tells the dispatcher of them."""

    def __init__(
        self,
        loop: Loop,
        layout: Layout,
        keepers: Keepers,
        store: Store,
        environments: Environments,
        collector: Collector,
        send: Send,
    ) -> None:
        self._loop = loop
        self._layout = layout
        self._keepers = keepers
        self._store = store
        self._environments = environments
        self._collector = collector
        self._send = send
        self._boot = session.boot_mark()
        self._all: dict[str, Attempt] = {}
        self._held: dict[str, tuple[Attempt, Hold]] = {}  # booked for a trial of several machines
        self._lanes: dict[str, dict[str, Start]] = {}  # orders sent ahead, by lane and key
        self._filled: dict[str, int] = {}  # each lane's length after its latest order
        self.well_stocked = False  # the latest hand-over left enough orders for news to wait
        self._room_seen = -1.0
        self.running: dict[str, Attempt] = {}
        self.shipper = Shipper(send)
        self.on_news: Callable[[Attempt], None] | None = None  # one has reported, or ended

    # Starting

    def start(self, order: Start) -> None:
        key = order["key"]
        if key in self._all:
            if not self._all[key].wanted:  # a journal that lost its last commits has reused the key
                trouble = f"an abandoned attempt of trial {key.partition('.')[0]} is still ending"
                self._send({"op": "returned", "key": key, "trouble": trouble})
            return
        if order["slot"]:
            if self._try(order):
                self._send({"op": "began", "key": key, "at": time.time()})
        elif any(each.state.get("lane") == order["lane"] for each in self.running.values()):
            lane = self._lanes.setdefault(order["lane"], {})
            lane[key] = order
            self._filled[order["lane"]] = len(lane)
        else:
            self._send({"op": "returned", "key": key})

    def start_by_itself(self, order: Start) -> bool:
        """For the reserve. False if it cannot start now."""
        marks: State = {"by_itself": True}
        if order.get("is_guess"):
            marks["params"] = order["work"]["params"]
        return self._try(order, marks)

    def _try(self, order: Start, marks: State | None = None) -> bool:
        try:
            attempt = self._book(order, node=0)
            attempt.state, attempt.wanted = marks or {}, not marks
            master = ("127.0.0.1", attempt.port.number) if attempt.port else None
            self._launch(attempt, order, 0, master)
        except Exception as error:  # unanswered, the dispatcher would wait for ever
            trouble, lacks = self._trouble(error), isinstance(error, _Lacking)
            key = order["key"]
            self._send({"op": "returned", "key": key, "trouble": trouble, "lacks_files": lacks})
            return False
        return True

    def _trouble(self, error: Exception) -> str | None:
        """None if the machine needs no rest: another run took the GPU, or files must be sent."""
        if isinstance(error, Refused):
            self._collector.refresh()
            return None
        return describe(error) or None

    def hold(self, request: Hold) -> Held:
        order = request["start"]
        try:
            attempt = self._book(order, request["node"])
            self._held[order["key"]] = attempt, request
            if attempt.port and request["greet"]:
                attempt.port.greet(self._loop, order["signal"])
        except (Refused, Failure, OSError) as error:
            return {"trouble": self._trouble(error), "lacks_files": isinstance(error, _Lacking)}
        addresses = own_addresses() if request["greet"] else []
        return {"port": attempt.port.number if attempt.port else None, "addresses": addresses}

    def go(self, key: str, master: Address) -> None:
        attempt, request = self._held.pop(key)
        try:
            self._launch(attempt, request["start"], request["node"], master)
        except OSError as error:
            self._send({"op": "returned", "key": key, "trouble": describe(error)})
        else:
            self._send({"op": "began", "key": key, "at": time.time()})

    def _book(self, order: Start, node: int) -> Attempt:
        self._check_room()
        group, script, slot = order["work"]["group"], order["work"]["script"], order["slot"]
        objects = order["work"]["objects"]
        if not (self._environments.is_intact(group) and all(map(self._store.has, objects))):
            raise _Lacking(str(self._store.failure(objects) or ""))
        plan = self._environments.plans[group]
        attempt = Attempt(order["key"], self._layout)
        attempt.keeper = self._environments.keeper_for(group)
        try:
            if slot and slot["gpus"]:
                attempt.grant = self._collector.acquire(
                    slot["gpus"],
                    keeper=attempt.keeper.pid,
                    cap=slot["cap"],
                    memory_mib=slot.get("memory") or plan["gpu_memory"] or 0,
                    since=slot["since"],
                )
            has_launcher = "torchrun" in script or "torch.distributed." in script
            if (plan["ranks"] * plan["nodes"] > 1 or has_launcher) and not node:
                attempt.port = Port()
        except BaseException:
            self._unbook(attempt)
            raise
        return attempt

    def _check_room(self) -> None:
        now = time.monotonic()
        if now - self._room_seen > 0.5:
            if not os.path.isdir(self._layout.attempts):
                disk.make_run(self._layout)
                make_private(self._layout.attempts)
            if disk.is_full(self._layout.attempts):
                raise Failure(
                    f"the disk of {self._layout.work_dir} is full. "
                    "Make room (`remotetrial gc` may help), or set `work_dir`"
                )
            self._room_seen = now

    def _unbook(self, attempt: Attempt) -> None:
        if attempt.grant:
            attempt.grant.release()
        if attempt.port:
            attempt.port.close()
        if attempt.keeper:
            self._keepers.give_back(attempt.keeper)

    def _launch(self, attempt: Attempt, order: Start, node: int, master: Address | None) -> None:
        slot, grant, keeper, port = order["slot"], attempt.grant, attempt.keeper, attempt.port
        assert keeper and slot
        group, devices = order["work"]["group"], grant.nvidia_devices if grant else []
        plan = self._environments.plans[group]
        attempt.order = order
        attempt.state = {
            **attempt.state,
            "keeper": keeper.pid,
            "boot": self._boot,
            "at": time.time(),
            "gpus": slot["gpus"],
            "indices": [int(n) if n.isdigit() else n for n in devices],
            "cap": slot["cap"],
            "lane": order["lane"],
            "signal": order["signal"],
            "nodes": plan["nodes"],
        }
        if (image := plan.get("image")) and image["engine"] != "apptainer":
            attempt.state["engine"] = image["program"]
        try:
            if plan.get("is_job"):
                attempt.state["job"] = plan["run"]
                self._note_job(attempt)
                disk.make_run(Layout(self._layout.work_dir, plan["run"], ""))
            append_state(attempt.files, attempt.state)  # first, so no runner can miss a live trial
        except (OSError, Failure):
            self._room_seen = -1.0
            self._unbook(attempt)
            with contextlib.suppress(OSError):
                os.unlink(attempt.files + ".state")
            raise
        launch: Launch = {
            **order["work"],
            "op": "launch",
            "key": attempt.key,
            "files": attempt.files,
            "signal": order["signal"],
            "output": self._layout.output(attempt.key.partition(".")[0]),
            "signal_dir": self._layout.signal(order["signal"]),
            "node": node,
            "master": master,
            "cuda": grant.cuda_devices if grant else [],
            "nvidia": devices,
            "uuids": list(slot["gpus"]),
            "sharing": bool(grant) and slot["cap"] != 1,
            "watch": self._environments.watch(group),
            "lists_packages": not node and self._environments.is_first(group),
        }
        fds = list(grant.fds) if grant else []
        if port:
            port.hush()
            fds.append(port.lease.fileno())
        keeper.run(plan, launch, fds)
        if grant:
            grant.close_fds()
        if port:
            port.close()
        self._follow(attempt, keeper)

    def _note_job(self, attempt: Attempt) -> None:
        if "job" in attempt.state:
            self._layout.jobs[attempt.key.partition(".")[0]] = attempt.state["job"]

    def recall(self, key: str) -> None:
        """Gives back an attempt that has not begun."""
        if key in self._held:
            self._unbook(self._held.pop(key)[0])
        elif any(lane.pop(key, None) for lane in self._lanes.values()):
            self._send({"op": "returned", "key": key})

    def detach(self) -> list[Start]:
        """Gives up the orders that were sent ahead. Only a reserve may start them now."""
        sent_ahead = [order for lane in self._lanes.values() for order in lane.values()]
        self._lanes.clear()
        for key in list(self._held):
            self.recall(key)
        for attempt in self._all.values():
            attempt.wanted = False
        self.shipper = Shipper(self._send)
        return sent_ahead

    # Running and ending

    def stop(self, key: str, why: StopCause) -> None:
        self.recall(key)
        attempt = self.running.get(key)
        if attempt and attempt.keeper:
            attempt.keeper.stop(why)
        if why == "abandoned" and key in self._all:
            self._all[key].is_abandoned, self._all[key].wanted = True, False
            self.forget([key], [])

    def prune(self, attempt: Attempt, step: int) -> None:
        if attempt.pruned_at is None:
            attempt.pruned_at = step
            self.stop(attempt.key, "pruned")

    def answer(self, key: str, data: bytes) -> None:
        """The reply to a question that a function asked in its reports."""
        if key in self.running:
            path = self.running[key].files + ".answer"
            with contextlib.suppress(OSError):
                with open(path + "~", "wb") as file:
                    file.write(data)
                os.rename(path + "~", path)

    def _follow(self, attempt: Attempt, keeper: Handle | None) -> None:
        self._all[attempt.key] = self.running[attempt.key] = attempt
        attempt.keeper = keeper
        if keeper:
            keeper.listener = lambda message: self._heard(attempt, message)

    def _heard(self, attempt: Attempt, message: FromKeeper | None) -> None:
        if message is None:
            self._recover(attempt)
        elif message["op"] == "ended":
            self._ended(attempt, message["outcome"])
        elif message["op"] == "grew":
            attempt.shipment.sizes = message["sizes"]
            if attempt.wanted:
                self.shipper.offer(attempt.shipment)
            elif self.on_news:
                self.on_news(attempt)

    def _recover(self, attempt: Attempt) -> None:
        """Its keeper is gone. Unless that stored an outcome, ends whatever it left behind."""
        attempt.keeper = None
        state: State = {**attempt.state, **read_state(attempt.files)}
        if "outcome" in state:
            self._ended(attempt, state["outcome"])
            return
        left: set[int] = set()
        if self._boot and state.get("boot") == self._boot:
            # If a process has the keeper's id now, the session of that id is not ours.
            ours = None if tree.is_alive(state["keeper"]) else state["keeper"]
            left = tree.members(ours, marker=f"REMOTETRIAL_SIGNAL_ID={state['signal']}".encode())
        if left:
            tree.send(left, signal.SIGKILL)
            self._loop.call_later(0.05, lambda: self._recover(attempt))
            return
        if engine := state.get("engine"):
            from .containers.engines import remove

            children.offload(self._loop, lambda: remove(engine, state["signal"]), lambda _: None)
        prefix = attempt.key + "."
        sizes = {
            name[len(prefix) :]: os.stat(f"{self._layout.attempts}/{name}").st_size
            for name in self._names()
            if name.startswith((prefix + "std", prefix + "reports"))
        }
        outcome: Outcome = {"code": None, "lost": True, "ended": time.time(), "sizes": sizes}
        outcome["has_outputs"] = bool(files.names(self._layout.output(prefix.partition(".")[0])))
        self._ended(attempt, outcome)

    def _ended(self, attempt: Attempt, outcome: Outcome) -> None:
        del self.running[attempt.key]
        attempt.keeper = None
        if grant := attempt.grant:
            grant.release()
            outcome["peak_mib"], outcome["shared"] = grant.peak_mib, grant.shared
            if grant.looks:
                outcome["load"] = round(grant.load / grant.looks)
            outcome["strayed_to"] = sorted(grant.strayed_to)
        if attempt.pruned_at is not None:
            outcome["pruned_at"] = attempt.pruned_at
        attempt.state["outcome"] = outcome
        attempt.shipment.sizes = outcome["sizes"]
        attempt.shipment.final = True
        if "result_at" in outcome:
            attempt.shipment.elsewhere["result"] = outcome["result_at"]
        if outcome.get("lost") or outcome.get("write_error"):
            self._room_seen = -1.0
            with contextlib.suppress(Failure):
                disk.make_run(self._layout)
        self._report(attempt, self._hand_on(attempt.state))
        if attempt.is_abandoned:
            self.forget([attempt.key], [])
        elif not attempt.wanted:
            self._store_outcome(attempt)
            if self.on_news:
                self.on_news(attempt)
        attempt.order = None

    def _store_outcome(self, attempt: Attempt) -> None:
        """With what only the runner knows of it, which may end before the dispatcher is back."""
        if attempt.order:
            with contextlib.suppress(OSError):
                append_state(attempt.files, {"outcome": attempt.state["outcome"]})

    def _hand_on(self, state: State) -> str | None:
        """Gives an ended attempt's slot to the next one in its lane."""
        lane = self._lanes.get(state.get("lane", ""))
        self.well_stocked = False
        if not lane:
            return None
        key = next(iter(lane))
        slot: Slot = {"gpus": state["gpus"], "cap": state["cap"], "since": None}
        if self._try({**lane.pop(key), "slot": slot}):
            self.well_stocked = 3 * len(lane) > 2 * self._filled[state["lane"]]
            return key
        for key in list(lane):
            self.recall(key)
        return None

    def _report(self, attempt: Attempt, successor: str | None = None) -> None:
        if attempt.wanted:
            attempt.shipment.announce = False
            sent = self.shipper.offer(attempt.shipment)
            attempt.shipment.announce = not sent
            key, outcome = attempt.key, attempt.state["outcome"]
            self._send(
                {"op": "ended", "key": key, "outcome": outcome, "shipped": sent, "next": successor}
            )

    # Agreeing with the dispatcher

    def sync(
        self, known: dict[str, Sizes], reserved: Sequence[str], reply: Done[dict[str, Begun]]
    ) -> None:
        """Tells which of the `known` attempts began here, and sends them from their offsets.

        Any other attempt was given up by the dispatcher. It is ended before the reply, so that
        the dispatcher's books hold all that runs here.
        """
        deadline = time.monotonic() + _SOCKET_PATIENCE
        for name in self._names():
            key = name[: -len(".state")]
            if name.endswith(".state") and key not in self._all:
                self._adopt(key, deadline)
        known = {**{key: {} for key in reserved if self._began_by_itself(key)}, **known}
        retries = {retry: self._all[retry] for key in known for retry in self._retries(key)}
        strangers = [key for key in self._all if key not in known and key not in retries]
        for key in strangers:
            self.stop(key, "abandoned")
        deadline = time.monotonic() + _STRANGERS_PATIENCE
        shipper = self.shipper

        def settle() -> None:
            if shipper is not self.shipper:
                return
            if any(key in self.running for key in strangers) and time.monotonic() < deadline:
                self._loop.call_later(0.02, settle)
                return
            found = [self._all[key] for key in known if key in self._all]
            reply({each.key: _begun(each.state) for each in (*found, *retries.values())})
            for attempt in found:
                self.follow(attempt.key, known[attempt.key])

        settle()

    def follow(self, key: str, offsets: Sizes) -> None:
        """Sends an attempt's streams from those offsets, and its end."""
        if attempt := self._all.get(key):
            attempt.wanted, attempt.is_abandoned = True, False
            attempt.shipment.offsets = offsets
            if key in self.running:
                self.shipper.offer(attempt.shipment)
            else:
                self._report(attempt)

    def _began_by_itself(self, key: str) -> bool:
        return key in self._all and self._all[key].state.get("by_itself", False)

    def _retries(self, key: str) -> Iterator[str]:
        trial, _, number = key.partition(".")
        later = (f"{trial}.{each}" for each in itertools.count(int(number) + 1))
        return itertools.takewhile(self._began_by_itself, later)

    def _adopt(self, key: str, deadline: float) -> None:
        attempt = Attempt(key, self._layout)
        attempt.wanted = False
        state = attempt.state = read_state(attempt.files)
        self._note_job(attempt)
        at_work = "outcome" not in state and state.get("boot") in (self._boot, "")
        keeper = None
        while at_work and (keeper := self._keepers.find(state["keeper"])) is None:
            at_work = tree.is_alive(state["keeper"]) and time.monotonic() < deadline
            time.sleep(0.02 * at_work)
        self._follow(attempt, keeper)
        if attempt.keeper is None:
            self._recover(attempt)

    def forget(self, keys: list[str], finished: list[int]) -> None:
        """The dispatcher has these attempts on its disk. The `finished` trials are over."""
        for key in keys:
            if key in self._all and key not in self.running:
                self.shipper.drop(key)
                self._remove_files(self._all.pop(key))
        for trial in finished:
            with contextlib.suppress(OSError):
                os.rmdir(self._layout.output(trial))

    def _remove_files(self, attempt: Attempt) -> None:
        state, outcome = attempt.state, attempt.state["outcome"]
        streams = dict(outcome["sizes"])
        if outcome.get("lost"):
            streams.update(metrics=0, result=0, params=0, failed=0)
            remove_tree(attempt.files + ".code")
        for path in attempt.shipment.elsewhere.values():
            with contextlib.suppress(OSError):
                os.unlink(path)
        if "result" in streams:
            streams["answer"] = 0
        if "signal" in state and (outcome.get("lost") or state["nodes"] > 1):
            remove_tree(self._layout.signal(state["signal"]))
        for stream, size in {**streams, "state": 0}.items():
            with contextlib.suppress(OSError):
                if is_cut(stream, size):
                    output = self._layout.output(attempt.key.partition(".")[0])
                    make_folder(output)
                    os.rename(f"{attempt.files}.{stream}", f"{output}/{stream}.full.log")
                else:
                    os.unlink(f"{attempt.files}.{stream}")

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._layout.attempts)
        except OSError:
            return []


def _begun(state: State) -> Begun:
    """Its `Outcome` follows in a message of its own."""
    begun = state.copy()
    begun.pop("outcome", None)
    return begun
