import json
import re

import pytest

from remotetrial.errors import Error
from remotetrial.ui.page import report, write_report

from .runs import Run


def test_settings_stay_out_of_the_report(tmp_path):
    run = Run(tmp_path / "run", config={"env": {"KEY": "hunter2"}}, machines=["hunter2"])
    run.journal.save_group(0, {"config": {"env": {"KEY": "hunter2"}}, "search": {"goal": None}})
    run.add({"x": "shown-as-it-is"})
    write_report(run.close(), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "shown-as-it-is" in page and "hunter2" not in page


def test_when_logs_do_not_fit_those_of_the_best_and_the_failed_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "LOG_CHARACTERS", 20)
    run = Run(tmp_path / "run")
    for number in range(10):
        run.add({}, number % 6, state="failed" if number == 7 else "succeeded", log="0123456789")
    write_report(run.close(), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert set(json.loads(re.search(r'id="stored-logs"[^>]*>([^<]*)', page)[1])) == {"5", "7"}


@pytest.mark.parametrize("target", ["absent/report.html", "run"])
def test_a_file_that_cannot_be_written_is_a_clear_error(tmp_path, target):
    with pytest.raises(Error, match=r"Cannot write the report to .*Choose another file"):
        write_report(Run(tmp_path / "run").close(), tmp_path / target)


def test_several_runs_are_ranked_together_and_each_can_be_shown(project, visit, expect):
    for name, points in (("<b>adam", [1, 30]), ("sgd", [20])):
        keys = {"space": {"x": points}, "metric_pattern": "v={{v}}", "goal": "maximize"}
        project.config("echo v={{x}}", name=name, **keys)
        project.call("run", "config.yml")
    project.call("report", "<b>adam", "sgd", "-o", project.home / "both.html")
    page = visit((project.home / "both.html").as_uri())
    expect(page.locator("#comparison td:nth-child(4)")).to_have_text(["30", "20", "1"])
    expect(page.locator("#comparison td:nth-child(2)").first).to_contain_text("(<b>adam)")
    expect(page.locator("#trials tbody tr")).to_have_count(2)
    page.select_option("#comparison select", index=1)
    expect(page.locator("#name")).to_have_text("sgd")
    expect(page.locator("#trials tbody tr")).to_have_count(1)
