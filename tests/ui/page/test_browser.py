"""The page in real Chromium. `visit` fails on any console message or outside request."""

import math

import pytest

from tests.support.waiting import until

from .runs import START, Run, sweep

MARKUP = '</script><b id="bold">x</b><a href="#link">y</a> &amp; <!-- $style %{x}'


def chart(page, selector):
    """Scrolls to a chart and waits until it is up to date."""
    plot = page.locator(f"{selector} .plot").first
    plot.scroll_into_view_if_needed()
    until(lambda: plot.get_attribute("aria-busy") is None)
    return plot


def draw_all(page):
    page.set_viewport_size({"width": page.viewport_size["width"], "height": 5000})
    until(lambda: not page.locator("[aria-busy]:visible").count())


def numbers(page):
    return page.locator("#trials tbody td:first-child")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.fixture
def small(tmp_path):
    run = Run(tmp_path / "run", goal="minimize", metric="loss")
    run.add({"lr": 0.1, "opt": {"_name": "sgd", "momentum": 0.9}}, 10, curve=[30, 20, 10])
    run.add({"lr": 0.01, "opt": {"_name": "adam"}}, 2, curve=[9, 4, 2], log="first\n10%\r100%\n")
    run.add({"lr": 0.001, "opt": {"_name": "adam"}}, 9, curve=[20, 12, 9], gpus=[1])
    run.add({"lr": 1e-4, "opt": {"_name": "adam"}}, -1, curve=[5, -1], state="pruned")
    failed = run.add({"lr": 1.0, "opt": {"_name": "adam"}}, state="failed", reason="Exit status 1.")
    run.log(failed, "ZeroDivisionError\n", "stderr.rank1")
    return run.close()


