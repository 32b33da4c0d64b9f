"""Blocks that cannot be run as written. Each test says why, and checks all that it can."""

import inspect
import shlex
import tomllib

import remotetrial as rt
from tests.manual.pages import block_with, runs
from tests.support.needs import ROOT


@runs("README.md", "python3 -m venv")
def test_the_quick_start_after_its_install(reader, block):
    """The install needs a package index, so `tox -e wheel,git` does it. `pytest` is this suite."""
    first, second = block.splitlines()
    *_, install, sweep = first.split(" && ")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extra = project["optional-dependencies"][shlex.split(install)[-1].strip(".[]")]
    assert second.startswith("pytest -n ")
    assert any(each.startswith("pytest-xdist") for each in extra)

    reader.copy("examples/quickstart", to="examples/quickstart")
    assert "Best: trial" in reader.sh(sweep)
    assert {(each.state, len(each.gpus)) for each in reader.trials()} == {("succeeded", 1)}


@runs("docs/reference/api.md", "machines=None")
def test_the_signatures_are_the_real_ones(block):
    """They are not calls."""
    for line in block.splitlines():
        name, _, rest = line.removeprefix("rt.").partition("(")
        exec(f"def written({rest}: ...", namespace := {})
        assert shape(namespace["written"]) == shape(getattr(rt, name))


def shape(function):
    """The name of `**keys` is no part of it, since no caller can use it."""
    return [
        (each.kind, each.default, each.kind == each.VAR_KEYWORD or each.name)
        for each in inspect.signature(function).parameters.values()
    ]


@runs("docs/how-to/get-results.md", "optuna-dashboard")
def test_the_dashboard_s_address_holds_the_study(reader, block):
    """optuna-dashboard is no dependency, and /data is not ours to write. Optuna reads the study."""
    import optuna

    moved = "/data/", f"{reader.home}/"
    _, url = shlex.split(block.replace(*moved))
    storage = block_with("docs/how-to/get-results.md", "/data/study.db   #").replace(*moved)
    keys = "command: echo {{x}} >> $REMOTETRIAL_METRICS\nspace: {x: [1, 2]}\ngoal: maximize\n"
    reader.write("config.yml", keys + storage)
    reader.run()
    study = optuna.load_study(study_name=None, storage=url)
    assert (len(study.trials), study.best_params, study.best_value) == (2, {"x": 2}, 2)
