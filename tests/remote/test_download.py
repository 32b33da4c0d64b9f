import asyncio
import contextlib
import errno
import os

import pytest

from remotetrial.errors import MachineError, RemoteError
from remotetrial.remote.download import download
from remotetrial.remote.window import Window
from remotetrial.runner import files
from remotetrial.runner.children import Failure


class Listing:
    """A link whose machine offers files under any names."""

    def __init__(self, names):
        self._names, self.inward = names, Window()

    def call(self, request, _):
        op = request["op"]
        reply = asyncio.get_running_loop().create_future()
        reply.set_result([(name, 0o104777, [1]) for name in self._names] if op == "list" else b"x")
        return reply


@pytest.mark.parametrize("name", ["../out", "{tmp}/out", "a/../../out", "link/out", "a\0", "."])
async def test_nothing_is_written_outside_the_target(tmp_path, name):
    (target := tmp_path / "artifacts").mkdir()
    (target / "link").symlink_to(tmp_path)
    with pytest.raises(MachineError, match="outside"):
        await download(Listing([name.format(tmp=tmp_path), "fine"]), 0, ["**"], target)
    assert list(tmp_path.iterdir()) == [target]
    assert (target / "fine").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("name", ["../out", "{tmp}/out"])
async def test_nothing_is_looked_up_outside_the_target(tmp_path, monkeypatch, name):
    """On Windows, even looking up a path can open a connection to a network share."""
    target, asked = tmp_path / "artifacts", []
    monkeypatch.setattr(os.path, "lexists", asked.append)
    link = Listing([name.format(tmp=tmp_path)])
    with pytest.raises(MachineError, match="outside"):
        await download(link, 0, ["**"], target, drafts=tmp_path / "drafts")
    assert not asked


class Saving:
    """A link to the runner's own file calls, where a trial saves between two reads."""

    def __init__(self, folder, save, times):
        self._folder, self._save, self._times = folder, save, times
        self.inward = Window()

    def call(self, request, _):
        op, path, offset, version = map(request.get, ("op", "path", "offset", "version"))
        reply = asyncio.get_running_loop().create_future()
        if offset and offset <= files.CHUNK < offset + request["size"] and self._times:
            self._times -= 1
            self._save(self._folder / path)
        try:
            if op == "list":
                reply.set_result(files.listing(str(self._folder)))
            else:
                reply.set_result(
                    files.read_version(str(self._folder / path), offset, version, request["size"])
                )
        except Failure as failure:
            reply.set_exception(RemoteError(str(failure), failure.code))
        return reply


OLD, NEW = b"o" * 3 * files.CHUNK, b"n" * 3 * files.CHUNK


def replace(path):
    path.with_name("next").write_bytes(NEW)
    path.with_name("next").rename(path)


def rewrite(path):
    later = path.stat().st_mtime + 1
    path.write_bytes(NEW)
    os.utime(path, (later, later))


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


@pytest.mark.parametrize(
    ("save", "times", "copy"),
    [(replace, 1, NEW), (rewrite, 2, NEW), (append, 99, OLD), (rewrite, 99, b"earlier")],
    ids=["replaced", "rewritten", "a log", "never still"],
)
async def test_a_file_that_changes_meanwhile_is_never_a_mix(tmp_path, save, times, copy):
    for folder, content in (("there", OLD), ("here", b"earlier")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.pt").write_bytes(content)
    refusal = pytest.raises(MachineError, match="when the trial has ended")
    with refusal if copy == b"earlier" else contextlib.nullcontext():
        await download(Saving(tmp_path / "there", save, times), 0, ["*.pt"], tmp_path / "here")
    assert [each.read_bytes() == copy for each in (tmp_path / "here").iterdir()] == [True]


async def test_a_checkpoint_that_grew_meanwhile_is_not_passed_off_as_whole(tmp_path):
    (there := tmp_path / "there").mkdir()
    (there / "model.pt").write_bytes(OLD)
    (there / "still.pt").write_bytes(b"x")
    link, told = Saving(there, lambda path: path.write_bytes(NEW + b"more"), 1), []
    await download(link, 0, ["*.pt"], tmp_path / "here", tell=told.append)
    assert [text.partition(",")[0] for text in told] == ["'model.pt' changed meanwhile"]
    await download(link, 0, ["*.pt"], tmp_path / "here", tell=pytest.fail)
    assert (tmp_path / "here" / "model.pt").read_bytes() == NEW + b"more"


async def test_an_earlier_runner_that_ignores_the_size_gives_the_same_copy(tmp_path):
    class Earlier(Saving):
        def call(self, request, gives):
            return super().call({**request, "size": files.CHUNK}, gives)

    (tmp_path / "model.pt").write_bytes(content := os.urandom(4 * files.CHUNK))
    [copy] = await download(Earlier(tmp_path, None, 0), 0, ["*.pt"], tmp_path / "here")
    assert copy.read_bytes() == content


async def test_linux_keeps_names_that_windows_could_not_hold(tmp_path):
    names = ["a.pt", "A.pt", "12:30", "NUL", "back\\slash"]
    copies = await download(Listing(names), 0, ["**"], tmp_path, tell=pytest.fail)
    assert copies == [tmp_path / name for name in names]


@pytest.mark.parametrize("pattern", ["*", "*.pt"])
async def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch, pattern):
    (tmp_path / "there/locked").mkdir(parents=True)
    (tmp_path / "there/model.pt").touch()
    scandir, told = os.scandir, []

    def guarded(path):  # no mode keeps root out
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    link, here = Saving(tmp_path / "there", None, 0), tmp_path / "here"
    try:
        await download(link, 0, [pattern], here, tell=told.append)
    except MachineError as error:
        told.append(f"error: {error}")
    assert [text.partition(": it cannot be read")[0] for text in told] == [
        "error: 'locked'" if pattern == "*" else "'locked'"
    ]
    assert (here / "model.pt").exists()
