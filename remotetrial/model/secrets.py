"""Values written `${VARIABLE}`, which are read on the dispatcher's side and never stored."""

from __future__ import annotations

import re

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def variable_in(value: str) -> str | None:
    """The variable's name if the whole of `value` is `${VARIABLE}`."""
    match = _REFERENCE.fullmatch(value)
    return match[1] if match else None
