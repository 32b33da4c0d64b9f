"""Recognises a Weights & Biases sweep file, and shows the same sweep in our keys."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping

from .nodes import Node, Problem, listed
from .space_hints import hint_for, spelled
from .yaml_output import to_yaml

_TELLTALES = {"program", "method", "early_terminate", "run_cap"}
_TRANSLATED = {*_TELLTALES, "parameters", "metric", "command", "name"}
_SAMPLERS = {"grid": "grid", "random": "random", "bayes": "tpe"}
_MACROS = {
    "${env}": "",
    "${interpreter}": "python",
    "${args}": "{{args}}",
    "${args_no_boolean_flags}": "{{flags}}",
    "${args_no_equals}": "{{flags}}",
    "${args_no_hyphens}": "{{overrides}}",
    "${args_json}": '"$REMOTETRIAL_PARAMS"',
    "${args_json_file}": '<(echo "$REMOTETRIAL_PARAMS")',
}
_HYDRA_PREFIXES = {"${args_append_hydra}": "+", "${args_override_hydra}": "++"}


def refuse_sweep(root: Node) -> None:
    """Raises the one problem of a file that is a W&B sweep."""
    keys = _entries(root)
    parameters = _entries(keys.get("parameters"))
    has_theirs = bool(keys.keys() & _TELLTALES or _entries(keys.get("metric")))
    if not (has_theirs and parameters and any(map(_entries, parameters.values()))):
        return
    config = textwrap.indent("\n".join(_lines(keys)), "    ")
    others = [key for key in keys if key not in _TRANSLATED]
    raise Problem(
        Node(None, root.source),
        f"this is a Weights & Biases sweep. Write it in remotetrial's keys:\n\n{config}\n\n"
        + (f"That leaves out {listed(others)}. " if others else "")
        + "The script gets its parameters as arguments, and not from `wandb.config`.",
    )


def _entries(node: Node | None) -> Mapping[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}


def _text(node: Node | None, default: str = "") -> str:
    if node is None or node.value is None or isinstance(node.value, dict | list):
        return default
    return node.text or str(node.value)


def _line(key: str, text: str) -> str:
    return to_yaml({key: text}).rstrip("\n")


def _lines(keys: Mapping[str, Node]) -> Iterator[str]:
    parameters = dict(_flat(_entries(keys["parameters"])))
    if name := _text(keys.get("name")):
        yield _line("name", name)
    yield _line("command", _command(keys, list(parameters)))
    yield "space:"
    for name, node in parameters.items():
        yield "  " + _parameter(name, node)

    metric = _entries(keys.get("metric"))
    method = _SAMPLERS.get(_text(keys.get("method")).lower(), "random")
    yield f"search: {method}"
    if (trials := _text(keys.get("run_cap"))) or method != "grid":
        yield f"trials: {trials}" if trials else "trials: 50  # how many to run"
    if keys.keys() & {"metric", "early_terminate"} or method == "tpe":
        name = _text(metric.get("name") or keys.get("metric"), "loss")
        literal = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", name).replace("'", "''")
        label = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "value"
        yield f"metric_pattern: '{literal}={{{{{label}}}}}'  # have the script print such lines"
        higher = _text(metric.get("goal")).lower().startswith("max")
        yield f"goal: {'maximize' if higher else 'minimize'}"
    if "early_terminate" in keys:
        yield _pruner(_entries(keys["early_terminate"]))


def _flat(parameters: Mapping[str, Node], prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Nested parameters get dotted names."""
    for name, node in parameters.items():
        if inner := _entries(_entries(node).get("parameters")):
            yield from _flat(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, node


def _parameter(name: str, node: Node) -> str:
    key = name if re.fullmatch(r"\w[\w./-]*", name) else spelled(node.holding(name))
    if not isinstance(node.value, dict):
        return f"{key}: {spelled(node)}"
    if hint := hint_for(node, wandb=True):
        return f"{key}: {hint.form}" + (f"  # {hint.remark}" if hint.remark else "")
    return f"{key}:  # this distribution has no equal here: give a list or a range"


def _command(keys: Mapping[str, Node], names: list[str]) -> str:
    program = shlex.quote(_text(keys.get("program"), "train.py"))
    given = keys.get("command")
    if given is None or not isinstance(given.value, list):
        return _text(given) or f"python {program} {{{{args}}}}"
    macros = {**_MACROS, "${program}": program}
    for macro, prefix in _HYDRA_PREFIXES.items():
        macros[macro] = " ".join(f"{prefix}{name}={{{{{name}}}}}" for name in names)
    words = []
    for word in map(_text, given.value):
        if variable := re.fullmatch(r"\$\{envvar:(\w+)\}", word):
            words.append(f'"${variable[1]}"')
        else:
            words.append(macros.get(word, shlex.quote(word)))
    return " ".join(filter(None, words))


def _pruner(options: Mapping[str, Node]) -> str:
    """W&B's `hyperband` has one ladder of steps, which is what successive halving is."""
    whole = {key: node.value for key, node in options.items() if type(node.value) is int}
    eta = max(2, whole.get("eta", 3))
    rungs = min(abs(whole.get("s", 2)), 64)
    first = whole.get("min_iter") or whole.get("max_iter", 1) // eta**rungs
    settings = f"min_resource: {max(1, first)}, reduction_factor: {eta}"
    return f"pruner: {{name: successivehalving, {settings}}}"
