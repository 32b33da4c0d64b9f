"""The attempts on this machine, from the order to start one until the order to forget it.

Everything that the dispatcher must learn is in an attempt's files. So after any cut or death
the two sides only compare what they have (`sync`), and no message needs to be replayed.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable

from . import files, session, tree
from .children import Failure, describe
from .environments import Environments
from .gpu.collector import Collector, Grant, Refused
from .keepers import Handle, Keepers
from .layout import Layout, append_state, make_folder, read_state, remove_tree
from .loop import Loop
from .rendezvous import Port
from .shipping import Shipment, Shipper, is_cut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

LEAST_FREE = 16 << 20
_STRANGERS_PATIENCE = 15.0


class Attempt:
    def __init__(self, key: str, layout: Layout) -> None:
        self.key = key
        self.files = layout.attempt(key)
        self.shipment = Shipment(key, self.files)
        self.state: Message = {}  # what its state file says
        self.order: Message = {}  # empty for an attempt that an earlier runner started
        self.keeper: Handle | None = None
        self.grant: Grant | None = None
        self.port: Port | None = None
        self.wanted = True  # the dispatcher on this link knows of it


class Attempts:
    def __init__(
        self,
        loop: Loop,
        layout: Layout,
        keepers: Keepers,
        environments: Environments,
        collector: Collector,
        send: Callable[..., None],
    ) -> None:
        self._loop = loop
        self._layout = layout
        self._keepers = keepers
        self._environments = environments
        self._collector = collector
        self._send = send
        self._boot = session.boot_mark()
        self._all: dict[str, Attempt] = {}
        self._held: dict[str, Attempt] = {}  # booked for a trial of several machines
        self._lanes: dict[str, dict[str, Message]] = {}  # orders sent ahead, by lane and key
        self._filled: dict[str, int] = {}  # each lane's length after its latest order
        self.well_stocked = False  # the latest hand-over left enough orders for news to wait
        self._room_seen = -1.0
        self.running: dict[str, Attempt] = {}
        self.shipper = Shipper(send)

    # Starting

    def start(self, order: Message) -> None:
        key = order["key"]
        if key in self._all:
            if not self._all[key].wanted:  # a journal that lost its last commits has reused the key
                trouble = f"an abandoned attempt of trial {key.partition('.')[0]} is still ending"
                self._send({"op": "returned", "key": key, "trouble": trouble})
            return
        if "gpus" in order:
            if self._try(order):
                self._send({"op": "began", "key": key, "at": time.time()})
        elif any(each.state.get("lane") == order["lane"] for each in self.running.values()):
            lane = self._lanes.setdefault(order["lane"], {})
            lane[key] = order
            self._filled[order["lane"]] = len(lane)
        else:
            self._send({"op": "returned", "key": key})

    def _try(self, order: Message) -> bool:
        try:
            self._launch(self._book(order))
        except Exception as error:  # unanswered, the dispatcher would wait for ever
            self._send({"op": "returned", "key": order["key"], **self._refusal(error)})
            return False
        return True

    def _refusal(self, error: Exception) -> Message:
        if isinstance(error, Refused):
            self._collector.refresh()
            return {"taken": True}
        return {"trouble": describe(error)}

    def hold(self, order: Message) -> Message:
        """Books one machine's part of a trial, until `go` or `recall`."""
        try:
            attempt = self._held[order["key"]] = self._book(order)
            if attempt.port and order["greet"]:
                attempt.port.greet(self._loop, order["signal"])
        except (Refused, Failure, OSError) as error:
            return self._refusal(error)
        return {"port": attempt.port and attempt.port.number}

    def go(self, key: str, master: list[object]) -> None:
        attempt = self._held.pop(key)
        attempt.order["master"] = master
        try:
            self._launch(attempt)
        except OSError as error:
            self._send({"op": "returned", "key": key, **self._refusal(error)})
        else:
            self._send({"op": "began", "key": key, "at": time.time()})

    def _book(self, order: Message) -> Attempt:
        self._check_room()
        plan = self._environments.plans[order["job"]]
        attempt = Attempt(order["key"], self._layout)
        attempt.order = order
        attempt.keeper = self._environments.keeper_for(order["job"])
        try:
            if order["gpus"]:
                attempt.grant = self._collector.acquire(
                    order["gpus"],
                    keeper=attempt.keeper.pid,
                    cap=order["cap"],
                    memory_mib=plan["gpu_memory"] or 0,
                    since=order.get("since"),
                )
            has_launcher = "torchrun" in order["script"] or "torch.distributed." in order["script"]
            if (plan["ranks"] * plan["nodes"] > 1 or has_launcher) and not order.get("node"):
                attempt.port = Port()
                order["master"] = ["127.0.0.1", attempt.port.number]
        except BaseException:
            self._unbook(attempt)
            raise
        return attempt

    def _check_room(self) -> None:
        now = time.monotonic()
        if now - self._room_seen > 0.5:
            os.makedirs(self._layout.attempts, exist_ok=True)
            if files.free_bytes(self._layout.attempts) < LEAST_FREE:
                raise Failure(
                    f"the disk of {self._layout.work_dir} is full. "
                    "Make room (`remotetrial gc` may help), or set `work_dir`"
                )
            self._room_seen = now

    def _unbook(self, attempt: Attempt) -> None:
        if attempt.grant:
            attempt.grant.close_fds()
            attempt.grant.release()
        if attempt.port:
            attempt.port.close()
        if attempt.keeper:
            self._keepers.give_back(attempt.keeper)

    def _launch(self, attempt: Attempt) -> None:
        order, grant, keeper, port = attempt.order, attempt.grant, attempt.keeper, attempt.port
        assert keeper is not None
        plan = self._environments.plans[order["job"]]
        attempt.state = {
            "keeper": keeper.pid,
            "boot": self._boot,
            "at": time.time(),
            "gpus": order["gpus"],
            "indices": [int(n) if n.isdigit() else n for n in grant.nvidia_devices]
            if grant
            else [],
            "cap": order["cap"],
            "lane": order["lane"],
            "signal": order["signal"],
            "nodes": plan["nodes"],
        }
        try:
            append_state(attempt.files, attempt.state)  # first, so no runner can miss a live trial
        except OSError:
            self._room_seen = -1.0
            self._unbook(attempt)
            with contextlib.suppress(OSError):
                os.unlink(attempt.files + ".state")
            raise
        order.update(
            files=attempt.files,
            output=self._layout.output(attempt.key.partition(".")[0]),
            signal_dir=self._layout.signal(order["signal"]),
            cuda=grant.cuda_devices if grant else [],
            nvidia=grant.nvidia_devices if grant else [],
            sharing=bool(grant) and order["cap"] != 1,
            watch=self._environments.watch(order["job"]),
        )
        fds = list(grant.fds) if grant else []
        if port:
            port.hush()
            fds.append(port.lease.fileno())
        keeper.run(plan, order, fds)
        if grant:
            grant.close_fds()
        if port:
            port.close()
        self._follow(attempt, keeper)

    def recall(self, key: str) -> None:
        """Gives back an attempt that has not begun."""
        if key in self._held:
            self._unbook(self._held.pop(key))
        elif any(lane.pop(key, None) for lane in self._lanes.values()):
            self._send({"op": "returned", "key": key})

    def detach(self) -> None:
        """Nothing starts without a dispatcher, which may have given these trials to others."""
        self._lanes.clear()
        for key in list(self._held):
            self.recall(key)
        for attempt in self._all.values():
            attempt.wanted = False
        self.shipper = Shipper(self._send)

    # Running and ending

    def stop(self, key: str, why: str) -> None:
        self.recall(key)
        attempt = self.running.get(key)
        if attempt and attempt.keeper:
            attempt.keeper.stop(why)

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

    def _heard(self, attempt: Attempt, message: Message) -> None:
        if message["op"] == "ended":
            self._ended(attempt, message["outcome"])
        elif message["op"] == "gone":
            self._recover(attempt)
        else:
            attempt.shipment.sizes = message["sizes"]
            if attempt.wanted:
                self.shipper.offer(attempt.shipment)

    def _recover(self, attempt: Attempt) -> None:
        """Its keeper is gone. Unless that stored an outcome, ends whatever it left behind."""
        attempt.keeper = None
        state = {**attempt.state, **read_state(attempt.files)}
        if "outcome" in state:
            self._ended(attempt, state["outcome"])
            return
        left: set[int] = set()
        if state.get("boot") == self._boot:
            # If a process has the keeper's id now, the session of that id is not ours.
            ours = None if tree.is_alive(state["keeper"]) else state["keeper"]
            left = tree.members(ours, marker=f"REMOTETRIAL_SIGNAL_ID={state['signal']}".encode())
        if left:
            tree.send(left, signal.SIGKILL)
            self._loop.call_later(0.05, lambda: self._recover(attempt))
            return
        prefix = attempt.key + "."
        sizes = {
            name[len(prefix) :]: os.stat(f"{self._layout.attempts}/{name}").st_size
            for name in self._names()
            if name.startswith((prefix + "std", prefix + "reports"))
        }
        self._ended(attempt, {"code": None, "lost": True, "ended": time.time(), "sizes": sizes})

    def _ended(self, attempt: Attempt, outcome: Message) -> None:
        del self.running[attempt.key]
        attempt.keeper = None
        if attempt.grant:
            outcome.update(attempt.grant.release())
        attempt.state["outcome"] = outcome
        attempt.shipment.sizes = outcome["sizes"]
        attempt.shipment.final = True
        self._report(attempt, self._hand_on(attempt.state))

    def _hand_on(self, state: Message) -> str | None:
        """Gives an ended attempt's slot to the next one in its lane."""
        lane = self._lanes.get(state.get("lane", ""))
        self.well_stocked = False
        if not lane:
            return None
        key = next(iter(lane))
        if self._try({**lane.pop(key), "gpus": state["gpus"], "cap": state["cap"]}):
            self.well_stocked = 3 * len(lane) > 2 * self._filled[state["lane"]]
            return key
        for key in list(lane):
            self.recall(key)
        return None

    def _report(self, attempt: Attempt, successor: str | None = None) -> None:
        if attempt.wanted:
            attempt.shipment.announce = False
            shipped = self.shipper.offer(attempt.shipment)
            attempt.shipment.announce = not shipped
            message = {"op": "ended", "key": attempt.key, "outcome": attempt.state["outcome"]}
            self._send({**message, "shipped": shipped, "next": successor})

    # Agreeing with the dispatcher

    def sync(self, known: dict[str, dict[str, int]], reply: Callable[[Message], None]) -> None:
        """Tells which of the `known` attempts began here, and sends them from their offsets.

        Any other attempt was given up by the dispatcher. It is ended before the reply, so that
        the dispatcher's books hold all that runs here.
        """
        for name in self._names():
            key = name[: -len(".state")]
            if name.endswith(".state") and key not in self._all:
                self._adopt(key)
        strangers = [key for key in self._all if key not in known]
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
            self.forget(strangers, [])
            found = [self._all[key] for key in known if key in self._all]
            reply(
                {
                    each.key: {**each.state, "outcome": each.key not in self.running}
                    for each in found
                }
            )
            for attempt in found:
                attempt.wanted = True
                attempt.shipment.offsets = known[attempt.key]
                if attempt.key in self.running:
                    shipper.offer(attempt.shipment)
                else:
                    self._report(attempt)

        settle()

    def _adopt(self, key: str) -> None:
        attempt = Attempt(key, self._layout)
        attempt.wanted = False
        state = attempt.state = read_state(attempt.files)
        at_work = "outcome" not in state and state.get("boot") == self._boot
        self._follow(attempt, self._keepers.find(state["keeper"]) if at_work else None)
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
