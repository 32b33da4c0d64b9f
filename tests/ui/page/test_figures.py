"""The page's figures against `status`, `results` and `export`, for real runs."""

import csv
import io
import os
import signal

import pytest

from remotetrial.record import RunFolder
from remotetrial.ui.page.feed import Feed
from tests.everyday.desk import ask
from tests.faults.lab import started
from tests.support.sshd import gpus_of, hosts
from tests.support.waiting import until

from .test_browser import chart

TRAIN = """
echo "acc $1.$3 ms $(( ($1 * 3 + $2) % 5 ))"
[ "$1$2$3" = 002 ] && exit 1
[ $REMOTETRIAL_TRIAL_ID -lt 8 ] || python clocked.py gate
"""


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8"))))


def assert_agrees(page, project, expect):
    status, points = project.status(), ask(project, "results", project.run_dir)
    counts, best = status["counts"], points[0]
    total = sum(counts.values())
    ended = total - counts["running"] - counts["waiting"]
    expect(page.locator("#state")).to_have_text(status["state"])
    expect(page.locator("#chips button")).to_have_text(
        sorted(
            (f"{state} {count}" for state, count in counts.items() if count),
            key=lambda text: "sfrw".index(text[0]),
        )
    )
    figures = page.locator(".figure").all_text_contents()
    assert float(figures[0]) == pytest.approx(best["value"], 1e-5)
    assert figures[1] == (f"{ended} of {total}" if ended < total else str(total))
    expect(page.locator("#tiles button")).to_have_text(f"Trial {status['best']['number']}")
    expect(page.locator("#running li")).to_contain_text(
        [f"Trial {t['trial']}{t['value']:g} at step {t['step']}" for t in status["running"]]
    )
    for column, field in ((2, "value"), (3, "std")):
        cells = page.locator(f"#points td:nth-child({column})").all_text_contents()
        assert [float(c.removesuffix("⚠") or 0) for c in cells] == pytest.approx(
            [each[field] or 0 for each in points[:10]], 1e-2
        )
    rings = chart(page, "#front").evaluate("n => n.data[0].x.map((x, i) => [x, n.data[0].y[i]])")
    assert sorted(rings) == sorted([p["metrics"]["ms"], p["value"]] for p in points if p["pareto"])
    drawn = chart(page, "#progress").evaluate(
        "n => n.data.filter(t => t.customdata)"
        ".flatMap(t => t.y.map((y, i) => [y, t.error_y.array[i]]))"
    )
    assert sorted(drawn) == sorted([each["value"], each["std"] or 0] for each in points)
    exported = list(
        csv.DictReader(
            io.StringIO(project.call("export", project.run_dir, "--format", "csv").stdout)
        )
    )
    rows = downloaded(page)
    assert len(rows) == len(exported)
    for ours, theirs in zip(rows, exported, strict=True):
        shared = (ours.keys() & theirs.keys()) - {"started", "ended"}
        assert shared >= {"number", "state", "value", "reason", "parameters.seed", "metrics.ms"}
        for name in shared:
            assert ours[name] == theirs[name] or float(ours[name]) == float(theirs[name])


def test_a_live_a_stopped_and_an_ended_run(project, visit, expect, serving):
    project.write("train.sh", TRAIN)
    project.config(
        "sh train.sh {{a}} {{b}} {{seed}}",
        space={"a": list(range(6)), "b": [0, 1]},
        repeat={"seed": [1, 2]},
        goal={"acc": "maximize", "ms": "minimize"},
        metric_pattern="acc {{acc}} ms {{ms}}",
        concurrency=2,
        gpus=0,
    )
    run, folder = project.start(), RunFolder(project.run_dir)
    started(project, 2)
    until(lambda: [each["step"] for each in project.status()["running"]] == [0, 0])
    with serving(folder) as address:
        page = visit(address, tolerated=["ERR_"])
        expect(page.locator(".figure").nth(1)).to_have_text("8 of 24")
        expect(page.locator("#tiles")).to_contain_text(" left")
        assert_agrees(page, project, expect)
        page.fill("#filter", "trial=9")
        page.locator("#trials tbody tr", has_text="2.2 at step 0").click()
        expect(page.locator("#command code")).to_have_text("sh train.sh 2 0 2")
        page.close()
    expect(visit(folder).locator("#hints")).to_contain_text("live when this report was written")
    run.send_signal(signal.SIGINT)
    run.wait(60)
    page = visit(folder)
    assert_agrees(page, project, expect)
    assert page.locator("#hints").inner_text() in project.call("status", project.run_dir).said
    project.open_gate()
    project.call("resume", project.run_dir, expect=3)
    page = visit(folder)
    assert_agrees(page, project, expect)
    expect(page.locator("#importance dt")).to_have_text(["a", "b"])
    expect(page.locator("#remarks")).to_contain_text("Points with a failed repeat")
    page.fill("#filter", "mean>5 b=1")
    expect(page.locator("#points tbody tr")).to_have_count(1)
    page.locator("#points tbody tr").click()
    expect(page.locator("#command code")).to_have_text("sh train.sh 5 1 1")
    expect(page.locator("#facts")).to_contain_text("5.15 ± 0.0707")


def test_a_run_records_who_had_its_gpus(project):
    def tracks():
        usage = Feed(RunFolder(project.run_dir)).changes()["run"]["usage"]
        return usage["share"], {each["gpu"]: each for each in usage["tracks"]}

    with hosts("asyncssh", gpus=3) as (machine,):
        gpus_of(machine).add_process(2, os.getpid())
        project.config("python clocked.py gate", machines=[machine], gpus=1)
        run = project.start()
        started(project, 1)
        until(lambda: 0.4 < (tracks()[0] or 0) <= 0.55)
        project.open_gate()
        assert run.wait(60) == 0
    _, found = tracks()
    assert found[2]["others"] and not found[2]["usable"]
    assert sorted(bool(found[gpu]["held"]) for gpu in (0, 1)) == [False, True]
