"""The README's way from one job to the best checkpoint, with a stand-in for a Lightning script."""

import re
import shlex

from tests.manual.pages import PAGES, block_with
from tests.supplies.index import wheel
from tests.support.waiting import until

# While `board/hold` is there, a trial that is not resumed saves and then waits to be paused.
TRAIN = """
import argparse, pathlib, signal
import beta

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--out", type=pathlib.Path, default="out")
args = parser.parse_args()
board = pathlib.Path(pathlib.Path("data/board.txt").read_text())
(logs := args.out / "logs").mkdir(parents=True, exist_ok=True)
if (args.out / "last.ckpt").exists():
    print("carried on")
elif (board / "hold").exists() and args.lr == 0.001:
    (args.out / "last.ckpt").touch()
    (board / "held").touch()
    signal.pause()
print("loss=%e" % args.lr)
(logs / "metrics.csv").write_text(f"step,val_loss\\n1,{args.lr}\\n2,1\\n")
(args.out / "best.ckpt").write_text(str(args.lr))
"""


def project_of_the_readme(reader, script):
    """A script with one requirement, which needs no index, and data that Git ignores."""
    reader.write("train.py", script)
    reader.write("requirements.txt", f"--no-index\n./{wheel(reader.code, 'beta', '1.0').name}\n")
    reader.write("data/board.txt", str(reader.board))
    reader.write(".gitignore", "data/\n")
    reader.write("config.yml", block_with("README.md", "metric_file"))


def release(reader, trial):
    """Types the README's `release`, for the GPU that this trial is on."""
    [line] = re.findall(r"`(remotetrial release .*?)`", PAGES["README.md"])
    [held] = [each for each in reader.status()["running"] if each["trial"] == trial]
    reader.sh(line.replace("gpu1:0", f"{held['machine']}:{held['gpus'][0]}"))


def test_from_one_job_to_the_best_checkpoint(reader):
    project_of_the_readme(reader, TRAIN)
    job, _ = reader.each_line(block_with("README.md", "remotetrial fetch -o"))
    assert "loss=1.000000e-01" in job
    assert (reader.home / "job/out/best.ckpt").read_text() == "0.1"

    doctor, try_one, run = block_with("README.md", "remotetrial doctor").splitlines()
    checked = reader.sh(doctor)
    assert "gpu1" in checked and "me@gpu2" in checked
    assert "loss=1.000000e-01" in reader.sh(try_one)

    (reader.board / "hold").touch()
    sweep = reader.start(*shlex.split(run, comments=True)[1:], "--dir", reader.run_dir)
    until((reader.board / "held").exists)
    release(reader, 2)
    assert sweep.wait(60) == 0
    assert "Best: trial 2, value 0.001" in sweep.said()
    assert "carried on" in reader.log(2)

    resumed, ranked, _, _ = reader.each_line(block_with("README.md", "remotetrial results"))
    assert "Best: trial 2, value 0.001" in resumed
    assert ranked.splitlines()[1].split() == ["1", "2", "0.001", "0.001"]
    assert (reader.home / "best/best.ckpt").read_text() == "0.001"
    assert "loss=1.000000e-03" in (reader.home / "report.html").read_text(encoding="utf-8")
