"""The public names. Programs are written against them, so none may go."""

import importlib.util
import inspect
import os
import subprocess
import sys

import attrs
import pytest

import remotetrial as rt
from remotetrial.api import keywords
from remotetrial.config import settings as sections
from remotetrial.integrations.optuna import optimize
from tests.support.needs import ROOT, need

CLIENT = {
    "__init__": "machines concurrency dir unattended on_end keys",
    "submit": "target parameters keys",
    "search": "target space keys",
    "executor": "keys",
    "events": "until_idle",
    "gpus": "",
    "slots": "keys",
    "dir": None,
}
TRIAL = {"result": "timeout", "cancel": "", "done": "", "why": "", "logs": "stream"}
TRIAL |= dict.fromkeys(["number", "state", "intermediate", "dir"])
SEARCH = {"wait": "timeout", "stop": "", "done": "", "why": "", "to_dataframe": ""}
SEARCH |= dict.fromkeys(["best", "trials", "points", "dir"])
CLASSES = {
    "Pool": CLIENT | {"close": ""},
    "Dispatcher": CLIENT | {"aclose": ""},
    "Trial": TRIAL,
    "AsyncTrial": TRIAL,
    "Search": SEARCH,
    "AsyncSearch": SEARCH,
}
FUNCTIONS = {
    "run": "config dir overrides simulate",
    "resume": "run overrides retry_failed",
    "load": "run",
    "params": "",
    "report": "value step final metrics",
    "output_dir": "",
}
VALUES = {
    "Result": "id number state parameters value metrics intermediate machine gpus gpu_model "
    "peak_gpu_memory_mib started ended exit_code attempts reason warnings parent",
    "Report": "step value metrics",
    "Event": "kind message trial machine report result",
    "Machine": "host user port key_file passphrase password trials_per_gpu use_active_gpu "
    "gpu_indices slots leave_free path setup env python cwd work_dir transport slurm container",
}
ERRORS = ["Error", "ConfigError", "MachineError", "RunError", "TrialError"]


def parameters(function):
    return " ".join(name for name in inspect.signature(function).parameters if name != "self")


def test_the_names():
    assert set(rt.__all__) == {*CLASSES, *FUNCTIONS, *VALUES, *ERRORS}
    assert all(getattr(rt, name).__doc__ for name in rt.__all__)
    assert all(issubclass(getattr(rt, name), rt.Error) for name in ERRORS)
    assert {name: parameters(getattr(rt, name)) for name in FUNCTIONS} == FUNCTIONS
    assert {name: " ".join(attrs.fields_dict(getattr(rt, name))) for name in VALUES} == VALUES
    assert parameters(optimize) == (
        "study objective pool n_trials duration concurrency catch callbacks keys"
    )


@pytest.mark.parametrize("name", CLASSES)
def test_the_members(name):
    public = {n: m for n, m in inspect.getmembers(getattr(rt, name)) if not n.startswith("_")}
    assert [n for n, member in public.items() if not member.__doc__] == []
    found = {n: parameters(m) if callable(m) else None for n, m in public.items()}
    if "__init__" in CLASSES[name]:
        found["__init__"] = parameters(getattr(rt, name))
    assert found == CLASSES[name]


def test_the_reference_names_everything():
    page = (ROOT / "docs/reference/api.md").read_text()
    members = {name for each in CLASSES.values() for name in each} - {"__init__"}
    fields = {name for each in ("Result", "Report", "Event") for name in VALUES[each].split()}
    assert [name for name in {*rt.__all__, *members, *fields} if f"`{name}" not in page] == []


def test_the_typed_keywords_are_the_configs_keys():
    assert set(keywords.EnvironmentKeys.__annotations__) == set(sections.ENVIRONMENT.keys)
    assert set(keywords.TrialKeys.__annotations__) == set(sections.TRIAL.keys)
    assert {*keywords.SearchKeys.__annotations__, "space"} == {
        *sections.TRIAL.keys,
        *sections.SEARCH.keys,
    }


def test_importing_loads_nothing_heavy_and_configures_nothing():
    script = """
import sys
before = set(sys.modules)
import remotetrial as rt
assert set(sys.modules) - before <= {"remotetrial", "__future__"}
for name in rt.__all__: getattr(rt, name)
import logging, threading
assert not {"asyncssh", "optuna", "rich", "plotly", "pandas", "IPython"} & set(sys.modules)
assert not logging.root.handlers and not logging.getLogger("remotetrial").handlers
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


USER = """
from concurrent.futures import Future
from typing import assert_type
import remotetrial as rt

def train(lr: float) -> float:
    rt.report(loss=lr, step=1)
    return lr

with rt.Pool(["gpu1", rt.Machine("gpu2", trials_per_gpu=2)], code=".", concurrency=2) as pool:
    assert_type(pool.submit(train, {"lr": 0.1}, gpus=1, timeout="2h").result(), rt.Result)
    search = pool.search(train, {"lr": {"loguniform": [1e-5, 1]}}, trials=9, goal="maximize")
    assert_type(search.wait().best, rt.Result | None)
    assert_type(pool.executor(gpus=1).submit(train, 0.1), Future[float])
    pool.submit("true", gpu=1)  # type: ignore[call-arg]
    pool.search("true", goal="most")  # type: ignore[arg-type]

async def main() -> None:
    async with rt.Dispatcher(setup="conda activate ml") as dispatcher:
        assert_type(await dispatcher.submit("true", gpus=1), rt.Result)
        assert_type(await dispatcher.search("true"), rt.AsyncSearch)
        async for event in dispatcher.events():
            assert_type(event, rt.Event)

try:
    assert_type(rt.run("config.yml", dir=None).trials, list[rt.Result])
except rt.TrialError as error:
    assert_type(error.result, rt.Result)
rt.Poll  # type: ignore[attr-defined]
"""


def test_a_users_script_passes_strict_typing(tmp_path):
    """Strict mode also fails on an `ignore` that hides nothing."""
    need("mypy", importlib.util.find_spec("mypy"), "pip install mypy")
    (tmp_path / "user.py").write_text(USER)
    # The libraries behind the API take most of the time, and are not in its types.
    skipped = "optuna.*,asyncssh.*,numpy.*,structlog.*,pandas.*,rich.*"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{skipped}]\nfollow_imports = skip\n")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "user.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
