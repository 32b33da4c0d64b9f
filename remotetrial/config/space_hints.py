"""Spells, in our form, a parameter that is written as W&B, Optuna, Ray Tune or Ax would have it."""

from __future__ import annotations

import json
import math

import attrs

from .nodes import Node, fold
from .scalars import resolve

# Other tools' keys, as `fold` leaves them, by what they mean.
_MEANINGS = {
    key: meaning
    for meaning, keys in {
        "options": "values options choices choice categories categorical gridsearch grid list",
        "value": "value constant fixed",
        "low": "min low lower minimum start from",
        "high": "max high upper maximum stop end to",
        "bounds": "range bounds interval",
        "step": "step q",
        "log": "log logscale",
        "kind": "distribution dist type scale valuetype dtype",
        "mu": "mu mean",
        "sigma": "sigma std sd",
        "weights": "probabilities",
    }.items()
    for key in keys.split()
}
_WHOLE = ("int", "integer", "intuniform", "uniformint", "randint", "qrandint")
_LINEAR = ("float", "real", "uniform", "quniform")
_EXPONENTS = ("loguniform", "qloguniform", "invloguniform")  # in W&B, their ends are logarithms
_LOG = ("log", "lograndint", *_EXPONENTS, *(name + "values" for name in _EXPONENTS))
_NORMAL = ("normal", "qnormal", "lognormal", "qlognormal")
_RANGES = (*_WHOLE, *_LINEAR, *_LOG)
_KINDS = (*_RANGES, *_NORMAL, "range", "linear", "choice", "categorical", "constant", "fixed")
_MOST_LISTED = 12


@attrs.frozen
class Hint:
    form: str  # to write after the parameter's name
    remark: str = ""


def hint_for(node: Node, *, wandb: bool = False) -> Hint | None:
    """None if the mapping's meaning is not clear. `wandb`: it is in a W&B sweep file."""
    parts: dict[str, Node] = {}
    kinds: set[str] = set()
    for key, item in node.entries().items():
        name = fold(key)
        meaning = _MEANINGS.get(name)
        if name in (*_RANGES, *_NORMAL) and isinstance(item.value, list):  # {randint: [1, 5]}
            kinds.add(name)
            meaning = "bounds"
        if meaning == "kind":
            kinds.add(fold(str(item.value)))
        elif meaning is None or parts.setdefault(meaning, item) is not item:
            return None
    if not kinds <= {*_KINDS}:
        return None
    if (log := parts.pop("log", None)) and str(log.value).lower() in ("true", "yes", "on", "1"):
        kinds.add("log")
    if kinds & {*_RANGES, *_NORMAL, "range"}:
        listed = parts.pop("bounds", None) or parts.pop("options", None) or parts.pop("value", None)
    elif parts.keys() & {"options", "value"}:
        return _listed(parts, kinds, wandb)
    else:
        listed = parts.pop("bounds", None)
    is_normal = bool(kinds & {*_NORMAL} or parts.keys() & {"mu", "sigma"})
    if listed:
        names = ("mu", "sigma", "step") if is_normal else ("low", "high", "step")
        if len(listed.items()) not in (2, 3) or parts.keys() & names[: len(listed.items())]:
            return None
        parts |= zip(names, listed.items(), strict=False)
    numbers = {name: number for name, item in parts.items() if (number := _number(item))}
    if len(numbers) < len(parts) or ("step" in numbers and numbers["step"].value <= 0):
        return None
    if "step" not in numbers and any(kind.startswith("q") for kind in kinds):
        numbers["step"] = _Number.of(1)
    # Bare keys are YAML's. Quoted ones suit JSON and Python.
    quote = "" if wandb or (node.line and not node.source.label.endswith(".json")) else '"'
    if is_normal:
        return _normal(numbers, kinds, quote)
    return _range(numbers, kinds, quote, wandb)


