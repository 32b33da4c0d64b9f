"""Joins the page's files and a run's data into one HTML document."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib.util
import json
import string
from importlib import resources
from pathlib import Path
from typing import Any

from ...errors import Error

# They share one scope. While it loads, each may use only those before it.
_SCRIPTS = (
    "text", "run", "address", "filter", "scales", "plot", "brush", "progress", "parameters",
    "importance", "front", "points", "parallel", "curves", "tracks", "timeline", "summary", "table",
    "ticked", "download", "logs", "detail", "comparison", "main",
)  # fmt: skip


def render(data: dict[str, Any], logs: dict[int, Any] | None, comparison: object = None) -> bytes:
    """Without `logs`, the page asks its own server for them and for news."""
    plotly = _plotly()
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_digest(plotly)} {_digest(script)}; "
        "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    page = string.Template(_asset("page.html")).substitute(
        policy=policy + ("; connect-src 'self'" if logs is None else ""),
        style=_asset("page.css"),
        data=to_json(data),
        logs=to_json(logs),
        comparison=to_json(comparison),
        plotly=plotly,
        script=script,
    )
    return page.encode()


def to_json(value: Any) -> str:
    """With no `<`, users' text cannot end the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


@functools.cache
def _plotly() -> str:
    """Found without importing plotly, of which only this file is needed."""
    spec = importlib.util.find_spec("plotly")
    if spec and spec.origin:
        bundle = Path(spec.origin).parent / "package_data" / "plotly.min.js"
        if bundle.is_file():
            return bundle.read_text(encoding="utf-8")
    raise Error("The page needs plotly's plotly.min.js. Install it with `pip install plotly`.")


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
