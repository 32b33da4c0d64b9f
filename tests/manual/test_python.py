"""The blocks of the Python pages, each in a script with the names that it leaves to the reader."""

import sys
import textwrap
from pathlib import Path

from tests.manual.pages import runs
from tests.support.sshd import home_of

IMPORT = "import remotetrial as rt"
FINISH = "list(pool.events(until_idle=True)); pool.close()"

CONDA = f"""
conda() {{
    [ "$*" = "activate ml" ] || return
    export CONDA_DEFAULT_ENV=ml PATH="{Path(sys.executable).parent}:$PATH"
}}
"""
TRAIN = """
import os, sys, remotetrial as rt
assert os.environ["CONDA_DEFAULT_ENV"] == "ml" and os.environ["CUDA_VISIBLE_DEVICES"]
rt.report(2 * float(sys.argv[2]))
"""
# The last trial is the only weak one, and it lasts until it is stopped.
STEP = """
import os, signal

def step(epoch):
    weak = os.environ["REMOTETRIAL_TRIAL_ID"] == "39"
    if weak and epoch == 2:
        signal.pause()
    return 100 if weak else 2 - epoch

pool = rt.Pool(["gpu1", "gpu2"])
space = {"lr": {"loguniform": [1e-4, 1]}}
"""


@runs("docs/reference/api.md", IMPORT)
def test_the_import(reader, block):
    assert reader.value(block, of="rt.Pool.__name__") == "Pool"


@runs("docs/how-to/use-python.md", "except rt.TrialError")
def test_a_script_prints_the_value_or_the_failure(reader, lab, block):
    for name in ("gpu1", "gpu2"):
        (home_of(lab.machines[name]) / ".profile").write_text(CONDA)
    reader.write("train.py", TRAIN)
    assert reader.python(IMPORT, block) == "0.2\n"
    reader.write("train.py", "import sys; print('no data', file=sys.stderr); sys.exit(7)")
    printed = reader.python(IMPORT, block)
    assert "no data" in printed and printed.endswith(" 7\n")


@runs("docs/how-to/use-python.md", "async with")
def test_asyncio(reader, block):
    main = "async def main():\n" + textwrap.indent(block + "return results", "    ")
    before = "import asyncio\ndef train(lr): return 1 / lr"
    values = reader.value(IMPORT, before, main, of="[each.value for each in asyncio.run(main())]")
    assert values == [10, 100]


@runs("docs/reference/functions.md", "models.resnet:train")
def test_a_function_by_its_name(reader, block):
    reader.write("models/resnet.py", "def train(lr): return 1 / lr")
    reader.python(IMPORT, block, FINISH)
    assert [(each.machine, each.value) for each in reader.trials()] == [("gpu1", 10)]


@runs("docs/how-to/stop-weak-trials.md", 'pruner="median"')
def test_pruning(reader, block):
    import optuna

    filled_in = block.replace("...", "if (loss := step(epoch)) == 0: break")
    reader.python(IMPORT, STEP, filled_in, FINISH)
    assert [each.state for each in reader.trials()] == ["succeeded"] * 39 + ["pruned"]
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{reader.code}/study.db")
    assert sorted(each.state.name for each in study.trials) == ["COMPLETE"] * 39 + ["PRUNED"]
    assert study.best_value == 0
