"""The blocks about what a trial does: reporting, and meeting its other ranks."""

import sys

from tests.manual.pages import runs
from tests.manual.reader import need_package
from tests.support.trials import Bench

STAND_INS = """
from unittest.mock import Mock
torch = model = Mock()
torch.save = lambda state, path: path.touch()
loss, accuracy, test_accuracy, epoch = 0.2, 0.8, 0.7, 5
"""
IMPORTS = "import os, torch, torch.distributed as dist, remotetrial as rt\n"
SUM = """
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
rt.report(total)
dist.destroy_process_group()
"""


def steps(bench):
    return [(each.get("step"), each.get("final")) for each in bench.reports()]


@runs("docs/how-to/read-metrics.md", "rt.output_dir()")
def test_reporting_from_python(tmp_path, block):
    bench = Bench(tmp_path)
    bench.run(sys.executable, "-c", STAND_INS + block)
    assert steps(bench) == [(5, None), (None, True)]
    assert (bench.output / "model.pt").exists()


@runs("docs/how-to/read-metrics.md", '>> "$REMOTETRIAL_METRICS"')
def test_reporting_from_any_language(tmp_path, block):
    bench = Bench(tmp_path)
    bench.run("sh", "-ec", block)
    assert steps(bench) == [(3, None), (None, True)]


@runs("docs/how-to/train-on-several-gpus.md", "--simulate")
def test_the_distributed_example(reader, block):
    need_package("torch")
    reader.copy("examples/distributed", to="examples/distributed")
    reader.sh(block)
    errors = [each.value for each in reader.trials()]
    assert len(errors) == 4 and errors[-1] < 0.01 < 1 < errors[0]


@runs("docs/how-to/train-on-several-gpus.md", "init_method")
def test_ranks_meet_through_a_signal_file(reader, block):
    need_package("torch")
    reader.write("train.py", IMPORTS + block + SUM)
    reader.config("python3 train.py", machines=["gpu1"], ranks=2, gpus=0, preload=["torch"])
    reader.run()
    assert [row["value"] for row in reader.export()] == [1 + 2]
