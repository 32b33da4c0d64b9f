"""The HTML that notebooks show. All text passes through `_text`, which escapes it."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_LONGEST = 600
_ORDER = ("succeeded", "failed", "pruned", "cancelled", "running", "waiting")


def _text(value: Any) -> str:
    text = spell(value)
    text = html.escape(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")
    return text.replace("$", "<span>$</span>")  # or MathJax would typeset what lies between two


def spell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={spell(item)}" for name, item in value.items())
    return f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[each]} {each}" for each in _ORDER if counts.get(each)) or "no trials"


def card(title: str, *parts: str) -> str:
    return f"<div><strong>{_text(title)}</strong> {''.join(parts)}</div>"


def progress(done: int, total: int | None) -> str:
    if not total:
        return ""
    return f'<progress value="{done:d}" max="{total:d}"></progress> {done:d} of {total:d}'


def facts(named: Mapping[str, Any]) -> str:
    """Those that are empty are left out."""
    rows = (_cell("th", name) + _cell("td", value) for name, value in named.items() if spell(value))
    return _table(rows)


def table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    body = ["".join(_cell("td", value) for value in row) for row in rows]
    return _table(["".join(_cell("th", head) for head in heads), *body]) if rows else ""


def _cell(tag: str, value: Any) -> str:
    return f'<{tag} style="text-align:left">{_text(value)}</{tag}>'


def _table(rows: Iterable[str]) -> str:
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
