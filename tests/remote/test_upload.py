import asyncio

import pytest

from remotetrial.code.objects import Objects
from remotetrial.remote.upload import Uploader
from remotetrial.remote.window import Window
from remotetrial.runner.wire import CHUNK


class Lacking:
    """A link whose machine says that it lacks `extra`, as well as all that it is offered."""

    def __init__(self, extra):
        self._extra, self.outward, self.received = extra, Window(), b""

    def call(self, request, _):
        reply = asyncio.get_running_loop().create_future()
        is_asked = request["op"] == "missing"
        reply.set_result([*request["digests"], self._extra] if is_asked else None)
        return reply

    def send(self, _, blob):
        self.received += blob


@pytest.mark.parametrize("name", ["../private", "{tmp}/private"])
async def test_a_machine_gets_only_the_files_that_it_was_offered(tmp_path, name):
    (private := tmp_path / "private").write_bytes(b"p" * 2 * CHUNK)
    objects, link = Objects(tmp_path / "objects"), Lacking(name.format(tmp=tmp_path))
    await Uploader(link, objects).ensure([objects.add(b"code")])
    assert link.received == b"code"
    assert private.exists()
