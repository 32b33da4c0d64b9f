"""The runner: serves one run on one machine, to whichever dispatcher attached last."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable

from . import children, disk, files, rendezvous, session, wire
from .attempts import Attempts
from .children import Failure
from .environment.pool import Environments
from .environment.store import Store
from .gpu.collector import Collector
from .keeper.pool import Keepers
from .layout import Layout
from .loop import Loop, Timer
from .peer import Peer, receive_fds
from .socket_folder import Listener

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Never

    from .children import Done
    from .protocol import (
        Attach,
        BuildVenv,
        FindPython,
        FromRunner,
        GetImage,
        OfFolder,
        Order,
        Plant,
        Ran,
        Reading,
        Reply,
        Request,
        RunProgram,
        Stage,
        Unpack,
    )
    from .reserve.reserve import Reserve
    from .terminal import Terminal


_SILENCE = 90.0  # a dispatcher pings far more often; sshd may never notice that it is gone
_IDLE_SILENCE = 5.0  # the same, while a trial of the reserve could have a slot
_FIRST_ATTACH = 90.0
_GATHER = 0.02


class Runner:
    """Carries out the dispatcher's messages, and ends itself once nobody needs it."""

    def __init__(self, call: Attach, listener: Listener, home: str) -> None:
        self._call = call
        self._listener = listener
        self._home = home
        self._in_slurm_job = call["role"] == "job"
        loop = self._loop = Loop()
        layout = Layout.of(call, home)
        self._layout = layout
        self._store = Store(layout)
        self._incoming: dict[str, Store] = {}  # by the folder that is on its way here, or `DATA`
        self._link: Peer | None = None
        self._relay: socket.socket | None = None
        self._epoch: list[int] = []
        self._reserve: Reserve | None = None
        self._terminal: Terminal | None = None
        self._idle_limit = _FIRST_ATTACH
        self._idle_since = time.monotonic()
        self._closing = False
        self._gathering: Timer | None = None
        self._probing = self._waiting = False
        self._pace = ""
        self._collector = Collector(
            loop,
            run=call["name"],
            claimant=call["run"],
            environ=os.environ,
            cwd=home,
            reads_profile=call["is_remote"] and not self._in_slurm_job,
            grants_all=self._in_slurm_job and call["has_gres"],
            on_reading=self._read,
            need_nvml=lambda: self._send({"op": "need_nvml"}),
        )
        self._keepers = keepers = Keepers(loop)
        self._environments: Environments = Environments(
            loop, layout, keepers, home, self._in_slurm_job, lambda: not self._attempts.running
        )
        self._attempts = Attempts(
            loop, layout, keepers, self._store, self._environments, self._collector, self._send
        )

    def serve(self) -> None:
        _allow_many_descriptors()
        self._loop.on_readable(self._listener.socket.fileno(), self._accept)
        children.watch_signals(self._loop, {signal.SIGTERM: self._close})
        self._tick()
        while not self._closing or self._environments.setups or self._is_evicting():
            try:
                self._loop.run_once()
            except Exception as error:
                self._send({"op": "fault", "text": children.describe(error)})
            self._flush()
        self._keepers.close()
        self._collector.close()
        disk.leave(self._layout)

    def _flush(self) -> None:
        """While short trials are queued, many ends share one packet and one commit."""
        if self._attempts.well_stocked:
            self._gathering = self._gathering or self._loop.call_later(_GATHER, self._gathered)
        elif self._link:
            if self._gathering:
                self._gathering.cancel()
                self._gathering = None
            self._link.flush()

    def _gathered(self) -> None:
        self._attempts.well_stocked, self._gathering = False, None

    def _is_evicting(self) -> bool:
        """A Slurm job ends with its runner, so the keepers' time to finish would end too."""
        return self._in_slurm_job and bool(self._attempts.running)

    def _close(self) -> None:
        self._closing = True
        self._loop.on_readable(self._listener.socket.fileno(), None)
        self._attempts.detach()
        if self._reserve:
            self._reserve.rejoin()
            self._reserve.shelf.close()
            self._reserve = None
        self._environments.close()

    def _reserved(self) -> Reserve:
        """It loads here, so that a runner with no use for it stays small."""
        if self._reserve is None:
            from .reserve.reserve import Reserve

            attempts, plans = self._attempts, self._environments.plans
            self._reserve = Reserve(self._layout.attempts, attempts, self._collector, plans)
            attempts.on_news = self._reserve.hear
        return self._reserve

    def _opened_terminal(self) -> Terminal:
        from .terminal import Terminal

        self._terminal = self._terminal or Terminal(self._loop)
        return self._terminal

    def _read(self, reading: Reading) -> None:
        self._send(reading)
        if not self._link:
            self._loop.call_later(0, self._go_on)

    def _go_on(self) -> None:
        if self._reserve:
            self._reserve.fill()
        self._set_pace()

    def _is_link_dead(self) -> bool:
        silence = time.monotonic() - self._link.heard if self._link else 0
        if self._reserve and silence > _IDLE_SILENCE and self._reserve.could_start():
            return True
        return silence > _SILENCE

    def _tick(self) -> None:
        self._loop.call_later(1.0, self._tick)
        now = time.monotonic()
        if self._is_link_dead():
            self._detach()
        # A Slurm job has its GPUs to itself, so it would wait for nothing, and be charged for that.
        is_waiting = self._reserve and self._reserve.has_work and not self._in_slurm_job
        if self._link or self._attempts.running or is_waiting:
            self._idle_since = now
        elif now - self._idle_since >= self._idle_limit and not self._closing:
            self._close()
        self._go_on()
        try:
            if not self._closing:
                self._listener.keep(self._loop, self._accept)
        except BlockingIOError:  # our folder was removed, and another runner has started in it
            self._close()
        if self._attempts.running or self._environments.is_preparing:
            with contextlib.suppress(OSError):  # if the disk hangs we fall silent, which is noticed
                os.utime(self._layout.attempts)

    def _set_pace(self) -> None:
        is_waiting = self._waiting or (self._reserve and self._reserve.waits_for_others)
        pace = "waiting" if is_waiting else "running" if self._attempts.running else "idle"
        if self._probing and pace != self._pace:
            self._pace = pace
            self._collector.pace(pace)

    # The link

    def _accept(self) -> None:
        relay = self._listener.socket.accept()[0]
        fds: list[int] = []
        try:
            relay.settimeout(5)
            data, fds = receive_fds(relay)
            protocol, epoch = json.loads(data)
            if protocol != wire.PROTOCOL and not self._in_slurm_job:
                self._close()  # that version's own runner will adopt our keepers
                raise ValueError
            relay.send(b"+")
            if epoch <= self._epoch:
                raise ValueError
        except (OSError, ValueError):
            children.close_fds(fds)
            relay.close()
            return
        self._detach()
        if self._reserve:
            self._reserve.rejoin()
        self._epoch, self._relay = epoch, relay
        self._idle_limit = self._call["linger"]
        self._link = Peer(self._loop, (fds[0], fds[1]), self._handle, self._detach)
        self._loop.on_readable(relay.fileno(), self._detach)  # it never writes, so it has ended
        self._send(
            {
                "op": "hello",
                "protocol": wire.PROTOCOL,
                "pid": os.getpid(),
                "time": time.time(),
                "cores": session.cores(self._in_slurm_job),
                "python": sys.executable,
                "python_version": ".".join(map(str, sys.version_info[:3])),
                "work_dir": self._layout.work_dir,
                "sockets": self._keepers.sockets,
                "network": session.network_mark(),
                "in_slurm_job": self._in_slurm_job,
                "kept": self._layout.kept,
                "system": [sys.platform, os.uname().machine],
            }
        )

    def _detach(self) -> None:
        if self._link and self._relay:
            heard = self._link.heard
            self._link.close()
            self._loop.on_readable(self._relay.fileno(), None)
            self._relay.close()
            self._link = self._relay = None
            if self._terminal:
                self._terminal.close()
                self._terminal = None
            self._waiting = False
            self._collector.claim([], None)
            sent_ahead = self._attempts.detach()
            if self._reserve:
                self._reserve.leave(heard, sent_ahead)
                self._loop.call_later(0, self._go_on)

    def _send(self, message: FromRunner, blob: bytes = b"") -> None:
        if self._link:
            self._link.send(message, blob)

    def _handle(self, message: Any, blob: bytes) -> None:
        link = self._link
        if self._closing or link is None:
            return

        def done(result: object) -> None:
            reply: Reply = {"op": "reply", "id": message["id"]}
            if isinstance(result, Failure):
                link.send({**reply, "error": str(result), "code": result.code})
            elif isinstance(result, bytes):
                link.send(reply, result)
            else:
                link.send({**reply, "value": result})

        try:
            if "id" in message:
                self._answer(message, done)
            else:
                self._obey(message, blob)
        except Exception as error:
            if "id" in message:
                done(Failure.of(error))
            else:
                self._send({"op": "fault", "text": children.describe(error)})

    def _obey(self, order: Order, blob: bytes) -> None:
        attempts = self._attempts
        if order["op"] == "start":
            if self._reserve:
                self._reserve.shelf.drop([int(order["key"].partition(".")[0])])
            attempts.start(order)
        elif order["op"] == "follow":
            attempts.follow(order["key"], {})
        elif order["op"] == "rule":
            self._reserved().set_rule(order)
        elif order["op"] == "go":
            attempts.go(order["key"], order["master"])
        elif order["op"] == "recall":
            attempts.recall(order["key"])
        elif order["op"] == "stop":
            attempts.stop(order["key"], order["why"])
        elif order["op"] == "answer":
            attempts.answer(order["key"], blob)
        elif order["op"] == "credit":
            attempts.shipper.credit(order["bytes"])
        elif order["op"] == "forget":
            attempts.forget(order["keys"], order["finished"])
        elif order["op"] == "put":
            store = self._store_for(order.get("folder"))
            store.put(order["digest"], order["offset"], blob, order["last"])
        elif order["op"] == "undefine":
            self._environments.undefine(order["group"])
        elif order["op"] == "probe":
            (self._collector.refresh if self._probing else self._collector.start)()
            self._probing = True
        elif order["op"] == "watch":
            self._waiting = order["waiting"]
            self._set_pace()
        elif order["op"] == "claim":
            self._collector.claim(order["gpus"], order["since"], order.get("needs", 1))
        elif order["op"] == "nvml":
            self._collector.use_nvml(blob.decode())
        elif order["op"] == "keys":
            self._opened_terminal().type(blob, order["size"])
        elif order["op"] == "close":
            self._close()
        else:
            _refuse_unknown(order["op"])

    def _answer(self, request: Request, done: Done[object]) -> None:
        """Calls `done` exactly once, now or later, unless it raises."""
        layout = self._layout

        def offload(work: Callable[[], object]) -> None:
            children.offload(self._loop, work, done)

        if request["op"] == "ping":
            done(None)
        elif request["op"] == "sync":
            reserved = request.get("reserved", [])
            if self._reserve:
                self._reserve.keep(reserved)
            self._attempts.sync(request["attempts"], reserved, done)
        elif request["op"] == "terms":
            self._reserved().set_terms(request)
            done(None)
        elif request["op"] == "stock":
            self._reserved().shelf.add(request["orders"])
            done(None)
        elif request["op"] == "withdraw":
            self._reserved().shelf.drop(request["trials"])
            done(None)
        elif request["op"] == "stocktake":
            done(self._reserved().take_stock())
        elif request["op"] == "terminal":
            done(self._opened_terminal().path)
        elif request["op"] == "screen":
            self._opened_terminal().read(done)
        elif request["op"] == "missing":
            disk.make_run(layout)
            if any(map(self._store.has, request["digests"])):
                offload(lambda: self._store.missing(request["digests"]))
            else:
                done(request["digests"])
        elif request["op"] == "stored":
            offload(lambda: self._store.confirm(request["digests"]))
        elif request["op"] == "partial":
            offload(lambda: self._store_for(request["folder"]).partial(request["digests"]))
        elif (
            request["op"] == "plant"
            or request["op"] == "python"
            or request["op"] == "venv"
            or request["op"] == "image"
        ):
            offload(self._supply(request))
        elif request["op"] == "room":
            disk.make_run(layout)
            done(files.free_bytes(layout.run))
        elif request["op"] == "define":
            self._environments.define(request, done)
        elif request["op"] == "setup_log":
            done(self._environments.setup_log(request["environment"]))
        elif request["op"] == "hold":
            done(self._attempts.hold(request))
        elif request["op"] == "read":
            named = request.get("folder")
            folder = (
                f"{layout.runs}/{named}" if named else files.outputs_at(layout, request["trial"])
            )
            path = os.path.join(folder, request["path"])
            done(files.read_version(path, request["offset"], request["version"], request["size"]))
        elif request["op"] == "list":
            offload(lambda: files.outputs(layout, request))
        elif (
            request["op"] == "pack"
            or request["op"] == "stage"
            or request["op"] == "unpack"
            or request["op"] == "discard"
        ):
            offload(self._move(request))
        elif request["op"] == "reach":
            offload(lambda: rendezvous.first_reachable(request))
        elif request["op"] == "reread":
            from .metrics.following import read_again

            offload(lambda: read_again(layout.output(request["trial"]), request))
        elif request["op"] == "imports":
            from .environment.imports import time_imports

            offload(lambda: time_imports(self._environments.plans[request["group"]], request))
        elif request["op"] == "logout":
            offload(session.ends_at_logout)
        elif request["op"] == "survey":
            offload(lambda: files.survey(layout))
        elif request["op"] == "collect":
            offload(
                lambda: files.collect(
                    layout, request["whole"], request["partly"], "kept" in request
                )
            )
        elif request["op"] == "run":
            offload(lambda: _run_program(request, self._home))
        else:
            _refuse_unknown(request["op"])

    def _store_for(self, folder: str | None) -> Store:
        return self._incoming[folder] if folder else self._store

    def _supply(self, request: Plant | FindPython | BuildVenv | GetImage) -> Callable[[], object]:
        """These modules load here, so that a runner with no use for them stays small."""
        layout, home = self._layout, self._home
        if request["op"] == "image":
            from .containers import images

            return functools.partial(images.get, layout, home, self._keepers.sockets, request)
        if request["op"] == "plant":
            from .environment import data

            store = self._incoming.setdefault(wire.DATA, data.DataStore(layout))
            if failure := store.take_failures():
                raise failure
            return functools.partial(data.plant, layout, store, request["manifest"])
        from .environment.venvs import Uv

        uv = Uv(layout, home, request["tools"])
        return lambda: uv.find(request) if request["op"] == "python" else uv.build(request)

    def _move(self, request: OfFolder | Stage | Unpack) -> Callable[[], object]:
        from . import moving

        name, folder = request["folder"], f"{self._layout.runs}/{request['folder']}"
        if request["op"] == "stage":
            store = self._incoming[name] = Store(self._layout, folder + ".incoming")
            return functools.partial(moving.stage, folder, store, request["digests"])
        if request["op"] == "unpack":
            return functools.partial(
                moving.unpack, folder, self._incoming.pop(name), request["packed"]
            )
        return functools.partial(moving.pack if request["op"] == "pack" else moving.discard, folder)


def _refuse_unknown(op: Never) -> None:
    """Its argument's type makes mypy prove that each declared message has a branch."""
    raise Failure(f"the runner does not know the message {op!r}")


def _run_program(request: RunProgram, cwd: str) -> Ran:
    import subprocess

    try:
        ran = subprocess.run(
            request["argv"],
            input=request["input"],
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=request["timeout"],
        )
    except subprocess.TimeoutExpired as late:
        text = f"{late.cmd[0]} did not answer in {late.timeout:.0f} s"
        raise Failure(text, "timeout") from None
    return {"status": ran.returncode, "output": ran.stdout, "errors": ran.stderr}


def _allow_many_descriptors() -> None:
    """A keeper costs one, and macOS allows 256 by default. Trials inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 1024:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
