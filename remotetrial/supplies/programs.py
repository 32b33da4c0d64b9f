"""Runs uv and pip on this computer."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from ..errors import ConfigError

LOGIN = re.compile(
    r"(?<=://)[^/@\s]*:[^/@\s]*@|(?:(?<=https://)|(?<=http://))[^/@\s]+@"
)  # in a URL


class ProgramError(ConfigError):
    """Its text is the program's own reason."""


async def uv(
    *words: str | Path, cwd: Path, env: Mapping[str, str] | None = None, given: bytes = b""
) -> None:
    await _run(
        "uv", [find_uv_bin(), "--color=never", "--no-python-downloads", *words], cwd, env, given
    )


async def pip(*words: str | Path, cwd: Path) -> None:
    argv = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", "-q", *words]
    # With a fixed date, the same sources give the same wheel, and so the same environment.
    await _run("pip", argv, cwd, {"SOURCE_DATE_EPOCH": "315532800", "PIP_RETRIES": "1"})


async def _run(
    name: str, argv: list[str | Path], cwd: Path, env: Mapping[str, str] | None, given: bytes = b""
) -> None:
    process = await asyncio.create_subprocess_exec(
        *argv,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, said = await process.communicate(given or b"\n")
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        raise
    if process.returncode:
        lines = LOGIN.sub("", said.decode(errors="replace")).strip().splitlines()[-15:]
        raise ProgramError("\n  ".join([f"{name} says:", *lines]))
