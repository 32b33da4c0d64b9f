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
    """The README's config, beside a script."""
    reader.write("train.py", TRAIN)
    reader.write("config.yml", block_with("README.md", "metric_pattern"))


@runs("README.md", "remotetrial doctor")
def test_the_readme_takes_a_script_to_two_machines_and_a_report(reader, sweep, block):
    doctor, tried, ran, resumed, ranked, _ = reader.each_line(block)
    assert "gpu1" in doctor and "me@gpu2" in doctor
    assert "accuracy=1.000000e-01" in tried
    assert "Best: trial 0, value 0.1" in ran
    assert "Best: trial 0, value 0.1" in resumed
    assert ranked.splitlines()[1].split() == ["1", "0", "0.1", "0.1"]
    assert "accuracy=1.000000e-03" in (reader.home / "report.html").read_text(encoding="utf-8")


@runs("docs/troubleshooting.md", "remotetrial doctor")
def test_the_first_steps_of_troubleshooting(reader, sweep, block):
    doctor, tried, status = reader.each_line(block)
    assert len(re.findall(r"(?m)^ +(ok|note) +disconnect", doctor)) == 2
    assert "accuracy=1.000000e-01" in tried
    assert "finished. 1 succeeded" in status


@runs("docs/page.md", "remotetrial report")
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


@runs("docs/gpus.md", "remotetrial gpus")
def test_who_is_on_a_gpu_and_why_a_trial_waits(reader, gpu1_is_busy, block):
    holder = f"process {os.getpid()}"
    reader.config(machines=["gpu1"], gpus=1)
    reader.start()
    until(lambda: holder in str(reader.status()))
    table, status = reader.each_line(block)
    rows = [(row.split()[0], holder in row) for row in table.splitlines()[1:]]
    assert rows == [("gpu1", True)] * 2 + [("gpu2", False)] * 2
    assert holder in status and "use_active_gpu" in status


@runs("docs/nni.md", "nnictl create")
def test_an_nni_experiment_runs_and_is_translated(reader, block):
    reader.write("mnist.py", MNIST)
    theirs = reader.write("config.yml", block_with("docs/nni.md", "trialCommand"))
    reader.sh(block)
    trials = reader.trials()
    assert len(trials) == 20
    assert all(each.value == each.parameters["lr"] for each in trials)
    ours = reader.code / "ours.yml"
    assert "trialCommand" not in ours.read_text()
    assert attrs.evolve(read_config(ours), source=theirs) == read_config(theirs)


@runs("docs/config.md", "remotetrial schema")
def test_the_schema_is_written(reader, block):
    reader.sh(block)
    schema = json.loads((reader.code / "schema.json").read_text())
    assert {"command", "machines", "$schema"} <= schema["properties"].keys()
