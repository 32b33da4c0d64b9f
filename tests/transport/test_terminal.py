"""Questions on a real terminal."""

import subprocess
import sys

import pytest

from tests.support.needs import ROOT
from tests.support.sshd import make_key, sshd

pexpect = pytest.importorskip("pexpect")

ASK = """
import asyncio, sys, termios
from remotetrial.errors import MachineError
from remotetrial.transport import terminal_prompt
try:
    print("got", asyncio.run(terminal_prompt()("Answer: ", sys.argv[1] == "echo"))[::-1])
except (KeyboardInterrupt, MachineError) as error:
    print(repr(error))
print("echo is", bool(termios.tcgetattr(0)[3] & termios.ECHO))
"""
LOG_IN = """
import asyncio
from remotetrial.model.machine import Machine
from remotetrial.transport import Connector, boot, terminal_prompt
async def main():
    connector = Connector(lambda notice: None, terminal_prompt())
    channel = await boot(connector.transport(Machine("gpu1")), b"print(6 * 7)")
    print(int(await channel.read()))
    await connector.aclose()
asyncio.run(main())
"""


def converse(program, *arguments, question, keys):
    """What the terminal shows after the question."""
    argv = ["-c", program, *arguments]
    with pexpect.spawn(sys.executable, argv, cwd=ROOT, encoding="utf-8", timeout=60) as child:
        child.expect_exact(question)
        shown = child.before
        child.send(keys)
        return (shown + child.read()).split("\r\n")


@pytest.mark.parametrize(
    ("mode", "keys", "shown"),
    [
        ("quiet", "sécret\r", ["", "got tercés"]),
        ("echo", "abc\r", ["abc", "got cba"]),
        ("quiet", "sec\x03", ["", "KeyboardInterrupt()"]),
        ("quiet", "\x04", ["", "MachineError(\"got no answer to 'Answer:': the input ended.\")"]),
    ],
)
def test_an_answer_is_shown_only_if_asked_and_the_terminal_is_restored(mode, keys, shown):
    assert converse(ASK, mode, question="Answer: ", keys=keys) == [*shown, "echo is True", ""]


def test_without_a_terminal_there_is_no_prompt_and_asyncssh_is_not_loaded():
    program = "import sys, remotetrial.transport as t\n"
    program += "print(t.terminal_prompt(), 'asyncssh' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, start_new_session=True, capture_output=True
    )
    assert done.stdout == b"None False\n"


def test_a_login_shows_its_question_and_nothing_from_libraries(tmp_path, monkeypatch):
    with sshd() as server:
        server.authorize(make_key(key := tmp_path / "key", passphrase="open sesame"))
        (tmp_path / "config").write_text(server.block("gpu1", IdentityFile=key))
        monkeypatch.setenv("REMOTETRIAL_SSH_CONFIG", str(tmp_path / "config"))
        monkeypatch.setenv("PYTHONWARNINGS", "default")
        shown = converse(LOG_IN, question=f"Passphrase for {key}: ", keys="open sesame\r")
    assert shown == ["", "42", ""]
