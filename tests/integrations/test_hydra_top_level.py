"""What a script does outside its task holds in each job, as under Hydra's own launcher."""

import importlib.util
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import remotetrial as rt
from tests.support.needs import need

need("hydra", importlib.util.find_spec("hydra"), "pip install hydra-core")

TOP = """
import enum, json, os, random, sys
from os import environ
from pathlib import Path
HERE = Path(__file__).parent
os.environ["PROJECT_ROOT"] = str(HERE)
import hydra
from omegaconf import OmegaConf
from hydra.core.config_store import ConfigStore

random.seed(0)
sys.path.append(str(HERE / "extra"))
OmegaConf.register_new_resolver("here", lambda: str(HERE))
class Kind(enum.Enum):
    A = 1
node = {"root": "${oc.env:PROJECT_ROOT}", "here": "${here:}", "kind": Kind.A}
ConfigStore.instance().store("settings", node)
SCALE = 1
FAST = "--fast" in sys.argv
if FAST:
    sys.argv.remove("--fast")
    os.environ["SPEED"] = "fast"

@hydra.main(config_name="settings", version_base="1.3")
def main(config):
    import late
    seen = dict(
        draw=random.random(), folders=[config.root, config.here, str(HERE), late.FOLDER],
        scale=SCALE, speed=os.environ.get("SPEED"), same=config.kind is Kind.A,
        secret=environ.get("LAPTOP_SECRET"), cwd=os.getcwd(),
    )
    Path(os.environ["REMOTETRIAL_OUTPUT_DIR"], "seen.json").write_text(json.dumps(seen))
    return Kind.A
"""
GUARD = 'if __name__ == "__main__":\n    SCALE = 3\n    main()\n'
LATE = "import os\nFOLDER = os.path.dirname(os.path.dirname(__file__))"
SECRET = "only-on-this-computer"


@pytest.fixture
def code(tmp_path):
    (folder := tmp_path / "code").mkdir()
    return folder


def write_app(folder, text):
    (folder / "extra").mkdir(parents=True)
    (folder / "extra/late.py").write_text(LATE)
    (folder / "app.py").write_text(text)


@pytest.fixture
def launch(code, machines_file):
    def launch(*words):
        """What the one job saw, and what the launcher printed."""
        launcher = ["hydra/launcher=remotetrial", f"hydra.launcher.machines='{machines_file}'"]
        argv = [sys.executable, *words, *launcher, "hydra.sweep.dir=out", "--multirun"]
        env = {**os.environ, "LAPTOP_SECRET": SECRET}
        ran = subprocess.run(argv, cwd=code, env=env, capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return json.loads(next(code.rglob("seen.json")).read_text()), ran.stdout

    return launch


@pytest.mark.parametrize(
    ("folder", "ending", "words"),
    [
        (".", GUARD, ["app.py"]),
        ("src", "SCALE = 3\nmain()\nos.mkdir('after')", ["src/app.py"]),
        ("pkg", "from . import extra\n" + GUARD, ["-m", "pkg.app"]),
        ("pkg", "", ["start.py"]),
    ],
    ids=["guard", "no guard", "module", "imported task"],
)
def test_the_top_level_runs_in_the_copy(code, launch, folder, ending, words):
    write_app(code / folder, TOP + ending)
    (code / folder / "__init__.py").touch()
    (code / "start.py").write_text("from pkg import app\napp.SCALE = 3\napp.main()")
    seen, said = launch(*words, "--fast")
    copy = Path(seen.pop("cwd"))
    assert copy != code and not (copy / "after").exists()
    assert seen == {
        "draw": random.Random(0).random(),
        "folders": [str(copy / folder)] * 4,
        "scale": 3,
        "speed": "fast",
        "same": True,
        "secret": None,
    }
    assert "top level" not in said and "main guard" not in said
    stored = [path for path in rt.load().dir.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


def test_a_script_outside_the_code_runs_too(launch, tmp_path):
    write_app(tmp_path / "elsewhere", TOP + GUARD)
    seen, _ = launch("../elsewhere/app.py")
    assert seen["draw"] == random.Random(0).random()


def test_with_cwd_the_script_stands_in_that_folder_and_is_this_computers(code, launch, tmp_path):
    write_app(code, TOP + GUARD)
    shutil.copytree(code, there := tmp_path / "there")
    (there / "app.py").write_text("raise SystemExit('an older version')")
    seen, _ = launch("app.py", f"hydra.launcher.cwd='{there}'")
    assert (seen["draw"], seen["folders"]) == (random.Random(0).random(), [str(there)] * 4)


def test_what_cannot_hold_in_a_job_is_named_and_the_job_runs(code, launch):
    needs_laptop = "os.environ['LAPTOP_SECRET']\n"
    write_app(code, TOP + needs_laptop + GUARD.replace("SCALE = 3", "random.seed(1)"))
    seen, said = launch("app.py")
    line = TOP.count("\n") + 1
    assert f"top level failed on the machine at app.py:{line} (KeyError: 'LAPTOP_SECRET')" in said
    assert f"app.py:{line + 2}: lines under the main guard run only on this computer" in said
    assert seen["draw"] == random.Random(0).random()


def test_the_device_is_the_machines_and_other_globals_are_this_computers(code, launch):
    more = """
class cuda:
    is_available = lambda: "REMOTETRIAL_TRIAL_ID" in os.environ
DEVICE = "cuda" if cuda.is_available() else "cpu"
DATA = HERE / "ignored.txt"
STARTED_BY = os.getpid()
"""
    text = TOP.replace("SCALE = 1", more).replace("=SCALE", "=[DEVICE, DATA.exists(), STARTED_BY]")
    write_app(code, text + "print('pid', STARTED_BY)\n" + GUARD)
    (code / ".gitignore").write_text("ignored.txt")
    (code / "ignored.txt").touch()
    seen, said = launch("app.py")
    assert seen["scale"] == ["cuda", True, int(said.split()[1])]
