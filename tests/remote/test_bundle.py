import subprocess
import sys

from remotetrial.remote import bundle

FAULT = """
import runner.files, runner.children
try:
    runner.files.read_version(None, 0, [])
except TypeError as error:
    print(runner.children.describe(error))
"""


def test_a_runners_traceback_shows_its_source_and_the_types_cost_it_nothing():
    loader = bundle.loader({}).decode().partition("import runner.attach")[0]
    program = f"import sys; i = sys.stdin.buffer\n{loader}{FAULT}"
    program += "import runner.server; print('typing' in sys.modules)"
    argv = [sys.executable, "-ISc", program]
    said = subprocess.run(argv, input=bundle.modules(), capture_output=True, check=True).stdout
    assert b"os.open(path, os.O_RDONLY" in said
    assert said.endswith(b"False\n")
    assert b"runner.protocol" not in bundle.modules()
