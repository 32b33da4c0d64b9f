"""The process that serves the simulated hosts.

It reads a plan as one line of JSON, answers with the ports, and serves until its input says
`stop` or ends.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import functools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import asyncssh

from ..transport.ssh.target import PINNED_SUFFIX

_PR_SET_CHILD_SUBREAPER = 36
_GRACE = 1.0
_CHUNK = 1 << 16


class Processes:
    """The commands of all hosts and, on Linux, everything that they leave behind."""

    def __init__(self) -> None:
        self._waiting: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def start(
        self, command: str, env: Mapping[str, str]
    ) -> tuple[subprocess.Popen[bytes], asyncio.Future[int]]:
        process = subprocess.Popen(
            [env["SHELL"], "-c", command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd=env["HOME"],
            env=env,
            start_new_session=True,
        )
        self._waiting[process.pid] = process, asyncio.get_running_loop().create_future()
        return self._waiting[process.pid]

    async def end_all(self) -> None:
        """A process's children become ours when it dies, so this goes on until none is left."""
        clock = asyncio.get_running_loop().time
        began, asked = clock(), set[int]()
        while (children := self._children()) and clock() < began + 10 * _GRACE:
            late = clock() > began + _GRACE
            for pid in children if late else children - asked:
                with contextlib.suppress(OSError):
                    os.killpg(os.getpgid(pid), signal.SIGKILL if late else signal.SIGTERM)
            asked |= children
            await asyncio.sleep(0.01)

    def _children(self) -> set[int]:
        found = set(self._waiting)
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.add(int(path.name))
        return found

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._waiting:
                    process, status = self._waiting.pop(ended[0])
                    process.returncode = os.waitstatus_to_exitcode(ended[1])
                    if not status.cancelled():
                        status.set_result(process.returncode)


async def _run(
    processes: Processes, env: Mapping[str, str], session: asyncssh.SSHServerProcess[bytes]
) -> None:
    """Runs one command. As under sshd, a lost channel closes its pipes and sends it no signal."""
    try:
        process, status = processes.start(session.command or "exec $SHELL", env)
    except OSError as error:
        session.stderr.write(f"{error}\n".encode())
        session.exit(1)
        return
    assert process.stdin and process.stdout and process.stderr

    async def finish(*outputs: asyncio.Task[None]) -> None:
        await asyncio.wait(outputs)
        with contextlib.suppress(OSError):
            session.stdout.write_eof()
        if (code := await status) >= 0:
            session.exit(code)
        else:
            session.exit_with_signal(signal.Signals(-code).name.removeprefix("SIG"))

    async with asyncio.TaskGroup() as group:
        feeding = group.create_task(_feed(session.stdin, process.stdin))
        out = group.create_task(_forward(process.stdout, session.stdout))
        err = group.create_task(_forward(process.stderr, session.stderr))
        finishing = group.create_task(finish(out, err))
        await session.wait_closed()
        for task in (out, err, finishing):
            task.cancel()
        # What has arrived still reaches the command, if it reads.
        await asyncio.wait([feeding], timeout=_GRACE)
        feeding.cancel()


async def _feed(source: asyncssh.SSHReader[bytes], pipe: IO[bytes]) -> None:
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, pipe)
    writer = asyncio.StreamWriter(transport, protocol, None, loop)
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncssh.Error):
        while data := await source.read(_CHUNK):
            writer.write(data)
            await writer.drain()


async def _forward(pipe: IO[bytes], sink: asyncssh.SSHWriter[bytes]) -> None:
    reader = asyncio.StreamReader(_CHUNK)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    with contextlib.closing(transport), contextlib.suppress(OSError, asyncssh.Error):
        while data := await reader.read(_CHUNK):
            sink.write(data)
            await sink.drain()


def _key(path: Path) -> asyncssh.SSHKey:
    if not path.exists():
        draft = path.with_suffix(".new")
        draft.touch(mode=0o600)
        asyncssh.generate_private_key("ssh-ed25519").write_private_key(draft)
        draft.replace(path)
    return asyncssh.read_private_key(path)


async def _listen(
    folder: Path, environments: list[dict[str, str]], processes: Processes
) -> list[asyncssh.SSHAcceptor]:
    host_key, user_key = _key(folder / "host_key"), _key(folder / "key")
    pinned, note = folder / f"key{PINNED_SUFFIX}", folder / "ports"
    if not pinned.exists():
        pinned.write_bytes(b"* " + host_key.export_public_key())
    listen = functools.partial(
        asyncssh.listen,
        "127.0.0.1",
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(
            user_key.export_public_key().decode()
        ),
        config=None,
        gss_host=None,
        x509_trusted_certs=None,
        agent_forwarding=False,
        allow_pty=False,
        encoding=None,
    )
    earlier = dict(enumerate(map(int, note.read_text().split()))) if note.exists() else {}
    servers = []
    for number, env in enumerate(environments):
        run = functools.partial(_run, processes, env)
        try:
            servers.append(await listen(earlier.get(number, 0), process_factory=run))
        except OSError:
            servers.append(await listen(0, process_factory=run))
    ports = {number: server.get_port() for number, server in enumerate(servers)} | earlier
    note.write_text(" ".join(map(str, ports.values())))
    return servers


async def _serve(plan: Mapping[str, Any]) -> bool:
    """Returns whether it was told to stop, as opposed to being orphaned."""
    processes = Processes()
    try:
        servers = await _listen(Path(plan["folder"]), plan["environments"], processes)
    except (OSError, ValueError) as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return True
    print(json.dumps([server.get_port() for server in servers]), flush=True)
    told = bool(await asyncio.to_thread(sys.stdin.readline))
    for server in servers:
        server.close()
    if told or not plan["lasting"]:
        await processes.end_all()
    return told


def main() -> None:
    line = sys.stdin.readline()
    if not line.startswith("{"):
        return
    plan = json.loads(line)
    # Each host takes five descriptors or more, and macOS starts with 256.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        wanted = max(soft, 16 * len(plan["environments"]))
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    told = asyncio.new_event_loop().run_until_complete(_serve(plan))
    if not (told or plan["lasting"]):
        shutil.rmtree(plan["folder"], ignore_errors=True)
    os._exit(0)  # Nothing is left to save, and the kernel closes the connections.


if __name__ == "__main__":
    main()
