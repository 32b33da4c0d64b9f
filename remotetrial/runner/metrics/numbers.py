"""The ways in which scripts spell a number, and the one function that reads them."""

from __future__ import annotations

import re

_SIGN = "[-+\u2212]?"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
SEPARATORS = "_'\u202f\xa0"
_PLAIN = (
    rf"(?:[1-9]\d{{0,2}}(?:[{SEPARATORS}]\d{{3}})+(?:\.\d*)?|\d+(?:\.\d*)?|\.\d+){_EXPONENT}"
    r"(?!\.?\d|[eE][-+]?\d)"
)
_THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
_DECIMAL_COMMA = rf"(?:[1-9]\d{{0,2}}(?:[.{SEPARATORS}]\d{{3}})+|\d+),\d+{_EXPONENT}"

NOT_FINITE = rf"{_SIGN}(?ai:nan|inf(?:inity)?)(?![A-Za-z_])"
NO_COMMAS = rf"(?:{_SIGN}{_PLAIN}|{NOT_FINITE})"
BARE = rf"(?:{_SIGN}(?:{_THOUSANDS}|{_DECIMAL_COMMA})(?![,.]?\d)|{NO_COMMAS})"


def wrapped(bare: str, inner: str = NO_COMMAS) -> str:
    """An expression for `bare`, or for `inner` as NumPy, torch, JAX or TensorFlow show it."""
    call = r"(?:[a-z]+\.)?(?:[Tt]ensor|(?:Device)?[Aa]rray|b?float\d*|int\d*|Decimal)"
    keywords = r"(?:,\s*[a-z_]+=(?:[^()]|\([^()]*\))*)?"
    return (
        rf"(?:{bare}"
        rf"|{call}\([\['\s]*{inner}[\]'\s]*{keywords}\)"
        rf"|<tf\.Tensor:[^>]*numpy=(?:np\.\w+\()?{inner}\)?>"
        rf"""|'{inner}%?'|"{inner}%?"|\[\s*{inner}\s*\])"""
    )


_ANY = re.compile(wrapped(f"({BARE})", f"({NO_COMMAS})"))
_DROPPED = str.maketrans({"\u2212": "-", **dict.fromkeys(SEPARATORS)})


class Number:
    """A number found in text. `doubt` says what else it might have meant."""

    def __init__(self, value: float, end: int, doubt: str | None) -> None:
        self.value = value
        self.end = end
        self.doubt = doubt


def number_at(text: str, start: int = 0, end: int | None = None) -> Number | None:
    """Reads the whole number that begins at `start`, if one does."""
    match = _ANY.match(text, start, len(text) if end is None else end)
    if match is None:
        return None
    spelling = match[match.lastindex or 0]
    digits, doubt = spelling.translate(_DROPPED), None
    if "," in digits:
        unsigned = digits.lstrip("+-")
        if re.fullmatch(_THOUSANDS, unsigned):
            is_clear = "." in digits or digits.count(",") > 1
            digits, meaning = digits.replace(",", ""), "separates thousands"
        else:
            is_clear = unsigned.startswith("0,")
            digits, meaning = digits.replace(".", "").replace(",", "."), "is a decimal point"
        if not is_clear:
            doubt = f"{spelling} was read as {digits}, as if its comma {meaning}."
    is_whole = len(digits) < 19 and digits.lstrip("+-").isdigit()
    return Number(int(digits) if is_whole else float(digits), match.end(), doubt)


def number_or_text(text: str) -> float | str:
    """The number, if `text` is nothing more than one. Otherwise `text` itself."""
    trimmed = text.strip()
    number = number_at(trimmed)
    return text if number is None or trimmed[number.end :].strip(".% ") else number.value
