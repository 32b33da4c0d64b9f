"""What an unquoted word means. This is YAML 1.2, except that `010` stays text."""

from __future__ import annotations

import re

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(
    r"[-+]?(0|[1-9]\d{0,400}|[1-9]\d{0,2}(_\d{3}){1,99})|0x[\da-fA-F]{1,99}|0o[0-7]{1,99}", re.ASCII
)
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")

# Text here, but a boolean or a number to YAML 1.1, which NNI and PyYAML read.
DOUBTFUL = re.compile(r"yes|no|on|off|[-+]?0\d+|\d+(:[0-5]?\d)+", re.ASCII | re.IGNORECASE)
_NUMBERS = re.compile(r"[-+.\d][-+.\deE]*+(?:[\s,;\uff0c\u3001]++[-+.\d][-+.\deE]*+)++,?")


def doubt(text: str, bare: bool) -> str | None:
    """What to write instead, if a parameter that is read as `text` may not be meant as text."""
    if not bare:
        value = resolve(text)
        if isinstance(value, int | float):
            meant = "boolean" if isinstance(value, bool) else "number"
            return f"For a {meant}, remove the quotes."
    elif DOUBTFUL.fullmatch(text):
        return f"Quote it, or write {'true or false' if text.isalpha() else 'a plain number'}."
    elif text.startswith(("\u2018", "\u201c")):
        return "Its curly quotes are part of it: use straight ones."
    elif text == "None":
        return "Quote it, or write null."
    elif _NUMBERS.fullmatch(text) or text.count("(") != text.count(")"):
        return "Quote it, or write a list as in `[0.5, 1]`."
    return None


def resolve(text: str) -> str | int | float | bool | None:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return text
