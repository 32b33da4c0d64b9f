"""Notebooks, run by a real kernel."""

import importlib.util
import re
import sys

import pytest

import remotetrial as rt
from tests.api.trials import is_alive, pid_in
from tests.support.needs import ROOT, need
from tests.support.waiting import until

for package in ("nbformat", "ipykernel", "pandas"):
    need(package, importlib.util.find_spec(package), f"pip install {package}")

import nbformat  # noqa: E402
from jupyter_client import KernelManager  # noqa: E402


class Kernel:
    def __init__(self, folder):
        self.manager = KernelManager()
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def run(self, code, *, interrupt_at=None, error=None):
        """Returns each output as text. Interrupts once one of them holds `interrupt_at`."""
        outputs = []

        def hear(message):
            nonlocal interrupt_at
            content = message["content"]
            data = content.get("data", {})
            if text := data.get("text/html") or data.get("text/plain") or content.get("text"):
                outputs.append((message["msg_type"], text))
                if interrupt_at and interrupt_at in text:
                    interrupt_at = None
                    self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            code, output_hook=hear, timeout=90, stop_on_error=False
        )["content"]
        assert reply.get("ename") in (error or [None]), "\n".join(reply.get("traceback", ()))
        return outputs

    def value(self, code):
        return self.run(code)[-1][1]


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "notebook").mkdir()
    started = Kernel(tmp_path / "notebook")
    yield started
    (tmp_path / "gate").touch()
    started.client.stop_channels()
    started.manager.shutdown_kernel()


def test_the_example(kernel, machines_file, hosts):
    notebook = nbformat.read(ROOT / "examples/notebook/search.ipynb", as_version=4)
    nbformat.validate(notebook)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    shown = str([kernel.run(cell.replace('["local"]', repr(str(machines_file)))) for cell in cells])
    assert "Pool of run" in shown and "<th>momentum</th>" in shown
    search = rt.load()
    assert {each.machine for each in search.trials} == {each.name for each in hosts}
    assert len(search.trials) == 20 and search.best.value < 1


@pytest.mark.parametrize("page", ["docs/how-to/use-python.md", "README.md"])
def test_the_lines_in_the_docs(kernel, machines_file, page):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())
    snippet = next(block for block in blocks if "to_dataframe" in block)
    assert len(snippet.splitlines()) <= 10
    table = kernel.value(snippet.replace('["gpu1", "gpu2"]', repr(str(machines_file))))
    kernel.run("pool.close()")
    assert "<td>succeeded</td>" in table and rt.load().best is not None


GATED = """
import os, time, remotetrial as rt
def gated(x):
    print("pid", os.getpid())
    for _ in range(6000):
        if x == 1 or os.path.exists({gate!r}): return x
        time.sleep(0.02)
"""
INTERRUPTED = ["KeyboardInterrupt", "CancelledError"]


def test_interrupts_stop_only_the_wait_and_a_restart_loses_nothing(kernel, machines_file, tmp_path):
    kernel.run(GATED.format(gate=str(tmp_path / "gate")))
    [(_, hint)] = kernel.run(
        f"pool = rt.Pool({str(machines_file)!r}, dir={str(tmp_path)!r} + '/run')"
    )
    assert f"rt.resume('{tmp_path}/run')" in hint
    kernel.run("search = pool.search(gated, {'x': [1, 2]}, goal='maximize', gpus=1)")
    log = tmp_path / "run/trials/1/stdout.log"
    pid = until(lambda: log.exists() and pid_in(log.read_text()))  # it goes on between cells

    for waiting in ("search.wait()", "rt.resume(pool.dir)"):
        outputs = kernel.run(waiting, interrupt_at="1 (trial 0)", error=INTERRUPTED)
        assert [kind for kind, _ in outputs].count("display_data") == 1
        assert '<progress value="1" max="2">' in outputs[-1][1] and is_alive(pid)

    kernel.manager.restart_kernel()
    kernel.client.wait_for_ready(60)
    assert is_alive(pid)
    kernel.run("import remotetrial as rt; rt.resume()", interrupt_at="running", error=INTERRUPTED)
    assert is_alive(pid)
    (tmp_path / "gate").touch()
    assert kernel.value("[(t.value, t.attempts) for t in rt.resume().trials]") == "[(1, 1), (2, 1)]"


def test_a_dispatcher_on_the_kernels_loop(kernel, machines_file, tmp_path):
    kernel.run(GATED.format(gate=str(tmp_path / "gate")))
    kernel.run(f"dispatcher = await rt.Dispatcher({str(machines_file)!r})")
    kernel.run("trial = dispatcher.submit(gated, {'x': 2}, gpus=1)")
    kernel.run("await trial", interrupt_at="Trial 0: running", error=INTERRUPTED)
    (tmp_path / "gate").touch()
    assert kernel.value("(await trial).value") == "2"
    kernel.run("await dispatcher.aclose()")
