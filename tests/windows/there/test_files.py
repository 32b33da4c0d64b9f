"""What Windows' files do differently. These run in the Windows Python."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from remotetrial import system
from remotetrial.code.objects import Objects
from remotetrial.code.snapshot import Scanner
from remotetrial.config import read_config, restore_config
from remotetrial.engine.trials.streams import _clear
from remotetrial.errors import ConfigError, MachineError
from remotetrial.record import RunFolder
from remotetrial.record.folder import sqlite_uri
from remotetrial.remote.names import LocalNames
from remotetrial.testing import simulated_hosts

HOLD = """
import pathlib, sys
from remotetrial.record import RunFolder
with RunFolder(pathlib.Path(sys.argv[1])).locked():
    print(flush=True)
    sys.stdin.read()
"""


def test_the_lock_excludes_another_process_and_leaves_its_note_readable(tmp_path):
    folder = RunFolder.create("first", tmp_path / "run")
    argv = [sys._base_executable, "-c", HOLD, folder.path]
    env = {**os.environ, "__PYVENV_LAUNCHER__": sys.executable}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as holder:
        holder.stdout.readline()
        assert folder.is_live()
        assert folder.lock.holder()["pid"] == holder.pid
        holder.kill()
    assert not folder.is_live()


def test_two_that_only_look_do_not_see_a_holder(tmp_path):
    folder = RunFolder.create("first", tmp_path / "run")
    with (folder.path / "lock").open("rb") as looking:
        system.lock(looking.fileno(), shared=True)
        assert not folder.is_live()


def test_a_file_that_is_open_for_a_moment_is_still_replaced(tmp_path):
    (tmp_path / "new").write_text("new")
    scanner = (tmp_path / "old").open("w")

    def replace():
        try:
            (tmp_path / "new").replace(tmp_path / "old")
        finally:
            threading.Thread(target=scanner.close).start()

    system.patiently(replace)
    assert (tmp_path / "old").read_text() == "new"


def test_a_log_that_a_viewer_keeps_open_is_still_set_aside(tmp_path):
    (log := tmp_path / "stdout.log").write_text("first attempt")
    with log.open():
        _clear(log, older := tmp_path / "stdout.attempt1.log")
    assert (log.read_text(), older.read_text()) == ("", "first attempt")


@pytest.mark.parametrize(
    "name",
    [
        *("a:b", "a<b>", 'a"b', "a|b", "a?", "a*", "a\nb", "a.", "a ", "...", ".. ", "\udcff"),
        *("CON", "nul.txt", "aux .tar.gz", "COM1", "lpt²", "conin$", "x" * 254 + "?"),
        *("..\\..\\up", "\\root", "C:\\root", "C:up", "\\\\server\\share\\x", "a:stream:$DATA"),
    ],
    ids=ascii,
)
def test_a_forbidden_name_becomes_a_plain_file_of_the_target(tmp_path, name):
    told = []
    path = LocalNames(tmp_path, told.append).path(name)
    path.write_text("kept")
    assert os.listdir(tmp_path) == [path.name]
    assert system.legal_name(path.name) == path.name and not path.is_reserved()
    assert LocalNames(tmp_path).path(name) == path
    assert len(told) == 1


@pytest.mark.parametrize("name", ["console.log", "com10", "null", ".hidden", "a b.c", "żółć"])
def test_other_names_stay(tmp_path, name):
    assert LocalNames(tmp_path, pytest.fail).path(f"sub/{name}") == tmp_path / "sub" / name


def test_names_that_differ_by_case_keep_their_paths_in_any_later_order(tmp_path):
    names, first = ["m.pt", "M.pt", "M.PT", "d/x", "D/x", "d/X"], LocalNames(tmp_path)
    paths = {name: first.path(name) for name in names}  # before any of them exists
    for name, path in paths.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(name)
    for name in reversed(names):
        assert LocalNames(tmp_path).path(name).read_text() == name


@pytest.mark.parametrize("name", ["../out", "/out", "a/../../out", "."])
def test_a_name_that_leads_outside_is_refused(tmp_path, name):
    with pytest.raises(MachineError, match="outside"):
        LocalNames(tmp_path).path(name)


def test_a_snapshot_has_linuxs_names_and_modes_and_the_same_bytes(tmp_path):
    files = {"bin/run": b"#!/bin/sh\n", "bin/tool": b"\x7fELF", "a.bat": b"a\r\n\x1a\n", "b": b""}
    (tmp_path / "code/bin").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "code" / name).write_bytes(data)
    objects = Objects(tmp_path / "objects")
    manifest = Scanner(tmp_path / "code", [], objects, print).scan().manifest
    entries = json.loads((tmp_path / "objects" / manifest).read_bytes())
    modes = {"a.bat": 0o644, "b": 0o644, "bin": 0o755, "bin/run": 0o755, "bin/tool": 0o755}
    assert {name: mode for name, _, mode, _ in entries} == modes
    stored = objects.files(manifest).items()
    assert {name: (tmp_path / "objects" / digest).read_bytes() for name, digest in stored} == files


@pytest.mark.parametrize("keys", ["cwd: sub", r"machines: [{host: a, work_dir: 'D:\work'}]"])
def test_a_folder_of_this_computer_is_no_folder_of_a_machine(tmp_path, keys):
    (tmp_path / "config.yml").write_text(f"command: x\n{keys}")
    with pytest.raises(ConfigError, match="a folder on the machine, which starts with `/`"):
        read_config(tmp_path / "config.yml")


def test_a_stored_config_keeps_linuxs_paths():
    keys = {"host": "a", "key_file": "/home/me/id", "cwd": "/odd\\name"}
    config = restore_config({"command": "x", "machines": [keys], "artifacts": ["\\[1]"]})
    assert (config.machines[0].key_file, config.machines[0].cwd) == ("/home/me/id", "/odd\\name")
    assert config.trial.artifacts == ("\\[1]",)


def test_sqlite_takes_the_address_of_a_file_on_a_share():
    uri = sqlite_uri(Path(r"\\wsl$\Ubuntu\a run\journal.sqlite"))
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):  # not: invalid authority
        sqlite3.connect(f"{uri}?mode=ro", uri=True)


def test_simulated_hosts_are_refused():
    with pytest.raises(ConfigError, match="inside WSL"), simulated_hosts(1):
        pass
