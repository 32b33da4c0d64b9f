"""Checks what a trial gave as a report, and puts it into one shape for all sources."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..protocol import Entry


MAX_DEPTH = 32
MAX_PROBLEMS = 5


class Checker:
    """Makes the reports of one source, and counts its problems."""

    def __init__(self) -> None:
        self._problems = 0

    def problem(self, where: str, what: str) -> list[Entry]:
        self._problems += 1
        if self._problems > MAX_PROBLEMS:
            return []
        text = f"{where}: {what}"[:400]
        if self._problems == MAX_PROBLEMS:
            text += " Further problems here are not shown."
        return [{"problem": _encodable(text)}]

    def read(self, where: str, record: object) -> list[Entry]:
        """A record is a number, an object with a `value`, or an object of metrics."""
        try:
            fields = _safe(record if isinstance(record, dict) else {"value": record}, MAX_DEPTH)
        except RecursionError:
            return self.problem(where, f"it is nested over {MAX_DEPTH} deep, and was skipped.")
        step = fields.pop("step", None)
        final = fields.pop("final") if isinstance(fields.get("final"), bool) else False
        value = _value(fields)
        report: Entry = {"value": _with_dotted_names(value) if isinstance(value, dict) else value}
        if not numbers_in(report):
            return self.problem(where, f"expected a number, but got {excerpt(value)}.")
        if is_number(step) and abs(step) < 2**63 and step == int(step):
            report["step"] = int(step)
        if final:
            report["final"] = True
        if step is not None and "step" not in report:
            return [report, *self.problem(where, f"step {excerpt(step)} is no whole number.")]
        return [report]


def numbers_in(report: Entry) -> dict[str | None, float]:
    """A report's numbers by name. A bare number has the name None."""
    value: Any = report.get("value")
    pairs = value.items() if isinstance(value, dict) else [(None, value)]
    return {name: number for name, number in pairs if is_number(number)}


def may_count(name: str | None, metric: str | None) -> bool:
    """Whether a number of this name could become the trial's value, given the config's `metric`."""
    return name is None or metric is None or name.casefold() == metric.casefold()


def counted(report: Entry, metric: str | None) -> list[float]:
    return [number for name, number in numbers_in(report).items() if may_count(name, metric)]


def _with_dotted_names(metrics: dict[str, Any]) -> dict[str, Any]:
    """Adds each nested number under a name such as `test.loss`.

    Beside top-level numbers the mappings stay as well, since programs read them from results.
    Null is left out, because the journal uses it for NaN.
    """
    keeps_mappings = any(map(is_number, metrics.values()))
    flat = {}
    for name, item in metrics.items():
        if item is not None and (keeps_mappings or not isinstance(item, dict)):
            flat[name] = item
        if isinstance(item, dict):
            for path, leaf in leaves(item, f"{name}."):
                if path not in metrics and (is_number(leaf) or not keeps_mappings):
                    flat[path] = leaf
    return flat


def leaves(mapping: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is neither a mapping nor null, under its dotted name."""
    for name, item in mapping.items():
        if isinstance(item, dict):
            yield from leaves(item, f"{prefix}{name}.")
        elif item is not None:
            yield prefix + name, item


def _value(fields: dict[str, Any]) -> Any:
    if "value" in fields:
        value = fields.pop("value")
        if not fields and not isinstance(value, dict):
            return int(value) if isinstance(value, bool) else value
        fields = {**fields, **(value if isinstance(value, dict) else {"default": value})}
    if isinstance(fields.get("default"), bool):  # NNI counts a boolean as a number
        fields["default"] = int(fields["default"])
    return fields


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def _safe(value: Any, depth: int) -> Any:
    """A copy that the wire, SQLite and a terminal can all take."""
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {_encodable(key): _safe(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_safe(item, depth - 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(str(value))  # through text, so that 10**400 is infinite and no error
    return _encodable(value) if isinstance(value, str) else value


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def excerpt(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
