"""Cases in which a page could mislead or hide something, in real Chromium."""

import random

import optuna
import pytest

from remotetrial.record import Reader
from remotetrial.record.usage import usage_of
from remotetrial.ui.page.budget import budget
from remotetrial.ui.page.feed import Feed

from .runs import START, Run
from .test_browser import MARKUP, centre, chart, drag, draw_all, numbers
from .test_figures import downloaded


def news(run, at, *gpus, opens=False):
    uses = [("gpu1", gpu, use) for gpu, use in gpus]
    run.journal.meta.add_gpu_news({"at": START + at, "opens": opens, "gpus": uses})


def with_space(run, space):
    search = {"goal": "maximize", "metric": None}
    run.journal.save_group(0, {"config": {"space": space}, "search": search})


def panel(page, name):
    return page.locator(".multiples > div", has=page.locator(f'h3[title="{name}"]'))


@pytest.mark.parametrize("has_closed", [True, False])
def test_gpu_time_counts_idle_gpus_and_not_the_pause_before_a_resume(tmp_path, has_closed):
    run = Run(tmp_path / "run")
    for at in (0, 660):
        news(run, at, *((gpu, "usable") for gpu in range(4)), opens=True)
        run.add({}, 1, at=at, seconds=10)
        if has_closed:
            news(run, at + 10)
    with Reader(run.close()) as reader:
        usage = usage_of(reader, reader.attempts(), None)
    assert (usage.share, usage.seconds) == (0.25, 20)


def test_time_left_follows_the_trials_so_far(tmp_path):
    run = Run(tmp_path / "run", state="running", live={"undrawn": 10})
    run.add({}, 1, at=0, seconds=60)
    for _ in range(2):
        run.add({}, state="running", at=60)
    with Reader(run.close()) as reader:
        found = budget(reader, list(reader.trials()), START + 80)
    assert found["secondsLeft"] == 40 + 5 * 60


def test_importance_is_optunas(tmp_path):
    run, rng = Run(tmp_path / "run", goal="minimize"), random.Random(0)
    for _ in range(60):
        point = {"x": rng.random(), "y": rng.random(), "kind": rng.choice("ab")}
        run.add(point, point["x"] + 0.3 * (point["kind"] == "a"))
    (search,) = Feed(folder := run.close()).changes()["run"]["searches"]
    with Reader(folder) as reader:
        rows, study = list(reader.trials()), optuna.create_study()
    kinds = {"kind": optuna.distributions.CategoricalDistribution(["a", "b"])}
    for name in "xy":
        values = [row.parameters[name] for row in rows]
        kinds[name] = optuna.distributions.FloatDistribution(min(values), max(values))
    for row in rows:
        study.add_trial(
            optuna.create_trial(params=row.parameters, distributions=kinds, value=row.value)
        )
    evaluator = optuna.importance.PedAnovaImportanceEvaluator()
    theirs = optuna.importance.get_param_importances(study, evaluator=evaluator)
    assert dict(search["importance"]) == pytest.approx(theirs)


def test_a_colleagues_time_is_theirs_and_a_double_click_resets_the_zoom(visit, expect, tmp_path):
    run = Run(tmp_path / "run", state="running", live={"undrawn": 23, "waiting": []})
    news(run, 0, (0, "others"), opens=True)
    news(run, 30, (0, "usable"))
    run.add({}, 1, at=30, seconds=10)
    news(run, 41)
    page = visit(run.close())
    expect(page.locator(".figure")).to_have_text(["1", "1 of 24", "41 s", "91%"])
    expect(page.locator("#hints")).to_contain_text("Its dispatcher is gone. Carry on with")
    timeline = chart(page, "#timeline")
    expect(timeline.locator(".y2tick")).to_have_text(["9% idle"])
    assert timeline.evaluate("n => n.data.find(t => t.name === 'others').x") == [30]
    x, y = centre(timeline.locator(".point").first)
    drag(page, (x - 40, y), (x + 40, y))
    page.wait_for_function(
        "() => document.querySelector('#timeline .plot').layout.xaxis.range[0] > 30"
    )
    chart(page, "#timeline")
    page.mouse.move(x, y + 1)
    expect(page.locator(".hovertext")).to_contain_text("Trial 0")
    page.mouse.dblclick(x, y + 1)
    page.wait_for_function(
        "() => document.querySelector('#timeline .plot').layout.xaxis.range[0] <= 0"
    )
    expect(page.locator("#detail")).to_be_hidden()


