"""A TCP relay on loopback that can be cut, closed, silenced and slowed."""

import asyncio
import contextlib
import socket
import threading

import attrs


class Relay:
    """Forwards `.port` to `target_port` from a thread of its own. Use it in a `with` block.

    `delay` is in seconds each way, so the round trip grows by twice as much.
    """

    def __init__(self, target_port, delay=0.0):
        self.target_port = target_port
        self.delay = delay
        self.port = 0
        self.connections = 0
        """How many it has accepted so far."""
        self._links = set()
        self._server = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        # Bound but not listening, it keeps the port ours while connections are refused.
        self._holder = self._bind()
        self.port = self._holder.getsockname()[1]
        self.accept()
        return self

    def __exit__(self, *_):
        self.refuse()
        self.cut()
        self._holder.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def before(self, machine):
        """The same machine, reached through this relay."""
        return attrs.evolve(machine, port=self.port)

    def cut(self):
        """Breaks every open connection. New ones are still accepted."""

        async def cut():
            links = list(self._links)
            for link in links:
                link.cancel()
            await asyncio.gather(*links, return_exceptions=True)
            await asyncio.sleep(0)

        self._call(cut())

    def refuse(self):
        """Refuses new connections until `accept`. Open ones carry on."""

        async def refuse():
            if self._server:
                self._server.close()
            self._server = None

        self._call(refuse())

    def accept(self):
        async def accept():
            self._server = self._server or await asyncio.start_server(self._link, sock=self._bind())

        self._call(accept())

    def silence(self):
        """Holds all bytes, and the news of a closed end, until `restore`."""
        self._call(self._set(self._flowing.clear))

    def restore(self):
        self._call(self._set(self._flowing.set))

    async def _set(self, change):
        change()

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _bind(self):
        sock = socket.socket(proto=socket.IPPROTO_TCP)  # With this, asyncio sets TCP_NODELAY.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("127.0.0.1", self.port))
        return sock

    async def _link(self, near_in, near_out):
        self.connections += 1
        self._links.add(asyncio.current_task())
        with contextlib.ExitStack() as stack:
            stack.callback(self._links.discard, asyncio.current_task())
            stack.callback(near_out.transport.abort)
            try:
                await self._flowing.wait()
                far_in, far_out = await asyncio.open_connection("127.0.0.1", self.target_port)
                stack.callback(far_out.transport.abort)
                async with asyncio.TaskGroup() as group:
                    for reader, writer in [(near_in, far_out), (far_in, near_out)]:
                        queue = asyncio.Queue(256)
                        group.create_task(self._take(reader, queue))
                        group.create_task(self._give(queue, writer))
            except* (OSError, asyncio.CancelledError):
                pass

    async def _take(self, reader, queue):
        data = True
        while data:
            try:
                data = await reader.read(1 << 16)
            except OSError:
                data = b""
            await queue.put((self._loop.time() + self.delay, data))

    async def _give(self, queue, writer):
        writer.transport.set_write_buffer_limits(0)
        while True:
            due, data = await queue.get()
            if (wait := due - self._loop.time()) > 0:
                await asyncio.sleep(wait)
            await self._flowing.wait()
            if not data:
                return writer.write_eof()
            writer.write(data)
            await writer.drain()