def spelled(node: Node) -> str:
    """A value on one line, with its numbers as the user wrote them."""
    if isinstance(node.value, dict):
        pairs = (f"{json.dumps(key)}: {spelled(item)}" for key, item in node.value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(node.value, list):
        return "[" + ", ".join(map(spelled, node.value)) + "]"
    if node.text and not isinstance(node.value, str):
        return node.text
    return json.dumps(node.value, ensure_ascii=False, default=str)


@attrs.frozen(order=True)
class _Number:
    value: float
    text: str

    @classmethod
    def of(cls, value: float) -> _Number:
        return cls(value, f"{value:.6g}")


def _number(node: Node) -> _Number | None:
    text = node.value.strip() if isinstance(node.value, str) else spelled(node)
    value = resolve(text)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        return None
    return _Number(value, text)


def _listed(parts: dict[str, Node], kinds: set[str], wandb: bool) -> Hint | None:
    remark = "The options are equally likely." if parts.pop("weights", None) else ""
    if len(parts) != 1:
        return None
    [(meaning, given)] = parts.items()
    text, is_list = spelled(given), isinstance(given.value, list)
    if meaning == "options" or kinds & {"choice", "categorical"}:
        return Hint(text, remark) if is_list and given.value else None
    if is_list and given.value and not wandb:
        return Hint(text, f"To give every trial the whole list, write `[{text}]`.")
    return Hint(f"[{text}]" if isinstance(given.value, dict | list) else text)


def _normal(numbers: dict[str, _Number], kinds: set[str], quote: str) -> Hint | None:
    mu, sigma = numbers.pop("mu", _Number.of(0)), numbers.pop("sigma", _Number.of(1))
    step = numbers.pop("step", None)
    if numbers or sigma.value <= 0:
        return None
    form = "q" * bool(step) + "log" * any("log" in kind for kind in kinds) + "normal"
    return Hint(_in_nni_form(form, [mu, sigma, step], quote))


def _range(numbers: dict[str, _Number], kinds: set[str], quote: str, wandb: bool) -> Hint | None:
    step = numbers.pop("step", None)
    if numbers.keys() != {"low", "high"}:
        return None
    low, high = sorted(numbers.values())
    if kinds & {*_LOG}:
        remark = ""
        # Small positive ends are values even in W&B, where that is a common slip.
        if kinds & {*_EXPONENTS} and (low.value < 0 or (wandb and high.value > 1)):
            if max(-low.value, high.value) > 100:
                return None
            sign = -1 if "invloguniform" in kinds else 1
            low, high = sorted(_Number.of(math.exp(sign * end.value)) for end in (low, high))
            remark = "The ends are values here, not their logarithms."
        step = step or (_Number.of(1) if kinds & {*_WHOLE, "lograndint"} else None)
        return _log_range(low, high, step, quote, remark) if low.value > 0 else None
    given = [each.value for each in (low, high, step) if each]
    rest = f", {quote}step{quote}: {step.text}" if step else ""
    ints, floats = (
        f"{{{quote}{form}{quote}: [{low.text}, {high.text}]{rest}}}" for form in ("int", "uniform")
    )
    if any(value % 1 for value in given):
        return Hint(floats)
    if kinds & {*_WHOLE} or ("quniform" in kinds and step and isinstance(step.value, int)):
        return Hint(ints, "" if wandb else "Both ends are included.")
    if kinds & {*_LINEAR} or any(isinstance(value, float) for value in given):
        return Hint(floats)
    return Hint(ints, "" if wandb else f"Both ends are included. For fractions, write `{floats}`.")


def _log_range(low: _Number, high: _Number, step: _Number | None, quote: str, remark: str) -> Hint:
    if step is None:
        return Hint(f"{{{quote}loguniform{quote}: [{low.text}, {high.text}]}}", remark)
    if step.value % 1:
        return Hint(_in_nni_form("qloguniform", [low, high, step], quote), remark)
    # A rounded range gives floats, and a script that wants a batch size refuses `32.0`.
    size, span = int(step.value), math.log(high.value) - math.log(low.value)
    gaps = max(1, min(_MOST_LISTED - 1, round(2 * span / math.log(2))))
    points = (math.exp(math.log(low.value) + span * at / gaps) for at in range(gaps + 1))
    whole = sorted({max(1, round(point / size)) * size for point in points})
    return Hint(str(whole), "Whole numbers on a log scale are written as a list.")


def _in_nni_form(form: str, arguments: list[_Number | None], quote: str) -> str:
    numbers = ", ".join(each.text for each in arguments if each)
    return f"{{{quote}_type{quote}: {quote}{form}{quote}, {quote}_value{quote}: [{numbers}]}}"
