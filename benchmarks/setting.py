"""The hardware and the versions behind a figure, and where figures are kept."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

from .options import Options

RESULTS = Path(__file__).with_name("results.json")


def describe(options: Options) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        f"Linux {platform.release().partition('-')[0]}",
        f"Python {platform.python_version()}",
        _said(["ssh", "-V"], r"OpenSSH_[\w.]+").replace("_", " "),
        _said(["parallel", "--version"], r"GNU parallel \d+"),
    ]
    peers = list(map(str, options.peers.glob("lib/python*/site-packages")))
    for name in ("Dask", "Ray", "HyperQueue"):
        parts += [f"{name} {d.version}" for d in metadata.distributions(name=name, path=peers)]
    parts += [f"torch {d.version}" for d in metadata.distributions(name="torch")][:1]
    return ", ".join(filter(None, [*parts, "at --quick sizes" * options.quick]))


def _said(argv: list[str], pattern: str) -> str:
    try:
        ran = subprocess.run(argv, capture_output=True, text=True)
    except FileNotFoundError:
        return ""
    found = re.search(pattern, ran.stdout + ran.stderr)
    return found[0] if found else ""
