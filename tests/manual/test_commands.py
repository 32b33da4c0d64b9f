"""The manual's command lines, typed into a shell."""

import contextlib
import http.client
import json
import os
import re
import shlex
import signal
from urllib.parse import urlsplit

import attrs
import pytest

from remotetrial.config import read_config
from tests.manual.pages import block_with, runs
from tests.support.sshd import gpus_of
from tests.support.waiting import until

TRAIN = "import sys; print('accuracy=%e' % float(sys.argv[2]))"
MNIST = "import nni; nni.report_final_result(nni.get_next_parameter()['lr'])"


@pytest.fixture
def sweep(reader):
    """Three trials on two machines, of which the first is the best."""
    reader.write("train.py", TRAIN)
    keys = {"metric_pattern": "accuracy={{accuracy}}", "goal": "maximize"}
    command = "python3 train.py --lr {{lr}} && touch {{output_dir}}/{{lr}}.pt"
    reader.config(command, space={"lr": [0.1, 0.01, 0.001]}, machines=["gpu1", "gpu2"], **keys)


@runs("docs/how-to/troubleshoot.md", "remotetrial doctor")
def test_the_first_steps_of_troubleshooting(reader, sweep, block):
    doctor, tried, status = reader.each_line(block)
    assert len(re.findall(r"(?m)^ +(ok|note) +disconnect", doctor)) == 2
    assert "accuracy=1.000000e-01" in tried
    assert "finished. 1 succeeded" in status


@runs("docs/how-to/get-results.md", "remotetrial results")
def test_the_ranking_the_checkpoint_and_the_table(reader, sweep, block):
    reader.run()
    ranked, _, _ = reader.each_line(block)
    assert ranked.splitlines()[1].split() == ["1", "0", "0.1", "0.1"]
    assert [path.name for path in (reader.home / "best").iterdir()] == ["0.1.pt"]
    assert len((reader.code / "trials.csv").read_text().splitlines()) == 1 + 3


@runs("docs/how-to/debug-a-trial.md", "remotetrial logs")
def test_looking_into_a_failed_trial(reader, block):
    reader.config("python3 -c {{code}}", space={"code": ["exit('no data')"]}, machines=["gpu1"])
    reader.run(expect=1)
    logs, show, shell = block.splitlines()
    assert "no data" in reader.sh(logs)
    assert "python3 -c" in reader.sh(show)
    assert "no data" in reader.sh(shell, typed="echo $REMOTETRIAL_PARAMS\n")


@runs("docs/how-to/average-over-seeds.md", "remotetrial rerun")
def test_the_winner_on_more_seeds(reader, block):
    space = {"lr": [10, 20], "seed": 0}
    keys = {"metric_pattern": "v={{v}}", "goal": "maximize", "gpus": 0}
    reader.config("echo v=$(expr {{lr}} + {{seed}})", space=space, **keys)
    reader.run()
    reader.sh(block)
    [point] = json.loads(reader.call("results", "--json").stdout)
    assert (point["parameters"], point["value"], point["std"]) == ({"lr": 20}, 22, 1)


@runs("docs/how-to/give-gpus-back.md", "remotetrial release")
def test_released_trials_go_to_other_gpus(reader, block):
    def places():
        return {each["machine"] for each in reader.status()["running"]}

    reader.config("python3 clocked.py gate", space={"x": [1, 2, 3]}, machines=["gpu1", "gpu2"])
    run = reader.start()
    until(lambda: len(reader.clock("start")) == 3)
    assert places() == {"gpu1", "gpu2"}
    reader.sh(block)
    until(lambda: places() == {"gpu2"})
    reader.open_gate()
    assert run.wait(60) == 0
    assert {row["machine"] for row in reader.export()} == {"gpu2"}


@runs("docs/how-to/get-results.md", "remotetrial report")
def test_the_page_as_a_file_and_live(reader, sweep, block):
    reader.run()
    report, view = block.splitlines()
    reader.sh(report)
    assert "accuracy=1.000000e-03" in (reader.code / "run.html").read_text(encoding="utf-8")

    viewer = reader.start(*shlex.split(view, comments=True)[1:])
    url = urlsplit(until(lambda: re.search(r"(http://127\.0\.0\.1:\S+)\s", viewer.said()))[1])
    with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
        connection.request("GET", f"{url.path}?{url.query}")
        answer = connection.getresponse()
        assert answer.status == 200 and b"<html" in answer.read()
    viewer.send_signal(signal.SIGINT)
    viewer.wait(60)
    assert "Traceback" not in viewer.said()


@pytest.fixture
def gpu1_is_busy(lab):
    gpus = gpus_of(lab.machines["gpu1"])
    for index in range(2):
        gpus.add_process(index, os.getpid(), "colleague")
    yield
    gpus.remove_process(os.getpid())


@runs("docs/how-to/share-gpus.md", "remotetrial gpus")
def test_who_is_on_a_gpu_and_why_a_trial_waits(reader, gpu1_is_busy, block):
    holder = f"process {os.getpid()}"
    reader.config(machines=["gpu1"], gpus=1)
    reader.start()
    until(lambda: holder in str(reader.status()))
    table, status = reader.each_line(block)
    rows = [(row.split()[0], holder in row) for row in table.splitlines()[1:]]
    assert rows == [("gpu1", True)] * 2 + [("gpu2", False)] * 2
    assert holder in status and "use_active_gpu" in status


@runs("docs/how-to/move-from-nni.md", "nnictl create")
def test_an_nni_experiment_runs_and_is_translated(reader, block):
    reader.write("mnist.py", MNIST)
    theirs = reader.write("config.yml", block_with("docs/how-to/move-from-nni.md", "trialCommand"))
    reader.sh(block)
    trials = reader.trials()
    assert len(trials) == 20
    assert all(each.value == each.parameters["lr"] for each in trials)
    ours = reader.code / "ours.yml"
    assert "trialCommand" not in ours.read_text()
    assert attrs.evolve(read_config(ours), source=theirs) == read_config(theirs)


@runs("docs/reference/config.md", "remotetrial schema")
def test_the_schema_is_written(reader, block):
    reader.sh(block)
    schema = json.loads((reader.code / "schema.json").read_text())
    assert {"command", "machines", "$schema"} <= schema["properties"].keys()
