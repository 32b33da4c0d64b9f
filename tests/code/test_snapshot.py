import os

import pytest

from remotetrial.code import snapshot
from remotetrial.code.objects import Objects
from remotetrial.errors import ConfigError
from tests.support.waiting import until


@pytest.fixture
def code(tmp_path):
    (tmp_path / "code").mkdir()
    return tmp_path / "code"


def scan(code):
    notices = []
    objects = Objects(code.with_name("objects"))
    scanner = snapshot.Scanner(code, [".gitignore", ".remotetrialignore"], objects, notices.append)
    return scanner.scan(), notices


def sparse(path, size):
    path.touch()
    os.truncate(path, size)


def test_large_code_names_its_largest_files_and_how_to_ignore_them(code, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 4 << 20)
    sparse(code / "a.bin", 2 << 20)
    sparse(code / "b.bin", 3 << 20)
    (notice,) = scan(code)[1]
    assert "is 5 MB. Largest: b.bin (3 MB), a.bin (2 MB)" in notice
    assert ".remotetrialignore" in notice


def test_code_over_the_limit_is_refused_until_it_is_ignored(code):
    sparse(code / "data.bin", snapshot.MOST_BYTES + 1)
    with pytest.raises(ConfigError, match=r"over the limit of 4,096 MB\. Largest: data\.bin"):
        scan(code)
    (code / ".remotetrialignore").write_text("*.bin\n")
    taken, notices = scan(code)
    assert (taken.kept_back, notices) == ({"data.bin": ".remotetrialignore"}, [])


def test_a_pipe_is_left_out_without_being_opened(code):
    before = scan(code)[0]
    os.mkfifo(code / "pipe")
    assert scan(code)[0] == before


CHANGES = {
    "edit": lambda code: (code / "lib/a.py").write_text("b"),
    "new file": lambda code: (code / "lib/b.py").touch(),
    "new at the top": lambda code: (code / "b.py").touch(),
    "removal": lambda code: (code / "lib/a.py").unlink(),
    "mode": lambda code: (code / "lib/a.py").chmod(0o700),
    "a rule in a file that is itself ignored": lambda code: (code / ".gitignore").write_text(".*"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_change_is_seen(tmp_path, monkeypatch, change):
    monkeypatch.setattr(snapshot, "_SETTLED", 0.05)
    (code := tmp_path / "code" / "lib").mkdir(parents=True)
    code = code.parent
    for name, text in {"lib/a.py": "a", "x.tmp": "", ".gitignore": ".*\n*.tmp"}.items():
        (code / name).write_text(text)
    scanner = snapshot.Scanner(code, [".gitignore"], Objects(tmp_path / "objects"), print)
    until(lambda: scanner.scan() is scanner.scan())
    before = scanner.scan()
    CHANGES[change](code)
    assert scanner.scan() != before
