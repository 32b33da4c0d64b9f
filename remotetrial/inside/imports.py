"""Times the imports of a trial's script, to tell whether `preload` would pay.

The project's own files are only read. What they import from elsewhere is imported.
"""

from __future__ import annotations

import ast
import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator

_MOST_FILES = 200


def main() -> None:
    answer = os.dup(1)
    os.dup2(2, 1)  # modules may print
    words, sys.argv = sys.argv[1:], sys.argv[:1]
    if words[0] == "-m":
        root, names = ".", [words[1], words[1] + ".__main__"]
    else:
        root, names = os.path.dirname(words[0]) or ".", list(_imported(words[0], ""))
    seconds = {}
    for name in outside_modules(root, names):
        began = time.monotonic()
        with contextlib.suppress(BaseException):
            __import__(name)
            seconds[name] = time.monotonic() - began
    os.write(answer, json.dumps(seconds).encode())
    os._exit(0)


def outside_modules(root: str, names: list[str]) -> list[str]:
    """Those of `names` that are not under `root`, and those that the others lead to."""
    queue, found = list(names), {}
    read: set[str] = set()
    for name in queue:
        parts = name.split(".")
        top = os.path.join(root, parts[0])
        if not (os.path.isdir(top) or os.path.isfile(top + ".py")):
            if parts[-1] != "__main__":
                found[name] = True
            continue
        for depth in range(1, len(parts) + 1):
            stem = os.path.join(root, *parts[:depth])
            for path, package in ((stem + ".py", depth - 1), (stem + "/__init__.py", depth)):
                if path not in read and len(read) < _MOST_FILES and os.path.isfile(path):
                    read.add(path)
                    queue += _imported(path, ".".join(parts[:package]))
    return list(found)


def _imported(path: str, package: str) -> Iterator[str]:
    """What a file always imports. A name after `from ... import` may be a module too."""
    try:
        with open(path, "rb") as file:
            statements = ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = package.rsplit(".", statement.level - 1)[0] if statement.level else ""
            module = ".".join(filter(None, [base, statement.module]))
            if module:
                yield module
                yield from (f"{module}.{alias.name}" for alias in statement.names)
