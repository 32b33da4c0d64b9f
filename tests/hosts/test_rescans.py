"""A folder is walked again only when something in it has changed, and then always."""

import pytest

from remotetrial.hosts import snapshot
from remotetrial.hosts.objects import Objects
from tests.support.waiting import until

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