def test_a_warning_stands_beside_the_value(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    run.add({"lr": 0.1}, 1)
    run.add({"lr": 0.2}, 2, warnings=[["run", f"it crashed {MARKUP}"], ["log", "and more"]])
    page = visit(run.close())
    expect(page.locator("#tiles .warning")).to_have_text([f"Warning: it crashed {MARKUP}"])
    expect(page.locator("tbody tr").first).to_contain_text("it crashed")
    page.locator("tbody tr").first.click()
    expect(page.locator("#warnings p")).to_contain_text(["it crashed", "and more"])
    assert not page.locator("#bold").count()


def test_every_chart_draws_the_run(visit, expect, small):
    page = visit(small)
    expect(page.locator(".figure")).to_have_text(["2", "5", "48 s", "42%"])
    progress = chart(page, "#progress")
    assert progress.locator(".point").count() == 4
    best = progress.evaluate("node => node.data.find(trace => trace.name === 'best')")
    assert (best["x"], best["y"]) == ([8, 18, 38], [10, 2, 2])  # the pruned trial is no record
    assert chart(page, "#curves").locator(".js-line").count() == 4
    parallel = chart(page, "#parallel")
    assert parallel.locator(".js-line").count() == 4
    expect(parallel.locator(".xtick")).to_have_text(["lr", "opt", "opt.momentum", "loss"])
    draw_all(page)
    expect(page.locator(".multiples .point")).to_have_count(3 * 5)  # with the failure
    expect(page.locator(".multiples .plot").last.locator(".xtick")).to_have_text(["not set", "0.9"])
    expect(page.locator("#timeline .point")).to_have_count(5)
    expect(page.locator("#timeline .ytick")).to_have_text(["gpu1 · GPU 0", "gpu1 · GPU 1"])
    expect(page.locator("#timeline .y2tick")).to_have_text(["33% idle", "83% idle"])


@pytest.mark.parametrize(
    ("gpus", "rows"), [([1], ["gpu1 · GPU 0", "gpu1 · GPU 1", "gpu2 · GPU 0"]), ([], ["gpu1"])]
)
def test_a_gpu_that_got_no_trial_has_a_row_if_trials_take_gpus(visit, expect, tmp_path, gpus, rows):
    run = Run(tmp_path / "run", free_gpus={"gpu1": [0, 1], "gpu2": [0]})
    run.add({}, 1, gpus=gpus)
    page = visit(run.close())
    draw_all(page)
    expect(page.locator("#timeline .ytick")).to_have_text(rows)
    idle = ["100% idle", "0% idle", "100% idle"] if gpus else ["0% idle"]
    expect(page.locator("#timeline .y2tick")).to_have_text(idle)


def test_sorting_and_filtering(visit, expect, small):
    page = visit(small)
    expect(numbers(page)).to_have_text(list("12034"))
    for heading, order in [("loss", "02134"), ("loss", "31204"), ("lr", "32104"), ("lr", "40123")]:
        page.locator("th").get_by_role("button", name=heading).click()
        expect(numbers(page)).to_have_text(list(order))
    for query, found in [
        ("SGD", "0"),
        ("adam lr < 0.5 loss>=2", "12"),
        ('"status 1"', "4"),
        ("opt.momentum=0.9", "0"),
        ("nothing(", ""),
        ("state!=succeeded", "43"),
    ]:
        page.fill("#filter", query)
        expect(numbers(page)).to_have_text(list(found))
    assert chart(page, "#progress").locator(".point").count() == 1
    page.fill("#filter", "")
    page.get_by_role("button", name="succeeded 3").click()
    expect(numbers(page)).to_have_text(list("012"))


def test_dragging_along_an_axis_filters(visit, expect, small):
    page = visit(small)
    x, y = centre(chart(page, "#parallel").locator(".textpoint", has_text="sgd"))
    drag(page, (x + 15, y - 30), (x + 15, y + 30))
    expect(numbers(page)).to_have_text(["0"])
    assert chart(page, "#parallel").locator(".js-line").count() == 1
    page.get_by_role("button", name="opt: sgd").click()
    expect(numbers(page)).to_have_count(5)
    x, y = centre(chart(page, "#parallel").locator(".textpoint", has_text="adam"))
    drag(page, (x + 15, y - 30), (x + 15, y + 30))
    expect(numbers(page)).to_have_text(list("1234"))


@pytest.mark.parametrize(
    ("tick", "chip", "kept"), [("0.001", "lr: 0.001", "2"), ("0.9", "opt.momentum: 0.9", "0")]
)
def test_a_straight_drag_filters_by_the_axis_under_it(visit, expect, small, tick, chip, kept):
    page = visit(small)
    x, y = centre(chart(page, "#parallel").locator(".textpoint", has_text=tick))
    drag(page, (x + 20, y - 12), (x + 20, y + 4))  # it ends on a trial's line
    expect(page.get_by_role("button", name=chip)).to_be_visible()
    expect(numbers(page)).to_have_text([kept])
    expect(page.locator("#detail")).to_be_hidden()
    x, y = centre(chart(page, "#parallel").locator(".textpoint", has_text=tick))
    page.mouse.move(x + 20, y)
    expect(page.locator(".hovertext")).to_contain_text(f"Trial {kept}")
    page.mouse.click(x + 20, y)
    expect(page.locator("#detail")).to_be_visible()


def test_a_row_or_a_dot_opens_its_trial(visit, expect, small):
    page = visit(small)
    x, y = centre(chart(page, "#progress").locator(".point").last)
    page.mouse.move(x, y)
    expect(page.locator(".hovertext")).to_contain_text("Trial 1")
    page.mouse.click(x, y)
    expect(page.locator("#facts dl").first.locator("dd")).to_have_text(["0.01", "adam"])
    assert page.locator("#logs pre").text_content() == "first\n100%"
    expect(page.locator("#detail .js-line")).to_have_count(1)
    page.keyboard.press("Escape")
    page.locator("tbody tr", has_text="failed").click()
    expect(page.locator("#reason")).to_have_text("Exit status 1.")
    expect(page.locator("#logs > *")).to_have_text(["End of stderr.rank1", "ZeroDivisionError"])


def test_markup_shows_as_text(visit, expect, tmp_path):
    run = Run(tmp_path / "run", metric=MARKUP, name=MARKUP, error=MARKUP)
    first = {"<b>k</b>": "<i>v</i>", "note": MARKUP, "__proto__": 1, "constructor": 2}
    run.add(first, 2, curve=[1, 2], log=MARKUP, reason=MARKUP, machine="<b>m</b>")
    run.add({"<b>k</b>": "&lt;"}, 1)
    page = visit(run.close())
    draw_all(page)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#parallel .xtick").first).to_have_text("<b>k</b>")
    expect(page.locator("#parallel .textpoint", has_text="<i>v</i>")).to_have_count(1)
    ticks = page.locator(".multiples .plot").first.locator(".xtick")
    assert sorted(ticks.all_text_contents()) == ["&lt;", "<i>v</i>"]
    expect(page.locator("#timeline .ytick").first).to_have_text("<b>m</b> · GPU 0")
    page.mouse.move(*centre(page.locator(".multiples .plot").first.locator(".point").last))
    expect(page.locator(".hovertext")).to_contain_text("<b>k</b> <i>v</i>")
    page.locator("tbody tr", has_text=MARKUP).click()
    expect(page.locator("#facts dd")).to_contain_text(["<i>v</i>", MARKUP, "1", "2"])
    expect(page.locator("#reason")).to_have_text(MARKUP)
    expect(page.locator("#logs pre")).to_have_text(MARKUP)
    assert page.locator("#bold, a, i").count() == 0


def test_several_jobs_and_values_that_are_not_numbers(visit, expect, tmp_path):
    run = Run(tmp_path / "run", goal=None)
    run.journal.save_group(1, {"search": None})
    run.journal.save_group(2, {"config": {"name": "shapes"}, "search": {"goal": "maximize"}})
    for x in (1, 2):
        run.add({"x": x}, metrics={"a": x, "b": -x}, curve=[{"a": 0, "b": 0}, {"a": x, "b": -x}])
    run.add({"seed": 2**63 + 1}, {"ok": True}, group=1, gpus=[], machine="local")
    run.add({}, "done", group=1, gpus=None, machine="local")
    for value in (math.nan, -3, math.inf, None):
        run.add({"shape": [1, value]}, value, group=2)
    page = visit(run.close())
    draw_all(page)
    expect(page.locator("tbody td:nth-child(3)")).to_have_text(["-3", "NaN", "Infinity", ""])
    expect(page.locator(".figure.best")).to_have_text("-3")
    expect(page.locator("#scope :checked")).to_have_text("shapes")
    page.select_option("#scope", label="Search 1")
    expect(page.locator("#tiles")).to_contain_text("No goal was set")
    page.select_option("#metric", label="b")
    values = chart(page, "#curves").evaluate("node => node.data.flatMap(trace => trace.y)")
    assert set(values) == {0, -1, -2, None}
    page.select_option("#scope", label="Single trials")
    expect(page.locator("tbody td:nth-child(3)")).to_have_text(['{"ok": true}', "done"])
    expect(page.locator("tbody")).to_contain_text(str(2**63 + 1))
    expect(page.locator("#progress")).to_be_hidden()
    page.select_option("#scope", label="All trials")
    expect(numbers(page)).to_have_count(8)
    draw_all(page)
    expect(page.locator("#timeline .ytick")).to_have_text(["gpu1 · GPU 0", "local"])


def test_a_live_run_updates(visit, expect, serving, tmp_path):
    run = Run(tmp_path / "run", state="running")
    with serving(run.folder) as address:
        with run.folder.locked():
            page = visit(address, tolerated=["ERR_CONNECTION"])
            expect(page.locator("#trials")).to_contain_text("There are no trials yet.")
            row = run.add({"x": 1}, state="running", curve=[0.1, 0.2], log="epoch 1\n")
            run.add({"x": 2}, state="waiting")
            machines = [{"name": "gpu2", "state": "unreachable", "reason": MARKUP}]
            waiting = [{"trial": 1, "reason": "Every GPU is taken."}]
            run.journal.meta.live = {"machines": machines, "waiting": waiting}
            run.journal.commit()
            expect(page.locator("#machines")).to_contain_text(MARKUP)
            expect(page.locator("#waiting")).to_contain_text("Every GPU is taken.")
            expect(page.locator("#curves .js-line")).to_have_count(1)
            page.fill("#filter", "x=1")
            expect(numbers(page)).to_have_text(["0"])
            page.locator("tbody tr").click()
            expect(page.locator("#logs pre")).to_have_text("epoch 1")
            run.log(row, "epoch 1\nepoch 2\n")
            expect(page.locator("#logs pre")).to_contain_text("epoch 2")
            row.state, row.value, row.ended = "succeeded", 0.75, START + 5
            run.journal.save_trial(row)
            run.journal.meta.state = "finished"
            run.close()
        expect(page.locator("#state")).to_have_text("finished")
        expect(page.locator(".figure.best")).to_have_text("0.75")
        expect(page.locator("#detail-state")).to_have_text("succeeded")
        expect(page.locator("#waiting")).to_be_hidden()
        expect(numbers(page)).to_have_text(["0"])
    expect(page.locator("#offline")).to_contain_text("Not updating")


def test_dark_and_narrow(visit, expect, tmp_path):
    page = visit(sweep(tmp_path / "run", 30).close(), width=360, scheme="dark")
    draw_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    tick = page.locator("#progress .ytick text").first
    expect(tick).to_have_css("fill", "rgb(152, 161, 178)")
    page.emulate_media(color_scheme="light")
    expect(tick).to_have_css("fill", "rgb(97, 106, 122)")


def test_ten_thousand_trials_draw_a_bounded_page(visit, expect, tmp_path):
    run = Run(tmp_path / "run")
    for number in range(10_000):
        run.add({"x": number % 97, "y": number % 5}, -abs(number - 7777), gpus=[number % 2])
    page = visit(run.close())
    draw_all(page)
    assert page.locator("*").count() < 8000
    expect(page.locator("#progress .note")).to_contain_text("1,500 from 10,000")
    assert page.locator("#progress .plot").evaluate("n => n.data.at(-2).customdata") == [7777]
    expect(numbers(page).first).to_have_text("7777")
    page.click("#next")
    expect(page.locator("#rows")).to_have_text("26\N{EN DASH}50 of 10,000")
    expect(page.locator("#timeline .y2tick")).to_have_text(["60% idle"] * 2)
    x, y = centre(page.locator("#timeline image"))
    drag(page, (x, y), (x + 30, y))
    until(lambda: 200 < page.locator("#timeline .point").count() < 400)

    def zooms_out():
        """On a busy computer, two clicks can arrive too far apart to count as a double one."""
        page.mouse.dblclick(x, y, delay=20)
        return "Shading" in page.locator("#timeline .note").inner_text()

    until(zooms_out)