def test_a_study_has_its_direction_and_a_log_scale_tells_what_it_hides(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    run.journal.save_group(0, {"config": {}, "search": None, "study": ["mine", "minimize"]})
    for value in (3, -1, 0, 8):
        run.add({"x": value}, value)
    page = visit(run.close())
    expect(page.locator("#tiles")).to_contain_text("Trial 1, the lowest")
    expect(numbers(page)).to_have_text(list("1203"))
    page.check("#log")
    expect(page.locator("#progress .note")).to_contain_text("2 values of 0 or less, the best among")


def test_filters_are_understood_or_marked(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    for at, (lr, act) in enumerate([(1e-5, "gelu"), (1e-3, "relu"), (5e-3, "gelu"), (0.1, "relu")]):
        optimizer = {"momentum": 0.7 + at / 10 * (at > 1), "wd": 0}
        point = {"lr": lr, "act": act, "batch": 32 << at % 2, "optimizer": optimizer, "head.wd": 1}
        run.add(point, -at)
    page = visit(run.close())
    for query, found, problem in [
        ("batch==64", "13", ""),
        ("act!='gelu' lr<0.01", "1", ""),
        ("1e-4<lr<1e-2", "12", ""),
        ("LR<0.01", "012", ""),
        ("lr>1e-4 and lr<1e-2", "12", ""),
        ("momentum>0.8", "23", ""),
        ("act=gelu,batch=32 or 0.05 < lr", "023", ""),
        ("rate<1 relu", "13", "nothing is named rate"),
        ("wd=0", "0123", "could be optimizer.wd or head.wd"),
        ("lr=>1", "0123", "=> is none of"),
        ("lr<small", "0123", "small is not a number"),
        ("act>1", "0123", "act is text"),
        ("lr<", "0123", "needs a name and a value"),
        ("(lr<1)", "0123", "brackets"),
    ]:
        page.fill("#filter", query)
        expect(page.locator("#not-understood")).to_contain_text(problem)
        expect(numbers(page)).to_have_text(list(found))
        expect(page.locator("#filter")).to_have_attribute(
            "aria-invalid", str(bool(problem)).lower()
        )


def test_scales_labels_and_failures_at_390_pixels(visit, expect, tmp_path):
    run, decays = Run(tmp_path / "run"), [0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 1]
    models = ["bert-base-uncased", "bert-base-uncased-squad", *(f"resnet-{n}" for n in range(10))]
    with_space(run, {"lr": {"loguniform": [1e-5, 1]}, "wd": decays})
    for at in range(24):  # as under TPE, most lie high in the range
        point = {"lr": 1 - at / 50 if at else 1e-5, "wd": decays[at % 8], "model": models[at % 12]}
        fate = {"state": "failed"} if at > 21 else {"value": at}
        run.add(
            {**point, "batch": 256 if at > 21 else 32}, machine=f"gpu-server-0{1 + at % 2}", **fate
        )
    page = visit(run.close(), width=390)
    draw_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(panel(page, "lr").locator("select")).to_have_value("log")
    expect(panel(page, "lr").locator(".xtick")).to_contain_text(["0.0001", "0.01"])
    expect(panel(page, "wd").locator(".xtick")).to_have_count(8)
    assert len(set(panel(page, "model").locator(".xtick").all_text_contents())) == 12
    assert len(set(page.locator("#timeline .ytick").all_text_contents())) == 2
    failed = panel(page, "batch").locator(".plot").evaluate("n => n.data.at(-1)")
    assert (failed["name"], failed["customdata"]) == ("failed", [22, 23]) and min(failed["x"]) > 0.5
    panel(page, "lr").locator("select").select_option("linear")
    expect(panel(page, "lr").locator(".xtick")).to_contain_text(["0.2", "0.4"])
    panel(page, "wd").locator("select").select_option("log")
    expect(panel(page, "wd").locator(".xtick")).to_have_text(
        ["0", "1e-5", "0.0001", "0.001", "0.01", "0.1", "1"]
    )


def test_a_live_page_keeps_its_choices_and_reaches_the_whole_log(visit, expect, serving, tmp_path):
    run = Run(tmp_path / "run", state="running")
    log = "step\n" * 1500 + f"\x1b[31mOut of Memory\x1b[0m {MARKUP}\n" + "noise\n" * 400
    run.add({"x": "=1+1"}, state="failed", log=log)
    for value in range(1, 5):
        run.add({"x": value}, value, curve=[0, value], parent=value - 1 or None)
    run.journal.commit()
    page = visit(run.folder)
    page.locator("#trials tbody tr", has_text="failed").click()
    expect(page.locator("#logs pre")).to_contain_text(f"step\nOut of Memory {MARKUP}")
    expect(page.locator("#logs .more")).to_contain_text("remotetrial logs k3vq8w2n 0")
    with serving(run.folder) as address, run.folder.locked():
        page = visit(address, tolerated=["ERR_"])
        assert downloaded(page)[0]["parameters.x"] == "'=1+1"
        page.locator("#trials tbody tr", has_text="failed").click()
        page.get_by_role("button", name="Read and search all of stdout").click()
        expect(page.locator("#log-place")).to_have_text("Lines 1\N{EN DASH}1,000 of 1,901")
        page.fill("#log-search", "of memory")
        page.locator("#whole-log pre button").click()
        expect(page.locator("#whole-log .marked")).to_have_text(f"Out of Memory {MARKUP}")
        page.click("#log-close")
        page.click("#close")
        area = chart(page, "#parallel").locator(".nsewdrag").bounding_box()
        x, top = area["x"] + 0.76 * area["width"], area["y"]
        drag(page, (x, top + area["height"] / 2), (x, top + 2))
        expect(page.get_by_role("button", name="value: 3 and up")).to_be_visible()
        run.add({"x": 9}, 9)
        run.close()
        expect(numbers(page)).to_have_text(list("543"))
        page.fill("#filter", "x>3")
        expect(numbers(page)).to_have_text(list("54"))
        for number in (4, 5):
            page.get_by_label(f"Compare trial {number}").check()
        page.locator("#trials tbody button", has_text="4").click()
        page.reload()
        expect(page.locator("#detail-title")).to_have_text("Trial 4")
        expect(page.locator("#facts dt button")).to_have_text([f"Trial {n}" for n in (1, 2, 3, 4)])
        page.click("#close")
        expect(numbers(page)).to_have_text(list("54"))
        expect(page.locator("#ticked .differs th")).to_have_text(["value", "x"])
        chart(page, "#ticked")
        expect(page.locator("#ticked .js-line")).to_have_count(1)
        page.close()


def test_view_shows_several_runs_together(visit, expect, serving, tmp_path):
    folders = []
    for name, values in (("first", [1, 5, 2]), ("second", [7])):
        run = Run(tmp_path / name, id=name)
        for value in values:
            run.add({"x": value}, value, log=name)
        folders.append(run.close())
    with serving(*folders) as address:
        page = visit(address, tolerated=["ERR_"])
        expect(page.locator("#comparison td:nth-child(4)")).to_have_text(list("7521"))
        lines = chart(page, "#comparison").evaluate("n => n.data.map(trace => trace.y)")
        assert lines == [[1, 5, 5], [7, 7]]
        page.select_option("#comparison select", "second")
        expect(numbers(page)).to_have_count(1)
        page.locator("#trials tbody tr").click()
        expect(page.locator("#logs pre")).to_have_text("second")
        page.close()


def with_criteria(run, goal, **keys):
    search = {"goal": next(iter(goal.values())) if isinstance(goal, dict) else goal, "metric": None}
    run.journal.save_group(0, {"config": {"goal": goal, **keys}, "search": search})


def test_a_doubt_about_any_repeat_stands_beside_the_mean(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    with_criteria(run, "maximize", repeat={"seed": [0, 1, 2]})
    for point, values in enumerate([(1, 2, 90), (4, 5, 6)]):
        for seed, value in enumerate(values):
            doubts = [["metric", MARKUP]] if value == 90 else None
            run.add({"x": point, "seed": seed}, value, point=point, warnings=doubts)
    page = visit(run.close())
    expect(page.locator("#tiles .warning")).to_have_text(f"Warning: {MARKUP}")
    expect(page.locator("#points td:nth-child(2)")).to_have_text(["31 ⚠", "5"])
    expect(page.locator("#points tbody tr").first).to_have_attribute("title", MARKUP)


def test_points_without_a_goal_are_not_ranked(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    with_criteria(run, None, repeat={"seed": [0, 1]})
    for point, value in enumerate([2, 3, 1]):
        for seed in (0, 1):
            run.add({"x": point, "seed": seed}, value, point=point)
    page = visit(run.close())
    expect(page.locator("#points .note")).to_contain_text(
        "3 points, in the order in which they ran"
    )
    expect(page.locator("#points th").first).to_have_text("Point")


def test_the_next_objective_decides_a_tie_in_the_table(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    with_criteria(run, {"acc": "maximize", "ms": "minimize"})
    for acc, ms in [(0.9, 30), (0.9, 10), (0.5, 1), (0.9, 20)]:
        run.add({"x": ms}, acc, metrics={"acc": acc, "ms": ms})
    for value in (0.1, 0.95):
        run.add({"x": 0}, value, state="pruned")
    expect(numbers(visit(run.close()))).to_have_text(list("130254"))
