import contextlib
import tempfile

import pytest

import remotetrial as rt


@pytest.fixture
def pool_for(project, monkeypatch):
    """Opens pools on the project's code. By default they use this machine."""
    with tempfile.TemporaryDirectory(prefix="rt-") as sockets, contextlib.ExitStack() as stack:
        for name, value in {**project.environ, "TMPDIR": sockets, "BOARD": project.board}.items():
            monkeypatch.setenv(name, str(value))

        def open_pool(machines=None, **keys):
            return stack.enter_context(rt.Pool(machines, code=project.code, **keys))

        yield open_pool
        project.open_gate()


def outcome(trial):
    """The result of a trial that may have failed."""
    try:
        return trial.result(timeout=90)
    except rt.TrialError as error:
        return error.result
