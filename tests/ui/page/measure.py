"""Times the page at 10,000 trials: `python -m tests.ui.page.measure`. Prints medians of five."""

import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

from remotetrial.ui.page import write_report
from remotetrial.ui.page.feed import Feed

from .runs import sweep

TOP_CHARTS = "() => !document.querySelector('#progress [aria-busy], #curves [aria-busy]')"
FIRST_CHARTS = (
    "() => ['#progress .point', '#curves .js-line', '#pair .point']"
    ".every((part) => document.querySelector(part))"
)
FILTERED = "() => document.querySelector('#trials .note').textContent.includes('match')"


def main(scratch):
    folder = sweep(scratch / "run", 10_000, machines=4, gpus=4).close()
    report, feed = scratch / "report.html", Feed(folder)
    revision = feed.changes()["revision"]
    seconds = defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(180_000)
            marks, used = [time.perf_counter()], [0.0]
            probe = page.context.new_cdp_session(page)
            probe.send("Performance.enable", {"timeDomain": "threadTicks"})
            for name in steps(page, folder, report, lambda: feed.changes(revision)):
                marks.append(time.perf_counter())
                seconds[name].append(marks[-1] - marks[-2])
                used.append(page_cpu(probe))
                if name in ("open", "filter"):  # for a computer that is not idle
                    seconds[f"{name}, the page's CPU"].append(used[-1] - used[-2])
            page.close()
    print(f"size: {report.stat().st_size / 1e6:.1f} MB")
    for name, times in seconds.items():
        print(f"{name}: {statistics.median(times):.2f} s")


def page_cpu(probe):
    metrics = probe.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def steps(page, folder, report, poll):
    write_report(folder, report)
    yield "write"
    page.goto(report.as_uri())
    page.wait_for_function(FIRST_CHARTS)
    yield "open"
    page.fill("#filter", "adam lr<0.01")
    page.wait_for_function(FILTERED)
    page.wait_for_function(TOP_CHARTS)
    yield "filter"
    poll()
    yield "live poll, on the server"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
