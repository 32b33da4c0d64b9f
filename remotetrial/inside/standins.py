"""Lets the stand-ins for `remotetrial` and `nni` give way to the installed packages.

The stand-ins come first in a trial's path and hold only the trial calls. Whatever else a script
asks of them is taken from the package installed on the machine, if there is one.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Sequence

MARKER = "remotetrial-library.txt"  # in each folder of stand-ins; a nested run has two on its path

_TRIAL_CALLS = (
    "get_current_parameter",
    "get_experiment_id",
    "get_next_parameter",
    "get_next_parameters",
    "get_sequence_id",
    "get_trial_id",
    "report_final_result",
    "report_intermediate_result",
)


def stand_in_for_remotetrial() -> None:
    sys.meta_path.append(_RestOfRemotetrial())  # last: it is asked only for what is missing


def stand_in_for_nni() -> None:
    from . import nni_calls

    rest = _RestOfNni()
    package = sys.modules["nni"]
    for name, calls in (
        ("nni", _TRIAL_CALLS),
        ("nni.trial", _TRIAL_CALLS),
        ("nni.utils", ("merge_parameter",)),
    ):
        module = sys.modules.setdefault(name, type(sys)(name))
        vars(module).update({call: getattr(nni_calls, call) for call in calls}, __all__=calls)
        vars(module)["__getattr__"] = lambda attribute, name=name: rest.get(name, attribute)
    vars(package).update(trial=sys.modules["nni.trial"], utils=sys.modules["nni.utils"])
    sys.meta_path.insert(0, rest)


def _installed(package: str) -> ModuleSpec | None:
    from importlib.machinery import PathFinder

    path = [entry for entry in sys.path if not os.path.exists(os.path.join(entry, MARKER))]
    for finder in sys.meta_path:  # an editable install may bring a finder of its own
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec(package, path if finder is PathFinder else None)
            if spec and spec.has_location:  # not a mere folder of that name
                return spec
    return None


def _installed_module(name: str) -> ModuleSpec | None:
    from importlib.machinery import PathFinder

    package = _installed(name.partition(".")[0])
    if package is None:
        raise ModuleNotFoundError(_not_installed(name), name=name)
    return PathFinder.find_spec(name, package.submodule_search_locations)


def _not_installed(name: str) -> str:
    package = name.partition(".")[0]
    return (
        f"{name} needs the whole {package} package, and {sys.executable} has only the calls that "
        f"a trial makes. Install {package} on this machine, or use {name} only in code that "
        "trials do not run."
    )


class _RestOfRemotetrial:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return _installed_module(name) if name.rpartition(".")[0] == "remotetrial" else None


class _RestOfNni:
    """Puts the real NNI in the stand-in's place on first need: importing it takes a second."""

    def get(self, module: str, attribute: str) -> Any:
        # Tools probe every module for names such as __path__ and _ipython_display_.
        if attribute.startswith("_") and attribute != "__version__":
            raise AttributeError(f"module {module!r} has no attribute {attribute!r}")
        if self in sys.meta_path:
            spec = _installed("nni")
            if spec is None:
                raise AttributeError(_not_installed(f"{module}.{attribute}"))
            self._swap(spec)
        return getattr(sys.modules[module], attribute)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.rpartition(".")[0] != "nni" or not _installed_module(name):
            return None
        from importlib.machinery import ModuleSpec  # only now: every import passes through here

        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to load

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        """The real package must start before any of its modules, which import it back."""
        from importlib import import_module

        del sys.modules[placeholder.__name__]
        self.get("nni", "__version__")
        import_module(placeholder.__name__)  # an import returns what it finds in sys.modules

    def _swap(self, spec: ModuleSpec) -> None:
        from importlib.util import module_from_spec

        from . import nni_calls

        assert spec.loader is not None
        sys.meta_path.remove(self)
        stand_ins = {name: sys.modules.pop(name) for name in ("nni", "nni.trial", "nni.utils")}
        # Seeing NNI_PLATFORM, NNI would move sys.stdout into a file and look for its manager.
        platform = os.environ.pop("NNI_PLATFORM", None)
        try:
            sys.modules["nni"] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules["nni"])
        except BaseException:  # a broken install must not take the trial calls with it
            sys.modules.update(stand_ins)
            sys.meta_path.insert(0, self)
            raise
        finally:
            if platform is not None:
                os.environ["NNI_PLATFORM"] = platform
        for name in ("nni", "nni.trial"):
            vars(sys.modules[name]).update({c: getattr(nni_calls, c) for c in _TRIAL_CALLS})
