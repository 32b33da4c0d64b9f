"""Optuna's samplers and pruners by name, with their options checked."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import optuna

from ...config.algorithms import Algorithm
from ...errors import ConfigError, Error
from ..options import OptionReader, hint

# Optuna imports these at their first use, which may be many trials in.
_PACKAGES = {"cmaes": ["cmaes"], "gp": ["scipy", "torch"], "qmc": ["scipy"], "wilcoxon": ["scipy"]}
_OUR_SAMPLERS = ("hyperband", "bohb")
_OUR_PRUNERS = ("medianstop",)
_ANNOTATIONS: dict[type, tuple[str, ...]] = {
    bool: ("bool",),
    int: ("int", "float"),
    float: ("float",),
    str: ("str", "Literal"),
    list: ("list", "Sequence"),
    dict: ("dict", "Mapping"),
    type(None): ("None",),
}


@contextlib.contextmanager
def blamed_on(key: str, algorithm: Algorithm) -> Iterator[None]:
    """Turns what Optuna raises into an error that names the config's key."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".rstrip(".")
        raise ConfigError(
            f"`{key}`: Optuna's {algorithm.name} failed with {cause}. "
            "Check its options against Optuna's documentation."
        ) from error


def sampler_class(algorithm: Algorithm) -> Any:
    return _checked_class("search", algorithm, optuna.samplers, "Sampler", _OUR_SAMPLERS)


def make_pruner(algorithm: Algorithm) -> optuna.pruners.BasePruner:
    options = dict(algorithm.options)
    if algorithm.name == "patient":
        options["wrapped_pruner"] = _wrapped(algorithm)
    algorithm = Algorithm(algorithm.name, options=options)
    kind = _checked_class("pruner", algorithm, optuna.pruners, "Pruner", _OUR_PRUNERS)
    pruner: optuna.pruners.BasePruner = kind(**options)
    return pruner


def _wrapped(patient: Algorithm) -> optuna.pruners.BasePruner | None:
    match patient.options.get("wrapped_pruner"):
        case None:
            return None
        case str(name) if name not in _OUR_PRUNERS:
            return make_pruner(Algorithm(name.lower()))
        case {"name": str(name), **rest} if name not in _OUR_PRUNERS:
            options = {str(key): value for key, value in rest.items()}
            return make_pruner(Algorithm(name.lower(), options=options))
    wanted = "one of Optuna's pruners, as a name or `{name: ..., option: ...}`,"
    raise OptionReader("pruner", patient).refuse("wrapped_pruner", wanted)


def _checked_class(
    key: str, algorithm: Algorithm, module: ModuleType, suffix: str, ours: tuple[str, ...]
) -> Any:
    classes = {
        name.removesuffix(suffix).lower(): name
        for name in module.__all__
        if name.endswith(suffix) and not name.startswith("Base")
    }
    if algorithm.name not in classes:
        known = [*classes, *ours]
        raise ConfigError(f"`{key}`: unknown name `{algorithm.name}`{hint(algorithm.name, known)}")
    if missing := [p for p in _PACKAGES.get(algorithm.name, ()) if not importlib.util.find_spec(p)]:
        raise ConfigError(
            f"`{key}`: {algorithm.name} needs {' and '.join(missing)} on this machine. "
            f"Run `pip install {' '.join(missing)}`."
        )
    kind = getattr(module, classes[algorithm.name])
    _check_options(OptionReader(key, algorithm), algorithm.options, kind)
    return kind


def _check_options(reader: OptionReader, options: Mapping[str, Any], kind: Any) -> None:
    parameters = inspect.signature(kind).parameters
    reader.allow(*parameters)
    for name, parameter in parameters.items():
        annotation = parameter.annotation
        if not isinstance(annotation, str):
            annotation = inspect.formatannotation(annotation)
        if name in options:
            # Python objects, such as a function for `gamma`, are left to Optuna.
            fitting = _ANNOTATIONS.get(type(options[name]), ("",))
            fits = any(each.strip().startswith(fitting) for each in annotation.split("|"))
        else:
            fits = parameter.default is not parameter.empty
        if not fits:
            raise reader.refuse(name, f"a value of type `{annotation}`")
