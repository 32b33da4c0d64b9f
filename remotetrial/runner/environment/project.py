"""Checks that the folder in which trials run holds, and imports, what its user means."""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import re
from collections.abc import Iterator, Mapping

from .. import files, shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Plan

_SOURCE_FOLDERS = ("src", "lib", "python")
_LOCATE = (
    "import importlib.util as u, json, sys; sys.path[0] = sys.argv[1]; "
    "print('\\n' + json.dumps({n: getattr(u.find_spec(n), 'origin', None) for n in sys.argv[2:]}))"
)
_SETS_ITS_PATH = re.compile(rb"sys\.path|rootutils|PYTHONPATH")
_PROSE = (".md", ".rst", ".txt", ".log", ".html")
_LARGEST_SOURCE = 1 << 20
_MOST_BYTES = 64 << 20


def check(plan: Plan, cwd: str) -> tuple[list[str], list[str]]:
    """The parameters that no source file seems to read, and warnings for every trial."""
    command = plan["command"] or ""
    scripts = [os.path.join(cwd, os.path.expanduser(w)) for w in re.findall(r"[~\w./-]+", command)]
    scripts = list(filter(os.path.isfile, scripts))
    warnings: list[str] = []
    if plan["code"]:
        warnings += _dangling_links(f"{plan['objects']}/{plan['code']}", cwd)
        sources = [command.encode(), *map(_head, scripts)]
        if command and not (plan.get("image") or any(map(_SETS_ITS_PATH.search, sources))):
            warnings += _shadowed_packages(command, plan["variables"], cwd, scripts)
    is_read = not plan["unpassed"] or "REMOTETRIAL_PARAMS" in command or _reads(scripts, cwd)
    return [] if is_read else plan["unpassed"], warnings


def _head(path: str) -> bytes:
    try:
        return files.read(path, 0, _LARGEST_SOURCE)
    except OSError:
        return b""


def _reads(scripts: list[str], cwd: str) -> bool:
    """Whether some source names the variable. A call of `params` is seen as the trial runs."""
    if any(b"REMOTETRIAL_PARAMS" in _head(script) for script in scripts):
        return True
    total = 0
    for entry in files.entries(cwd, skip=".git"):
        total += 4096
        with contextlib.suppress(OSError):
            size = entry.stat().st_size
            if entry.is_file() and size <= _LARGEST_SOURCE and not entry.name.endswith(_PROSE):
                total += size
                if b"REMOTETRIAL_PARAMS" in _head(entry.path):
                    return True
        if total > _MOST_BYTES:
            break
    return False


def _dangling_links(manifest: str, cwd: str) -> Iterator[str]:
    with open(manifest) as listing:
        links = [(name, target) for name, kind, _, target in json.load(listing) if kind == "link"]
    dangling = [
        f"{name} -> {target}"
        for name, target in links
        # Tools keep links of their own, as in .venv/bin and wandb/latest-run.
        if not re.search(r"(^|/)(\.|wandb/|venv/)", name) and not os.path.exists(f"{cwd}/{name}")
    ]
    if dangling:
        yield (
            f"the link {', '.join(dangling[:3])} leads nowhere on this machine, since only the "
            "link is copied. Name it under `data` to have its files sent, or point it at the files "
            "there in `setup`, with `ln -sfn`."
        )


def _shadowed_packages(
    command: str, variables: Mapping[str, str], cwd: str, scripts: list[str]
) -> Iterator[str]:
    """Packages of the copy that trials would import from elsewhere, as after `pip install -e`."""
    script = next((each for each in scripts if each.endswith(".py")), None)
    first = os.path.dirname(os.path.realpath(script)) if script else os.path.realpath(cwd)
    packages = {
        name: folder
        for folder in (".", *_SOURCE_FOLDERS)
        if os.path.realpath(f"{cwd}/{folder}") != first
        for name in files.names(f"{cwd}/{folder}")
        if name.isidentifier() and os.path.isfile(f"{cwd}/{folder}/{name}/__init__.py")
    }
    program = command.split()[0]
    is_python = re.fullmatch(r"(.*/)?python[\d.]*", program)
    python = shell.which(program, variables, cwd) if is_python else None
    python = python or shell.default_python(variables, cwd)
    if not (packages and python):
        return
    import subprocess

    try:
        argv = [python, "-c", _LOCATE, first, *packages]
        ran = subprocess.run(argv, cwd=cwd, env=variables, capture_output=True, timeout=30)
        origins = json.loads(ran.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return  # the trials themselves will show what is wrong with their Python
    for name, origin in origins.items():
        ours = os.path.normpath(f"{packages[name]}/{name}")
        theirs = os.path.dirname(os.path.join(cwd, origin or ""))
        # A top-level folder may just share its name with a library, as `datasets` often does.
        is_library = packages[name] == "." and re.search(r"/lib(64)?/python", theirs)
        is_elsewhere = os.path.isfile(f"{theirs}/__init__.py") and not is_library
        if is_elsewhere and _differs(f"{cwd}/{ours}", theirs):
            yield (
                f"`import {name}` finds {theirs}, which differs from {ours} in your code. To run "
                f"yours, add `env: {{PYTHONPATH: {packages[name]}}}`."
            )


def _differs(ours: str, theirs: str) -> bool:
    sources = [e.path for e in files.entries(ours, skip="__pycache__") if e.name.endswith(".py")]
    names = [os.path.relpath(path, ours) for path in sources]
    return len(filecmp.cmpfiles(ours, theirs, names, shallow=False)[0]) < len(names)
