"""Passwords and one-time codes, against a server that counts them, and against OpenSSH."""

import asyncio
import logging
import os
import shutil
from dataclasses import dataclass, field

import pytest

from remotetrial import system
from remotetrial.errors import MachineError, UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.transport.ssh.target import load_asyncssh
from tests.support.needs import need
from tests.support.sshd import sshd
from tests.support.users import real_user

load_asyncssh()
import asyncssh  # noqa: E402

PASSWORD = "correct horse"
CODE = "123456"


@dataclass
class Guard:
    """What a server asks for, and what it has been sent."""

    questions: list = field(default_factory=list)
    hangs_up: bool = False
    received: list = field(default_factory=list)
    dialogues: int = 0
    port: int = 0


class Server(asyncssh.SSHServer):
    def __init__(self, guard):
        self.guard = guard

    def connection_made(self, connection):
        self.connection = connection

    def password_auth_supported(self):
        return len(self.guard.questions) < 2

    def validate_password(self, user, password):
        self.guard.received.append(password)
        if password != PASSWORD and self.guard.hangs_up:
            self.connection.abort()
        return password == PASSWORD

    def kbdint_auth_supported(self):
        return bool(self.guard.questions)

    def get_kbdint_challenge(self, user, lang, submethods):
        self.guard.dialogues += 1
        self.answers = []
        return self.validate_kbdint_response(user, [])

    def validate_kbdint_response(self, user, responses):
        self.guard.received += responses
        self.answers += responses
        if left := self.guard.questions[len(self.answers) :]:
            return "", "", "", [(left[0], False)]
        return self.answers == [PASSWORD, CODE][: len(self.answers)]


@pytest.fixture
async def guard(client, tmp_path):
    """The server behind `gpu1`."""
    guard = Guard()
    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=lambda: Server(guard),
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
        process_factory=lambda process: process.exit(0),
        gss_host=None,
    ) as listener:
        guard.port = listener.get_port()
        client.configure(
            f"Host gpu1\n HostName 127.0.0.1\n Port {guard.port}\n User me\n"
            f" UserKnownHostsFile {tmp_path}/known\n ConnectTimeout 30\n"
        )
        yield guard
        await client.connector.aclose()


async def log_in(client, **keys):
    """None, or why the login failed."""
    try:
        await client.connector.transport(Machine("gpu1", **keys)).open("true")
    except MachineError as error:
        return error
    return None


either_method = pytest.mark.parametrize(
    "questions", [[], ["Password: "]], ids=["plain", "dialogue"]
)


@either_method
async def test_a_password_comes_from_its_variable_and_reaches_no_log(
    client, guard, monkeypatch, caplog, questions
):
    guard.questions = questions
    caplog.set_level(logging.DEBUG)
    assert "SECRET, which is not set" in str(await log_in(client, password="${SECRET}"))
    monkeypatch.setenv("SECRET", PASSWORD)
    assert await log_in(client, password="${SECRET}") is None
    assert guard.received == [PASSWORD]
    assert "logged_in" in caplog.text
    assert PASSWORD not in caplog.text


@either_method
async def test_a_wrong_password_is_sent_once_however_often_we_connect(client, guard, questions):
    guard.questions = questions
    first = await log_in(client, password="wrong one")
    later = await log_in(client, password="wrong one")
    assert guard.received == ["wrong one"]
    for error in (first, later):
        assert type(error) is MachineError
        assert str(error).startswith("the login was refused for user me. ")
        assert "wrong one" not in str(error)


async def test_a_wrong_password_is_not_sent_again_after_a_hang_up(client, guard):
    guard.hangs_up = True
    assert type(await log_in(client, password="wrong")) is UnreachableError
    assert "lock-out" in str(await log_in(client, password="wrong"))
    assert guard.received == ["wrong"]


@either_method
async def test_a_wrong_password_is_not_sent_to_a_whole_fleet(client, guard, questions):
    guard.questions = questions
    logins = [log_in(client, user=f"user{n}", password="wrong") for n in range(8)]
    assert all(await asyncio.gather(*logins))
    assert guard.received == ["wrong"] * 2


async def test_a_right_password_reaches_a_whole_fleet(client, guard):
    logins = [log_in(client, user=f"user{n}", password=PASSWORD) for n in range(8)]
    assert await asyncio.gather(*logins) == [None] * 8


@either_method
async def test_a_typed_password_may_be_corrected_and_serves_reconnects(client, guard, questions):
    guard.questions = questions
    client.will_type("typo", PASSWORD)
    assert [await log_in(client), await log_in(client)] == [None, None]
    assert guard.received == ["typo", PASSWORD, PASSWORD]
    assert [(text.partition(":")[0], echo) for text, echo in client.questions] == [
        ("Password for me@127.0.0.1", False)
    ] * 2


@either_method
async def test_a_person_gets_three_tries(client, guard, questions):
    guard.questions = questions
    client.will_type(*"abcdef")
    assert type(await log_in(client)) is MachineError
    assert guard.received == ["a", "b", "c"]


