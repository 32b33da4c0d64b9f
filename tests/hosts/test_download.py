import asyncio

import pytest

from remotetrial.errors import MachineError
from remotetrial.hosts.download import download


class Listing:
    """A link whose machine offers files under any names."""

    def __init__(self, names):
        self._names = names

    def call(self, op, **_):
        reply = asyncio.get_running_loop().create_future()
        reply.set_result([(name, 1, 0o104777) for name in self._names] if op == "list" else b"x")
        return reply


@pytest.mark.parametrize("name", ["../out", "{tmp}/out", "a/../../out", "link/out", "a\0", "."])
async def test_nothing_is_written_outside_the_target(tmp_path, name):
    (target := tmp_path / "artifacts").mkdir()
    (target / "link").symlink_to(tmp_path)
    with pytest.raises(MachineError, match="outside"):
        await download(Listing([name.format(tmp=tmp_path), "fine"]), 0, ["**"], target)
    assert list(tmp_path.iterdir()) == [target]
    assert (target / "fine").stat().st_mode & 0o7777 == 0o755
