"""`preload` from end to end. The module `heavy` notes each time that it is imported."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import remotetrial as rt
from tests.speed.conftest import outcome
from tests.support.needs import need, python
from tests.support.sshd import hosts
from tests.support.waiting import until

HEAVY = """
import os
PID = os.getpid()
with open(os.environ["BOARD"] + "/imports", "a") as file:
    print(PID, file=file)
"""
FORKED = "import heavy, os, remotetrial; remotetrial.report(int(heavy.PID != os.getpid()))\n"


@pytest.fixture(autouse=True)
def heavy(project):
    project.write("heavy.py", HEAVY)
    project.write("forked.py", FORKED)


def importers(project):
    return list(map(int, (project.board / "imports").read_text().split()))


def test_each_fork_has_its_own_arguments_variables_gpu_output_and_status(project):
    script = """
    import json, os, sys, clocked, heavy, remotetrial
    clocked.note("start")
    clocked.wait(lambda: clocked.count("start") >= 2)
    names = "CUDA_VISIBLE_DEVICES", "REMOTETRIAL_TRIAL_ID", "FROM_SETUP"
    print(json.dumps([sys.argv, remotetrial.params(), *map(os.getenv, names)]), flush=True)
    os.system("echo $REMOTETRIAL_TRIAL_ID >&2")
    assert not hasattr(heavy, "used")
    heavy.used = os.environ["FROM_SETUP"] = "by an earlier trial"
    remotetrial.report(10 * int(sys.argv[1]))
    sys.exit(int(sys.argv[1]) // 5 * 7)
    """
    project.write("train.py", script)
    with hosts("sshd") as machines:
        project.config(
            "python train.py {{n}} {{text}}",
            machines=machines,
            gpus=1,
            setup="export FROM_SETUP=yes",
            preload=["heavy"],
            space={"n": list(range(6)), "text": "two $words"},
        )
        assert "cold" not in project.run(expect=3).said
    rows = project.export()
    assert len(importers(project)) == 1
    assert {row["gpus"][0] for row in rows} == {0, 1}
    for row in rows:
        n, number = row["parameters"]["n"], row["number"]
        argv, own = ["train.py", str(n), "two $words"], [str(row["gpus"][0]), str(number), "yes"]
        assert json.loads(project.log(number)) == [argv, row["parameters"], *own]
        assert project.log(number, "stderr") == f"{number}\n"
        assert (row["value"], row["exit_code"]) == (10 * n, 7 if n == 5 else 0)


ABOUT = """
import os, sys, __main__
here = os.getcwd()
spec = __spec__ and __spec__.name
seen = __name__, __package__, spec, os.path.abspath(__file__), sys.argv, sys.path[0]
print(repr(seen).replace(here, "."), vars(__main__) is globals(), "" in sys.path)
"""
SCRIPTS = {
    "about": ABOUT,
    "status": "import sys; sys.exit(259)",
    "message": "raise SystemExit('no data')",
    "raises": "def step():\n    raise ValueError('diverged')\nstep()",
    "syntax": "def (",
    "interrupt": "import signal; signal.raise_signal(signal.SIGINT)",
    "signal": "import os; os.kill(os.getpid(), 10)",
    "stdin": "import sys; print(repr(sys.stdin.read()), sys.stdout.seekable())",
    "rewrap": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('late')",
    "c_output": "import ctypes; ctypes.CDLL(None).puts(b'from C')",
    "at_exit": """
        import atexit, threading
        class Closer:
            def __del__(self):
                print(word)
        word, closer = "deleted", Closer()
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
    """,
    "spawn": """
        import multiprocessing
        def double(x):
            return 2 * x
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(double, [1, 2]))
    """,
    "handler": "import signal, sets_up; signal.raise_signal(signal.SIGTERM)",
    "variable": "import os, sets_up; print(os.environ['BOARD'].endswith('/changed'))",
}
COMMANDS = [
    *(f"python {name}_.py" for name in SCRIPTS),
    "python -u package/about.py -m --x 'a b'",
    "python -m package.about --x",
    "python -m package",
    "python package 1",
    "python -m absent",
    "python absent.py",
]


@pytest.mark.parametrize("version", [None, "3.8", "3.13"])
def test_a_fork_does_what_a_fresh_python_does(project, pool_for, version):
    machines = version and [rt.Machine(path=os.path.dirname(python(version)))]
    for name, text in SCRIPTS.items():
        project.write(f"{name}_.py", text)
    for name in ("about", "__main__"):
        project.write(f"package/{name}.py", ABOUT)
    sets_up = """
    import os, signal
    signal.signal(signal.SIGTERM, lambda *_: print("handled"))
    os.environ["BOARD"] += "/changed"
    """
    project.write("sets_up.py", sets_up)

    def behaviour(folder, **keys):
        pool, found = pool_for(machines, dir=folder, **keys), {}
        forked = pool.submit("python forked.py").result().value
        for command, trial in [(each, pool.submit(each)) for each in COMMANDS]:
            result, logs = outcome(trial), folder / f"trials/{trial.number}"
            streams = [path.read_text() for path in sorted(logs.glob("std*.log"))]
            found[command] = result.exit_code, [without_folders(text) for text in streams]
        return forked, found

    def without_folders(text):
        return [line.rpartition("/")[2] if "File " in line else line for line in text.split("\n")]

    _, cold = behaviour(project.home / "cold")
    forked, warm = behaviour(project.home / "warm", preload=["heavy", "sets_up"])
    assert forked == 1
    assert cold["python status_.py"][0] == 3
    assert warm.pop("python absent.py")[0] == cold.pop("python absent.py")[0] == 2
    assert warm == cold


def test_files_left_open_are_written_out(project, pool_for):
    early = "import os; file = open(os.environ['BOARD'] + '/early', 'a'); file.write('import ')"
    project.write("early.py", early)
    project.write("late.py", "import os; file = open(os.environ['BOARD'] + '/late', 'a')")
    script = """
    import gzip, os, early, late
    early.kept = gzip.open(os.environ["BOARD"] + "/kept.gz", "at")
    for file in (early.file, late.file, early.kept):
        file.write("trial ")
    """
    project.write("train.py", script)
    pool = pool_for(preload=["early"])
    for _ in range(2):
        pool.submit("python train.py").result()
    assert (project.board / "early").read_text() == "import trial trial "
    assert (project.board / "late").read_text() == "trial trial "
    assert subprocess.check_output(["gzip", "-dc", project.board / "kept.gz"]) == b"trial trial "


@pytest.mark.parametrize(
    ("module", "draw", "seed"),
    [
        ("random", "random.random()", "random.seed(1)"),
        ("numpy.random", "numpy.random.rand()", "numpy.random.seed(1)"),
        ("torch", "torch.rand(1, dtype=torch.float64).item()", "torch.manual_seed(1)"),
    ],
)
def test_forks_draw_their_own_random_numbers_unless_seeded(project, pool_for, module, draw, seed):
    package = module.partition(".")[0]
    need(package, importlib.util.find_spec(package), f"install {package}")
    project.write("uses.py", f"import {module}; {draw}")
    script = f"""
    import sys, heavy, remotetrial, {module}
    own = {draw}
    {seed}
    remotetrial.report(own=own, seeded={draw}, compiler=int("torch._dynamo" in sys.modules))
    """
    project.write("train.py", script)
    pool = pool_for(preload=["heavy", "uses"])
    found = [each.result().metrics for each in [pool.submit("python train.py") for _ in range(4)]]
    assert len(importers(project)) == 1
    assert len({each["own"] for each in found}) == 4
    assert len({each["seeded"] for each in found}) == 1
    assert found[0]["compiler"] == (module == "torch")


def test_a_fork_runs_finalizers_at_exit_but_leaves_torchs_operators(project):
    need("torch", importlib.util.find_spec("torch"), "install torch")
    uses = """
    import weakref
    def tell():  # finalizers run from the newest to the oldest
        print([name for name in torch._C._dispatch_get_all_op_names() if "mine::" in name])
    weakref.finalize(weakref, tell)
    import torch
    library = torch.library.Library("mine", "DEF")
    library.define("same(Tensor x) -> Tensor")
    """
    project.write("uses.py", uses)
    project.write("train.py", "import uses")
    project.config("python train.py", preload=["uses"], gpus=0)
    project.run()
    assert project.log(0) == "['mine::same']\n"


def test_functions_are_forks_and_keep_to_their_own_env(project, pool_for):
    def train(x):
        import heavy

        if x < 0:
            raise ValueError("negative")
        return [x, os.getpid() != heavy.PID, os.getenv("ONLY_FIRST")]

    pool = pool_for(preload=["heavy"])
    assert pool.submit(train, {"x": 1}, env={"ONLY_FIRST": "a"}).result().value == [1, True, "a"]
    assert pool.submit(train, {"x": 2}).result().value == [2, True, None]
    assert "ValueError: negative" in outcome(pool.submit(train, {"x": -1})).reason
    read_at_start = {"PYTHONHASHSEED": "1"}
    assert pool.submit(train, {"x": 3}, env=read_at_start).result().value == [3, False, None]


BACKEND = "import os; ALL = dict(os.environ); NAME = os.getenv('BACKEND', 'usual')"


def test_a_trial_starts_cold_if_a_preloaded_module_read_a_variable_that_differs(project, pool_for):
    project.write("backend.py", BACKEND)
    project.write("train.py", "import backend, forked; print(backend.NAME)")
    pool = pool_for(dir=project.home / "run", preload=["heavy", "backend"])
    for env, name, is_forked in (
        ({"OTHER": "1"}, "usual", 1),
        ({"OTHER": "2"}, "usual", 1),
        ({"BACKEND": "torch"}, "torch", 0),
    ):
        trial = pool.submit("python train.py", env=env)
        assert trial.result().value == is_forked
        assert (project.home / f"run/trials/{trial.number}/stdout.log").read_text() == f"{name}\n"


def test_a_variable_that_a_script_sets_too_late_for_a_preloaded_module_warns(project, pool_for):
    project.write("backend.py", BACKEND)
    project.write("settings.py", "import os; os.environ.setdefault('BACKEND', 'torch')")
    project.write("model.py", "import backend")
    scripts = {
        "os.environ['BACKEND'] = 'torch'; import backend": True,
        "import settings, model": True,
        "import backend; os.environ['BACKEND'] = 'torch'; import json": False,
        "import model; os.environ['BACKEND'] = 'torch'": False,
        "os.environ['OTHER'] = '2'; os.environ['BOARD'] += ''; import backend": False,
    }
    for number, script in enumerate(scripts):
        project.write(f"train{number}.py", f"import forked, os; {script}")
    pool = pool_for(preload=["heavy", "backend"])
    for number, (script, warns) in enumerate(scripts.items()):
        result = pool.submit(f"python train{number}.py").result()
        assert result.value == 1
        assert ["sets BACKEND" in each for each in result.warnings] == [True] * warns, script


def test_cancel_and_timeout_end_a_fork_with_its_children(project, pool_for):
    script = """
    import os, subprocess, clocked, heavy
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    print(os.getpid(), child.pid, flush=True)
    clocked.note("start")
    child.wait()
    """
    project.write("train.py", script)
    pool = pool_for(preload=["heavy"], dir=project.run_dir)
    cancelled = pool.submit("python train.py")
    until(project.clock)
    cancelled.cancel()
    assert outcome(cancelled).state == "cancelled"
    late = outcome(pool.submit("python train.py", timeout="1.5s"))
    assert (late.state, "time" in late.reason) == ("failed", True)
    pids = (project.log(0) + project.log(1)).split()
    assert len(pids) == 4 and not any(Path("/proc", pid).exists() for pid in pids)
    assert pool.submit("python forked.py").result().value == 1
    pool.close()
    (warm,) = importers(project)
    until(lambda: not Path("/proc", str(warm)).exists())


def test_trials_go_on_when_the_warm_process_is_killed_and_it_comes_back(project, pool_for):
    pool = pool_for(preload=["heavy"], concurrency=4)
    running = pool.submit("python clocked.py gate")
    until(project.clock)
    os.kill(importers(project)[0], signal.SIGKILL)
    # The only warm keeper is taken, so a fork can come only from a new warm process.
    until(lambda: pool.submit("python forked.py").result().value == 1)
    project.open_gate()
    assert running.result().attempts == 1


@pytest.mark.parametrize(
    ("command", "module", "cause"),
    [
        ("python forked.py && true", "", "no effect on this command"),
        ("python -B forked.py", "", "no effect on this command"),
        ("python forked.py", "import os; os.write(2, b'bad CPU'); os._exit(1)", "bad CPU"),
        (
            "python forked.py",
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            "importing odd starts a thread",
        ),
    ],
)
def test_a_cold_start_is_said_once_with_its_cause(project, command, module, cause):
    project.write("odd.py", module)
    project.config(command, preload=["heavy", "odd"], space={"n": [1, 2, 3]})
    said = project.run().said
    assert (said.count("start cold"), cause in said) == (1, True), said
    assert [row["value"] for row in project.export()] == [0, 0, 0]


DRIVER = """
static int started;
int cuInit(int flags) { started = 1; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return started ? 0 : 3; }
"""
LOADS = "import ctypes; driver = ctypes.CDLL('./libcuda.so.1')"


@pytest.mark.parametrize(
    ("files", "is_forked"),
    [
        ({"__init__": LOADS}, True),
        ({"__init__": LOADS + "; driver.cuInit(0)"}, False),
        ({"__init__": LOADS, "_dynamo": "from . import driver; driver.cuInit(0)"}, True),
    ],
    ids=["loaded", "started", "started by a module that nobody named"],
)
def test_no_trial_is_forked_from_a_started_cuda_driver(project, files, is_forked):
    need("cc", shutil.which("cc"), "install a C compiler")
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", project.code / "libcuda.so.1"]
    subprocess.run(["cc", *options, project.write("driver.c", DRIVER)], check=True)
    for name, text in files.items():
        project.write(f"gpu/{name}.py", text)
    # A stand-in under torch's name, so that its compiler is imported along with it.
    names = "import gpu, random as default_generator; __path__, driver = gpu.__path__, gpu.driver"
    project.write("torch/__init__.py", names)
    check = "import ctypes, sys; assert 'gpu' not in sys.modules or "
    check += "sys.modules['gpu'].driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3\n"
    project.write("train.py", check + FORKED)
    project.config("python train.py", preload=["heavy", "torch"])
    assert ("importing torch starts CUDA" in project.run().said) != is_forked
    assert project.export()[0]["value"] == is_forked


def test_a_module_that_fails_to_import_ends_the_run_with_its_error(project):
    project.write("broken.py", "import os; raise OSError('no licence for ' + os.environ['KEY'])")
    project.environ["KEY"] = 'very"secret'
    project.config("python clocked.py", preload=["broken"], env={"KEY": "${KEY}"})
    said = project.run(expect=1).said
    assert "`preload` cannot import broken" in said and "OSError: no licence for" in said
    assert "secret" not in said and "preload.py" not in said
    assert not project.clock()
