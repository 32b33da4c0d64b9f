import contextlib
import importlib.util
import shutil
import signal
import subprocess
import sys

import pytest

from remotetrial.ui.page import write_report
from tests.support.needs import ROOT, need

SERVE = """
import pathlib, signal, sys
from remotetrial.record import RunFolder
from remotetrial.ui.page import serve
signal.signal(signal.SIGINT, signal.default_int_handler)
first, *others = (RunFolder(pathlib.Path(path)) for path in sys.argv[1:])
try:
    serve(first, 0, lambda address: print(address, flush=True), others)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture
def serving():
    """Serves a folder from another process, and checks that Ctrl-C ends it without a word."""

    @contextlib.contextmanager
    def start(*folders):
        command = [sys.executable, "-c", SERVE, *(each.path for each in folders)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
            try:
                yield process.stdout.readline().strip()
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=60) == ("", "")
                assert process.returncode == 130
            finally:
                process.kill()

    return start


@pytest.fixture(scope="module")  # no longer: playwright's event loop would block async tests
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    present = chromium and importlib.util.find_spec("playwright")
    need("chromium", present, "install Chromium and the playwright package")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[loopback_only])


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a folder's report, or an address. A console error or outside request fails the test."""
    faults = []
    context = browser.new_context(locale="en-US")
    context.set_default_timeout(60_000)

    def visit(where, *, width=1280, scheme="light", tolerated=()):
        if not isinstance(where, str):
            write_report(where, tmp_path / "report.html")
            where = (tmp_path / "report.html").as_uri()
        own = (where.partition("?")[0], "data:", "blob:")

        def on_console(message):
            if not any(text in message.text for text in tolerated):
                faults.append(message.text)

        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        page.goto(where)
        return page

    yield visit
    context.close()
    assert faults == []
