"""The runner: serves one run on one machine, to whichever dispatcher attached last."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable

from . import children, files, rendezvous, session, wire
from .attempts import Attempts
from .children import Failure
from .environments import Environments
from .gpu.collector import Collector
from .keepers import Keepers
from .layout import Layout, on_machine
from .loop import Loop, Timer
from .peer import Peer, receive_fds
from .store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .environments import Done
    from .wire import Message

_SILENCE = 90.0  # a dispatcher pings far more often; sshd may never notice that it is gone
_FIRST_ATTACH = 90.0
_GATHER = 0.02


class Runner:
    """Each message `op` is handled by `_on_<op>`. One with an `id` gets exactly one reply."""

    def __init__(self, call: Message, listener: socket.socket, home: str) -> None:
        self._call = call
        self._listener = listener
        self._home = home
        self._in_slurm_job = call["role"] == "job"
        loop = self._loop = Loop()
        layout = Layout(on_machine(call["work_dir"], home), call["run"], call["place"])
        self._layout = layout
        self._store = Store(layout)
        self._link: Peer | None = None
        self._relay: socket.socket | None = None
        self._epoch: list[int] = []
        self._heard = time.monotonic()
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
            on_reading=lambda reading: self._send({"op": "gpus", **reading}),
            need_nvml=lambda: self._send({"op": "need_nvml"}),
        )
        self._keepers = keepers = Keepers(loop)
        self._environments = Environments(loop, layout, keepers, home, self._in_slurm_job)
        self._attempts = Attempts(
            loop, layout, keepers, self._environments, self._collector, self._send
        )

    def serve(self) -> None:
        _allow_many_descriptors()
        self._loop.on_readable(self._listener.fileno(), self._accept)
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
        with contextlib.suppress(OSError):
            os.rmdir(self._layout.attempts)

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
        self._loop.on_readable(self._listener.fileno(), None)
        self._attempts.detach()
        self._environments.close()

    def _tick(self) -> None:
        now = time.monotonic()
        if self._link and now - self._heard > _SILENCE:
            self._detach()
        if self._link or self._attempts.running:
            self._idle_since = now
        elif now - self._idle_since >= self._idle_limit and not self._closing:
            self._close()
        self._set_pace()
        self._loop.call_later(1.0, self._tick)

    def _set_pace(self) -> None:
        pace = "waiting" if self._waiting else "running" if self._attempts.running else "idle"
        if self._probing and pace != self._pace:
            self._pace = pace
            self._collector.pace(pace)

    # The link

    def _accept(self) -> None:
        relay = self._listener.accept()[0]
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
        self._epoch, self._relay, self._heard = epoch, relay, time.monotonic()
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
                "uid": os.getuid(),
            }
        )

    def _detach(self) -> None:
        if self._link and self._relay:
            self._link.close()
            self._loop.on_readable(self._relay.fileno(), None)
            self._relay.close()
            self._link = self._relay = None
            self._waiting = False
            self._collector.claim([], None)
            self._attempts.detach()

    def _send(self, message: Message, blob: bytes = b"") -> None:
        if self._link:
            self._link.send(message, blob)

    def _handle(self, message: Message, blob: bytes) -> None:
        self._heard = time.monotonic()
        link = self._link
        if self._closing or link is None:
            return

        def done(value: Any, error: str | None = None) -> None:
            reply = {"op": "reply", "id": message["id"], "error": error}
            if isinstance(value, bytes):
                link.send({**reply, "blob": True}, value)
            else:
                link.send({**reply, "value": value})

        try:
            handler = getattr(self, "_on_" + message["op"])
            handler(message, done if "id" in message else blob)
        except Exception as error:
            if "id" in message:
                done(None, children.describe(error))
            else:
                self._send({"op": "fault", "text": children.describe(error)})

    def _offload(self, work: Callable[[], Any], done: Done) -> None:
        children.offload(self._loop, work, done)

    def _on_ping(self, _: Message, done: Done) -> None:
        done(None, None)

    def _on_close(self, *_: object) -> None:
        self._close()

    # GPUs

    def _on_probe(self, *_: object) -> None:
        if self._probing:
            self._collector.refresh()
        else:
            self._probing = True
            self._collector.start()

    def _on_watch(self, message: Message, _: bytes) -> None:
        self._waiting = message["waiting"]
        self._set_pace()

    def _on_claim(self, message: Message, _: bytes) -> None:
        self._collector.claim(message["gpus"], message["since"])

    def _on_nvml(self, _: Message, source: bytes) -> None:
        self._collector.use_nvml(source.decode())

    # Code

    def _on_missing(self, message: Message, done: Done) -> None:
        self._create_run()
        done(self._store.missing(message["digests"]), None)

    def _create_run(self) -> None:
        try:
            os.makedirs(self._layout.work_dir, 0o700, exist_ok=True)
            os.makedirs(self._layout.run, 0o700, exist_ok=True)
            os.close(os.open(f"{self._layout.run}/created", os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError as error:
            raise self._cannot_write(error.strerror) from None

    def _cannot_write(self, cause: str | None) -> Failure:
        return Failure(
            f"cannot write in {self._layout.work_dir}: {cause}. "
            "Make room there, or set `work_dir` to another folder"
        )

    def _on_put(self, message: Message, data: bytes) -> None:
        self._store.put(message["digest"], message["offset"], data, message["last"])

    def _on_stored(self, message: Message, done: Done) -> None:
        if cause := self._store.failure(message["digests"]):
            raise self._cannot_write(cause)
        done(None, None)

    def _on_define(self, message: Message, done: Done) -> None:
        self._environments.define(message, done)

    def _on_undefine(self, message: Message, _: bytes) -> None:
        self._environments.undefine(message["job"])

    # Trials

    def _on_sync(self, message: Message, done: Done) -> None:
        self._attempts.sync(message["attempts"], lambda found: done(found, None))

    def _on_start(self, message: Message, _: bytes) -> None:
        self._attempts.start(message)

    def _on_hold(self, message: Message, done: Done) -> None:
        held = self._attempts.hold(dict(message))
        done({**held, "addresses": rendezvous.own_addresses() if message["greet"] else []}, None)

    def _on_reach(self, message: Message, done: Done) -> None:
        wanted = message["addresses"], message["port"], message["token"]
        self._offload(lambda: rendezvous.first_reachable(*wanted), done)

    def _on_go(self, message: Message, _: bytes) -> None:
        self._attempts.go(message["key"], message["master"])

    def _on_recall(self, message: Message, _: bytes) -> None:
        self._attempts.recall(message["key"])

    def _on_stop(self, message: Message, _: bytes) -> None:
        self._attempts.stop(message["key"], message["why"])

    def _on_answer(self, message: Message, data: bytes) -> None:
        self._attempts.answer(message["key"], data)

    def _on_credit(self, message: Message, _: bytes) -> None:
        self._attempts.shipper.credit(message["bytes"])

    def _on_forget(self, message: Message, _: bytes) -> None:
        self._attempts.forget(message["keys"], message["finished"])

    # Files and programs

    def _on_list(self, message: Message, done: Done) -> None:
        self._offload(lambda: files.listing(self._layout.output(message["trial"])), done)

    def _on_read(self, message: Message, done: Done) -> None:
        path = os.path.join(self._layout.output(message["trial"]), message["path"])
        done(files.read_version(path, message["offset"], message["version"]), None)

    def _on_reread(self, message: Message, done: Done) -> None:
        from .metrics.following import read_again

        names = "wanted", "metric", "secrets", "since", "was_cut_short"
        folder, asked = self._layout.output(message["trial"]), {n: message[n] for n in names}
        self._offload(lambda: read_again(folder, **asked), done)

    def _on_room(self, _: Message, done: Done) -> None:
        self._create_run()
        done(files.free_bytes(self._layout.run), None)

    def _on_imports(self, message: Message, done: Done) -> None:
        from .imports import time_imports

        plan = self._environments.plans[message["job"]]
        self._offload(lambda: time_imports(plan, message["argv"], message["patience"]), done)

    def _on_survey(self, _: Message, done: Done) -> None:
        self._offload(lambda: files.survey(self._layout), done)

    def _on_collect(self, message: Message, done: Done) -> None:
        self._offload(
            lambda: files.collect(self._layout, message["whole"], message["partly"]), done
        )

    def _on_run(self, message: Message, done: Done) -> None:
        """Runs a short program from the home folder. Replies with its status and two outputs."""

        def run() -> list[Any]:
            import subprocess

            try:
                ran = subprocess.run(
                    message["argv"],
                    input=message["input"],
                    cwd=self._home,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=message["timeout"],
                )
            except subprocess.TimeoutExpired as late:
                raise Failure(f"{late.cmd[0]} did not answer in {late.timeout:.0f} s") from None
            return [ran.returncode, ran.stdout, ran.stderr]

        self._offload(run, done)


def _allow_many_descriptors() -> None:
    """A keeper costs one, and macOS allows 256 by default. Trials inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 1024:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
