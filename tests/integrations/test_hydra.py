import importlib.util
import json
import subprocess
import sys

import pytest

import remotetrial as rt
from remotetrial.api.keywords import EnvironmentKeys, TrialKeys
from tests.support.needs import need

need("hydra", importlib.util.find_spec("hydra"), "pip install hydra-core")

APP = """
import dataclasses, json, os, sys, time
import helper, hydra
from hydra.core.config_store import ConfigStore
from hydra._internal.hydra import Hydra

@dataclasses.dataclass
class Settings:
    x: int = 0
    board: str = ""
    twice: str = "${x}${x}"

ConfigStore.instance().store("settings", Settings)

@hydra.main(config_name="settings", version_base="1.3")
def main(config):
    while config.x == 1 and not os.path.exists(config.board + "/3"):  # the first ends last
        time.sleep(0.02)
    open(f"{config.board}/{config.x}", "w").close()
    with open("made.txt", "w") as file:
        file.write(config.twice + os.environ.get("WORD", ""))
    return helper.share(config.x), os.environ["CUDA_VISIBLE_DEVICES"] != ""

multirun = Hydra.multirun
def printing(self, **arguments):
    jobs = [job for batch in multirun(self, **arguments) for job in batch]
    print(json.dumps([[j.cfg.x, j.hydra_cfg.hydra.job.num, *j.return_value] for j in jobs]))
Hydra.multirun = printing
main()
"""


@pytest.fixture
def app(tmp_path, machines_file):
    (code := tmp_path / "code").mkdir()
    (code / "app.py").write_text(APP)
    (code / "helper.py").write_text("def share(x): return 6 // x")

    def run(*words):
        common = ["hydra/launcher=remotetrial", f"hydra.launcher.machines='{machines_file}'"]
        common += ["hydra.job.chdir=true", "hydra.sweep.dir=out", f"board='{tmp_path}'"]
        argv = [sys.executable, "app.py", "-m", *common, *words]
        return subprocess.run(argv, cwd=code, capture_output=True, text=True, timeout=120)

    return run


def test_a_multirun_returns_its_results_in_order_and_its_files(app, tmp_path):
    ran = app("x=1,2,3", "hydra.launcher.gpus=1", "+hydra.launcher.env.WORD=w")
    assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1]) == [[1, 0, 6, 1], [2, 1, 3, 1], [3, 2, 2, 1]]
    out = tmp_path / "code/out"
    assert [(out / f"{n}/made.txt").read_text() for n in range(3)] == ["11w", "22w", "33w"]
    assert "x: 2" in (out / "1/.hydra/config.yaml").read_text()
    run = rt.load()
    assert [each.parameters["x"] for each in run.trials] == ["1", "2", "3"]
    assert not any(
        b'"out/multirun.yaml"' in p.read_bytes() for p in (run.dir / "objects").iterdir()
    )


def test_a_failed_job_shows_its_traceback_and_spares_the_others(app, tmp_path):
    ran = app("x=0,2", "hydra.sweeper.max_batch_size=2")
    assert ran.returncode == 1 and "ZeroDivisionError" in ran.stderr
    assert 'helper.py", line 1, in share' in ran.stdout
    assert sorted(path.parent.name for path in tmp_path.glob("code/out/*/made.txt")) == ["0", "1"]


@pytest.mark.parametrize("gpus", ["many", 9])
def test_a_wrong_setting_gets_no_traceback(app, gpus):
    ran = app(f"hydra.launcher.gpus={gpus}")
    assert ran.returncode == 1 and "`gpus`" in ran.stderr and "Traceback" not in ran.stderr


def test_the_launcher_has_every_key_and_imports_only_their_names():
    script = (
        "import sys, hydra_plugins.remotetrial_launcher as plugin\n"
        "assert 'remotetrial.model' not in sys.modules; print(*plugin._KEYS)"
    )
    keys = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {*EnvironmentKeys.__annotations__, *TrialKeys.__annotations__}
    assert set(keys) == {"machines", "concurrency", "dir", *ours}