async def test_the_login_clock_stops_while_a_person_types(client, guard):
    client.configure(client.config.read_text().replace("Timeout 30", "Timeout 1"))
    client.will_type(PASSWORD, after=1.2)
    assert await log_in(client) is None


async def test_a_code_is_asked_for_each_login_and_the_password_once(client, guard):
    guard.questions = ["Password: ", "Verification \x1b[2Jcode: "]
    client.will_type(PASSWORD, CODE, CODE)
    assert [await log_in(client), await log_in(client)] == [None, None]
    assert [text.split()[-2:] for text, _ in client.questions[1:]] == [
        ["Verification", "code:"]
    ] * 2


async def test_a_mistyped_code_does_not_condemn_the_password(client, guard):
    guard.questions = ["Password: ", "Code: "]
    client.will_type(PASSWORD, "typo", PASSWORD, CODE, "typo", CODE)
    assert [await log_in(client), await log_in(client)] == [None, None]


async def test_a_mistyped_code_does_not_condemn_a_configured_password(client, guard):
    guard.questions = ["Password: ", "Code: "]
    client.will_type(CODE, "typo", CODE)
    assert [await log_in(client, password=PASSWORD) for _ in range(2)] == [None, None]


async def test_a_code_with_no_terminal_points_to_a_shared_login(client, guard):
    guard.questions = ["Password: ", "Code: "]
    error = await log_in(client, password=PASSWORD)
    assert "the server asks 'Code:'" in str(error)
    assert ("transport: openssh" in str(error)) == system.HAS_CONTROL_MASTER
    assert guard.dialogues == 1


@pytest.mark.parametrize("way", ["ProxyJump gpu1", "ProxyCommand ssh -F {} -W %h:%p gpu1"])
async def test_a_gateway_that_wants_a_password_is_sent_no_empty_one(client, guard, transport, way):
    need("sshd", shutil.which("ssh"), "install openssh-client")
    client.configure(
        client.config.read_text(),
        " StrictHostKeyChecking accept-new\nHost inner\n HostName 127.0.0.1\n",
        f" Port {guard.port}\n {way.format(client.config)}\n",
    )
    cause = "its gateway gpu1: the login was refused" if "Jump" in way else "its ProxyCommand ended"
    assert (await client.failure("inner", transport=transport)).startswith(cause)
    assert guard.received == []


@pytest.mark.parametrize("method", ["PasswordAuthentication", "KbdInteractiveAuthentication"])
async def test_openssh_takes_a_real_accounts_password(client, method):
    through_pam = method.startswith("Kbd")
    need("users", not through_pam or os.path.exists("/etc/pam.d/sshd"), "install openssh-server")
    options = {method: "yes", "UsePAM": "yes" if through_pam else "no"}
    with real_user(password=PASSWORD) as user, sshd(options, user=user) as server:
        client.configure(server.block("gpu1", IdentityFile="/absent"))
        if not through_pam:  # PAM waits for seconds after a failure.
            for _ in range(2):
                assert "password was refused" in await client.failure("gpu1", password="wrong")
            assert server.log.count("Failed password") == 1
        way = client.connector.transport(Machine("gpu1", password=PASSWORD))
        assert await client.evaluate(way, "os.getuid()") == str(user.uid)


async def test_connect_timeout_does_not_limit_the_login_itself(client, transport, tmp_path):
    class Push(asyncssh.SSHServer):
        async def begin_auth(self, username):
            await asyncio.sleep(2)
            return False

    options = {"server_host_keys": [asyncssh.generate_private_key("ssh-ed25519")]}
    options["process_factory"] = lambda process: process.exit(0)
    async with asyncssh.listen("127.0.0.1", 0, server_factory=Push, **options) as server:
        client.configure(
            f"Host gpu1\n HostName 127.0.0.1\n Port {server.get_port()}\n"
            f" UserKnownHostsFile {tmp_path}/known\n ConnectTimeout 1\n"
        )
        assert await log_in(client, transport=transport) is None
        await client.connector.aclose()


async def test_a_windows_server_is_refused_in_any_language(client, tmp_path):
    class Open(asyncssh.SSHServer):
        def begin_auth(self, username):
            return False

    def cmd(process):
        process.stderr.write("Der Befehl ist entweder falsch geschrieben oder ...")
        process.exit(1)

    options = {"server_host_keys": [asyncssh.generate_private_key("ssh-ed25519")]}
    options |= {"process_factory": cmd, "server_version": "OpenSSH_for_Windows_9.5"}
    async with asyncssh.listen("127.0.0.1", 0, server_factory=Open, **options) as server:
        client.configure(f"Port {server.get_port()}\nUserKnownHostsFile {tmp_path}/known\n")
        assert "inside WSL" in await client.failure("127.0.0.1")
        await client.connector.aclose()
