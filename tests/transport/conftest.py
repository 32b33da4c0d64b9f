import asyncio
import contextlib
import shutil

import pytest

from remotetrial.errors import MachineError, UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.transport import Connector, boot
from remotetrial.transport.ssh.target import CONFIG_VARIABLE
from tests.support.needs import need
from tests.support.sshd import hosts


class Client:
    """A `Connector`, with the person at its terminal and an SSH config of its own."""

    def __init__(self, config):
        self.config = config
        self.notices = []
        self.questions = []
        self.connector = Connector(self.notices.append, None)

    def configure(self, *blocks):
        self.config.write_text("".join(blocks))

    def will_type(self, *answers, after=0.0):
        answers = list(answers)

        async def prompt(question, echo):
            self.questions.append((question, echo))
            await asyncio.sleep(after)
            return answers.pop(0)

        self.connector = Connector(self.notices.append, prompt)

    async def output(self, channel):
        data = b""
        while more := await channel.read():
            data += more
        return data

    async def evaluate(self, transport, expression, **options):
        """What the expression prints as in a newly booted Python."""
        channel = await boot(transport, f"import os;print({expression})".encode(), **options)
        return (await self.output(channel)).decode().strip()

    async def reaches(self, machine, **keys):
        machine = Machine(machine, **keys) if isinstance(machine, str) else machine
        transport = self.connector.transport(machine)
        return await self.evaluate(transport, "6 * 7", python=machine.python) == "42"

    async def failure(self, machine, kind=MachineError, **keys):
        """The error's text. Its kind decides whether the machine is tried again, so it is exact."""
        with pytest.raises(MachineError) as caught:
            await self.reaches(machine, **keys)
        assert isinstance(caught.value, UnreachableError) == (kind is UnreachableError), (
            caught.value
        )
        return str(caught.value)


@pytest.fixture
async def client(tmp_path, monkeypatch):
    client = Client(tmp_path / "ssh_config")
    client.configure()
    monkeypatch.setenv(CONFIG_VARIABLE, str(client.config))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    yield client
    await client.connector.aclose()


@pytest.fixture(params=["asyncssh", "openssh"])
def transport(request):
    """Each value of a machine's `transport` key."""
    if request.param == "openssh":
        need("sshd", shutil.which("ssh"), "install openssh-client")
    return request.param


@pytest.fixture(scope="module")
def served():
    """One machine on each kind of server, started when a test first asks for it."""
    with contextlib.ExitStack() as stack:
        machines = {}

        def machine_on(kind):
            if kind not in machines:
                [machines[kind]] = stack.enter_context(hosts(kind, gpus=0))
            return machines[kind]

        yield machine_on
